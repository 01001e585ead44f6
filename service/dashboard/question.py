"""From the question form to a job's request. `filling` goes the other way.

The form names a column by its position, so that no name, however odd, has to survive a browser unchanged.
"""

from __future__ import annotations

import math
from typing import Any

from starlette.datastructures import QueryParams

from kbb.data.layouts import as_asked
from kbb.data.proposal import STEPS, gamma_for
from kbb.errors import InputError
from kbb.question import Columns
from kbb.tables import ColumnInfo, TableInfo, number
from service.dashboard.fields import EACH_STEP, EMPTY_LIST, FIELDS, NO_COLUMN, roles_of
from service.jobs.schemas import JobRequest

DO, AND = "do:", "and"  # among choices: what precedes an action's label; and a rule's next condition
RULE_PARTS = ("rule_column", "rule_test", "rule_value", "rule_then")


def columns_for(info: TableInfo, layout: str | None) -> list[ColumnInfo]:
    """The columns that the form offers."""
    return as_asked(info, Columns.model_validate({"layout": layout})).columns


def chosen(form: QueryParams, field: str, columns: list[ColumnInfo]) -> list[ColumnInfo]:
    places = [value for value in form.getlist(field) if value.isdecimal()]
    if any(int(place) >= len(columns) for place in places):
        raise InputError("invalid_request", f"`{field}` is not a column of this dataset.")
    return [columns[int(place)] for place in places]


def job_request(form: QueryParams, dataset: str, info: TableInfo) -> JobRequest:
    layout = form.get("layout", "log")
    _require(layout == form.get("drawn_for", layout), "Reading the rows…")
    columns = columns_for(info, layout)
    request = {field: [column.name for column in chosen(form, field, columns)] for field in ("outcomes", "segments")}
    roles = _roles(form, layout, columns)
    clocks = chosen(form, "time" if layout == "events" else "duration", columns)
    if form.get("step") in STEPS and any(clock.type == "time" or layout == "events" for clock in clocks):
        period = roles.setdefault("period", form["step"])
        agrees = period == form["step"] or not period[-1].isalpha()  # a bare number is in the table's own unit
        _require(agrees, f"“Period” is {period}, and “A step is” says otherwise. Empty one of them.")
    return JobRequest.model_validate({"dataset": dataset, "columns": roles, **request, **_asked(form, columns)})


def spec_request(form: QueryParams, mdp: str) -> JobRequest:
    return JobRequest.model_validate({"mdp": mdp, **_asked(form, [])})


def _roles(form: QueryParams, layout: str, columns: list[ColumnInfo]) -> dict[str, Any]:
    roles: dict[str, Any] = {} if layout == "log" else {"layout": layout}
    for role, field in roles_of(layout).items():
        if not (answer := form.get(role, "").strip()):
            continue
        if field.kind in ("choice", "text"):
            roles[role] = answer
        elif field.kind == "list":
            roles[role] = [item.strip() for item in answer.removeprefix(EMPTY_LIST).split(",") if item.strip()]
        elif not (found := chosen(form, role, columns)):
            roles[role] = {NO_COLUMN: "", EACH_STEP: 1}.get(answer)
        elif field.kind == "columns":
            roles[role] = [column.name for column in found]
        elif field.numeric and found[0].type in ("text", "time"):
            raise InputError("not_numbers", f"`columns.{role}` needs numbers, and {found[0].name!r} holds none.")
        else:
            roles[role] = found[0].name
    roles.setdefault("state", [])
    _require(roles["state"] or layout in ("events", "spells"), "Tick the columns that the value depends on.")
    _require(roles.get("reward"), "Choose the column of what was earned.")
    return roles | {"categorical": [name for name in roles.get("categorical", []) if name in roles["state"]]}


def _asked(form: QueryParams, columns: list[ColumnInfo]) -> dict[str, Any]:
    """All but the roles."""
    request: dict[str, Any] = {field: form[field] for field in ("method", "seed", "goal") if form.get(field)}
    request["options"] = {"horizon": form["horizon"]} if form.get("horizon") else {}
    if (step := form.get("step", "")) in STEPS:
        rate = _number(form.get("yearly", ""), "Give the yearly discount, or 0 for none.")
        request["gamma"] = gamma_for(rate, step)
    else:
        request["gamma"] = _require(form.get("gamma"), f"Fill in “{FIELDS['gamma'].label}”.")
    own, others = form.get("policy"), [kind for kind in form.getlist("versus") if kind != form.get("policy")]
    names = {"uniform": "acting at random", "optimal": "the best policy found", "rules": "my rules"}
    request["alternatives"] = {
        names.get(kind, f"always “{kind.removeprefix(DO)}”"): _policy(kind, form, columns) for kind in others
    }
    return request | {"policy": _policy(own, form, columns) if own else None}


def _policy(kind: str, form: QueryParams, columns: list[ColumnInfo]) -> dict[str, Any]:
    if kind.startswith(DO):
        return {"kind": "constant", "action": kind.removeprefix(DO)}
    policy: dict[str, Any] = {"kind": kind}
    if kind == "constant":
        policy["action"] = _require(form.get("policy_action"), "Choose the action that is always taken.")
    elif kind == "columns":
        found = _require(chosen(form, "policy_column", columns), "Choose the column that holds your policy.")
        policy["action"] = found[0].name
    elif kind == "rules":
        policy["rules"] = _rules(form, columns)
        policy["otherwise"] = _require(form.get("otherwise"), "Choose the action where no rule holds.")
    elif kind == "optimal":
        policy["depth"] = form.get("depth") or None
        if action := form.get("budget_action"):
            policy["budget"] = {action: _number(form.get("budget", ""), "Give the action's largest share.") / 100}
    return policy


def conditions(form: QueryParams) -> list[tuple[str, ...]]:
    """The lines of the rules that have a column, each with the `RULE_PARTS`."""
    return [line for line in zip(*map(form.getlist, RULE_PARTS), strict=False) if line[0]]


def _rules(form: QueryParams, columns: list[ColumnInfo]) -> list[dict[str, Any]]:
    rules: list[dict[str, Any]] = []
    when: dict[str, Any] = {}
    for column, (_, test, value, then) in zip(chosen(form, "rule_column", columns), conditions(form), strict=False):
        _require(value and then, f"Finish the rule on “{column.name}”.")
        earlier = when.get(column.name, {})
        is_new = not earlier or (isinstance(earlier, dict) and test != "is" and test not in earlier)
        _require(is_new, f"A rule tests “{column.name}” twice in the same way. Remove one line.")
        when[column.name] = [value] if test == "is" else earlier | {test: value}
        if then != AND:
            rules.append({"when": when, "action": then.removeprefix(DO)})
            when = {}
    _require(not when, "Add the rule's next condition, or choose its action.")
    return _require(rules, "Choose a column for the first rule.")


def _number(text: str, prompt: str) -> float:
    try:
        value = number(text)
    except ValueError:
        value = math.nan
    _require(value >= 0, prompt)
    return value


def _require(answer: Any, prompt: str) -> Any:
    """A form that is not filled in yet gets a prompt in its own words, where the API would name a field."""
    if not answer:
        raise InputError("unanswered", prompt)
    return answer


def request_body(request: JobRequest) -> dict[str, Any]:
    """The request as one would type it: the source first, and no defaults."""
    body = request.model_dump(mode="json", exclude_defaults=True)
    policies = request.model_dump(mode="json", include={"policy", "alternatives"}, exclude_none=True)  # with `kind`
    source = {field: body.pop(field) for field in ("dataset", "mdp") if field in body}
    return source | {field: value for field, value in (body | policies).items() if value != {}}
