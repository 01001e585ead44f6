"""A refusal in the form's own words: the field at fault, and each setting that the refusal offers as a button."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import QueryParams

from kbb.data.conventions import HINTS, suggests
from kbb.errors import InputError
from kbb.tables import ColumnInfo, label
from service.dashboard.fields import EACH_STEP, EMPTY_LIST, FIELDS, NO_COLUMN

MOST_FIXES = 6

# The library names a field in backticks, and writes a user's text or a setting as Python does.
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
TOKEN = re.compile(rf"`(?:columns\.|options\.)?(\w+)[\w.]*`|(?<!\w)({QUOTED}|\[(?:{QUOTED}|[^\]'\"])*\])")
LISTING = re.compile(rf" The columns are (?:(?:{QUOTED})(?:, )?)+(?: and \d+ more)?\.")  # as the field itself does

Setting = tuple[str, str, str]  # a field, its value, and that value in words


@dataclass
class Fault:
    text: str = ""
    at: str | None = None
    fixes: dict[str, dict[str, str]] = field(default_factory=dict)  # by a button's label, the fields that it sets

    def offer(self, *settings: Setting) -> None:
        parts = [words if role == self.at else f"{FIELDS[role].label} → {words}" for role, _, words in settings]
        name = " · ".join(parts)
        if len(self.fixes) < MOST_FIXES:
            self.fixes[name] = {role: value for role, value, _ in settings}


def fault_of(error: InputError, form: QueryParams, columns: list[ColumnInfo]) -> Fault:
    places = {column.name: str(place) for place, column in enumerate(columns)}
    fault, layout = Fault(), form.get("layout", "log")
    named: list[str] = []  # the fields so far
    setting: list[str] = []  # those that the next value is for
    quoted: list[str] = []  # the places of the columns so far
    offers: list[list[Setting]] = []
    detail, end, joined = LISTING.sub("", error.detail), 0, False
    for token in TOKEN.finditer(detail):
        before, words, end = detail[end : token.start()], token[0], token.end()
        if (each := FIELDS.get(token[1])) and layout in each.main + each.more:
            joined = before == " and " and bool(named)
            is_pair = joined and fault.text.endswith(f"“{FIELDS[named[-1]].label}”")
            setting, joined = [*setting, token[1]] if is_pair else [token[1]], joined and not is_pair
            named.append(token[1])
            words = f"“{each.label}”"
        elif token[1]:
            setting, words = [], f"“{each.label}”" if each else words  # another layout's field
        elif (value := _literal(token[2])) is not None:
            is_set = before.endswith(" to ") or before == " "
            found = [one for role in setting if is_set and (one := _setting(role, value, places))]
            if found and joined and offers:
                offers[-1] += found
            elif found:
                offers.append(found)
            joined = False
            quoted += [places[name] for name in (value if isinstance(value, list) else [value]) if name in places]
            words = f"“{found[0][2]}”" if found else f"“{value}”" if isinstance(value, str) and value else words
        fault.text += before + words
    fault.text += detail[end:]

    holders = [role for role, each in FIELDS.items() if each.kind.startswith("column") and quoted]
    fault.at = next(iter(named or [role for role in holders if quoted[0] in form.getlist(role)]), None)
    fault.at = fault.at or ("policy" if "policy" in error.code or "action" in error.code else None)
    for offer in offers:
        fault.offer(*offer)
    if error.code == "not_numbers" and fault.at:
        _offer_numbers(fault, fault.at, form, columns)
    if "confirmed" in named and (suspects := [place for place in quoted if place in form.getlist("state")]):
        fault.at, name = "state", columns[int(suspects[0])].name
        fault.fixes |= {f"Leave out {name}": {"state": suspects[0]}, f"Keep {name}": {"confirmed": suspects[0]}}
    return fault


def _offer_numbers(fault: Fault, role: str, form: QueryParams, columns: list[ColumnInfo]) -> None:
    """The numeric columns that no other list has chosen, and first those whose names suit the role."""
    taken = {form.get(name) for name, each in FIELDS.items() if each.kind == "column"}
    if role == "reward":
        fault.offer(("reward", EACH_STEP, "1 for each step"))
    for place, column in sorted(
        enumerate(columns), key=lambda each: not (role in HINTS and suggests(each[1].name, role))
    ):
        if column.type == "number" and str(place) not in taken:
            fault.offer((role, str(place), column.name))


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval({"[true]": "[True]", "[false]": "[False]"}.get(text, text))
    except (ValueError, SyntaxError, TypeError):
        return None
    return value if isinstance(value, str) else list(map(label, value))


def _setting(role: str, value: str | list[str], places: dict[str, str]) -> Setting | None:
    """How the form gives a role this value, if it can."""
    each = FIELDS[role]
    if isinstance(value, list):
        return (role, ", ".join(value) or EMPTY_LIST, ", ".join(value) or "none") if each.kind == "list" else None
    if value in each.choices:
        return role, value, each.choices[value]
    if each.kind == "column" and (value in places or not value):
        return role, places.get(value, NO_COLUMN), value or "No such column"
    return None
