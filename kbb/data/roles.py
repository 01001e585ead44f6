"""Which column plays which role, from a table's list of columns alone."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import Any

from kbb.data.conventions import ENTITIES, NAMES, STATE_NAMES
from kbb.data.header import Header
from kbb.question import Columns
from kbb.tables import TableInfo, name_key

SINGLE_ROLES = (
    *("reward", "terminal", "truncated", "episode", "time"),
    *("weight", "count", "duration", "propensity", "length"),
)
NOT_FOR_EVENTS = ("action", "truncated", "duration", "propensity")  # a period without events could not fill them


def suggest_roles(info: TableInfo) -> Columns:
    """The roles that the file's format fixes or its column names suggest."""
    return with_conventions(Header(info), Columns.model_validate({}), [])


def as_list(role: str | float | list[str] | None) -> list[str]:
    """The columns that a role names."""
    return list(role) if isinstance(role, list) else [role] if role and isinstance(role, str) else []


def spelled(header: Header, roles: dict[str, Any]) -> dict[str, Any]:
    """The roles with patterns expanded, and each name as the table spells it."""
    roles = dict(roles)
    if isinstance(reward := roles.get("reward"), str) and not header.info.expand(reward):
        with suppress(ValueError):  # a command line or a form gives a number as text
            roles["reward"] = float(reward) if math.isfinite(float(reward)) else reward
    for role in SINGLE_ROLES:
        if as_list(roles.get(role)):
            roles[role] = header.one(roles[role], f"columns.{role}")
    for role in ("state", "next_state", "categorical", "confirmed", "carried", "action"):
        if roles.get(role):
            roles[role] = list(dict.fromkeys(header.expand(roles[role], f"columns.{role}")))
    if roles.get("allowed"):
        roles["allowed"] = {action: header.one(name, "columns.allowed") for action, name in roles["allowed"].items()}
    return roles


def columns_taken(roles: dict[str, Any]) -> set[str]:
    lists = [as_list(roles.get(role)) for role in (*SINGLE_ROLES, "state", "next_state", "action")]
    return {name for names in lists for name in names} | set((roles.get("allowed") or {}).values())


def with_conventions(header: Header, given: Columns, policy_columns: list[str]) -> Columns:
    """Fill in what the user left out: first from the format, then by name. No convention takes a column twice."""
    hints = spelled(header, header.info.hints)
    hinted_next = dict(zip(hints.get("state", []), hints.pop("next_state", []), strict=False))
    roles = hints | spelled(header, given.model_dump(exclude_none=True))
    if given.layout in ("spells", "wide", "paths"):  # a row is a whole episode, whatever date it bears
        roles.setdefault("time", None)
    if given.layout == "events":  # an order's weight, status or duration is not its customer's, unless the user says so
        roles = dict.fromkeys((*NOT_FOR_EVENTS, "terminal", "weight", "count")) | roles
    if (gaps := roles.get("duration")) and (header.kinds[gaps] == "time" or name_key(gaps) in NAMES["time"]):
        roles.setdefault("time", gaps)
    for role, conventions in NAMES.items():
        free = [name for name in unclaimed(header, roles, conventions) if name not in policy_columns]
        if role not in roles and free:
            roles[role] = free[0]
    taken = columns_taken(roles) | set(policy_columns)
    if "action" not in roles and (vector := _vector(header, NAMES["action"], taken)):
        roles["action"] = vector
    if len(as_list(roles.get("action"))) == 1:
        roles["action"] = as_list(roles["action"])[0]
    if "state" not in roles and (state := _conventional_state(header, columns_taken(roles) | set(policy_columns))):
        roles["state"] = state
    if roles.get("state"):
        if "next_state" not in roles and roles.get("layout") in (None, "pairs"):
            _fill_next_state(header, roles, hinted_next, given.state or [])
        _fill_categorical(header, roles)
    if not roles.get("next_state") and "episode" not in roles:
        entities = unclaimed(header, roles, ENTITIES)
        roles["episode"] = entities[0] if len(entities) == 1 else None
    return Columns.model_validate(roles)


def _fill_next_state(header: Header, roles: dict[str, Any], hinted: dict[str, str], listed: list[str]) -> None:
    """A pattern that was meant for the state may have caught its next values. A name that was `listed` stays."""
    nexts = {name: hinted.get(name) or header.next_of(name) for name in roles["state"]}
    caught = set(nexts.values()) - set(map(header.info.find, listed))
    roles["state"] = [name for name in nexts if name not in caught]
    if all(nexts[name] for name in roles["state"]):
        roles["next_state"] = [nexts[name] for name in roles["state"]]


def _fill_categorical(header: Header, roles: dict[str, Any]) -> None:
    state, named = roles["state"], roles.get("categorical", [])
    nexts = dict(zip(state, roles.get("next_state", []), strict=False))
    text = [name for name in state if "text" in (header.kinds[name], header.kinds[nexts.get(name, name)])]
    if text or named:
        roles["categorical"] = [name for name in state if name in named or name in text]


def unclaimed(header: Header, roles: dict[str, Any], conventions: tuple[str, ...]) -> list[str]:
    return [name for name in header.named(conventions) if name not in columns_taken(roles)]


def _vector(header: Header, stems: tuple[str, ...], taken: set[str]) -> list[str]:
    """The free columns that have one of these names, as a list or an object may, or numbered ones such as `obs_0`."""
    for stem in stems:
        numbered = [name for name in header.names if re.fullmatch(rf"{stem}_?\d+", name_key(name))]
        if found := header.info.expand(stem) or numbered:
            return [name for name in found if name not in taken]
    return []


def _conventional_state(header: Header, taken: set[str]) -> list[str]:
    """The columns that are called the state, or else those that have a next value and no other role."""
    named = _vector(header, STATE_NAMES, taken)
    return named or [name for name in header.names if name not in taken and header.next_of(name)]
