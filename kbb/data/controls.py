"""Continuous actions. With the action appended to the state, Q of a policy is V of a chain that solvers know."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from kbb.arrays import Floats
from kbb.core.transitions import Transitions
from kbb.data.roles import as_list
from kbb.data.steps import Notes, Steps
from kbb.errors import InputError
from kbb.functions.encoding import Encoding, numeric_feature
from kbb.functions.policies import Control
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns, ColumnsPolicy, ConstantPolicy, Policy
from kbb.tables import number

MOST_LABELS = 20  # more different fractions than this are quantities


def is_continuous(leaving: Rows, columns: Columns) -> bool:
    """Whole numbers are labels unless the user says otherwise, since ids are whole numbers too."""
    names = as_list(columns.action)
    if len(names) > 1 and columns.continuous_action is False:
        raise InputError("bad_role", f"Labelled actions take one column, and `columns.action` has {names}. Join them.")
    if columns.continuous_action is not None or len(names) > 1:
        return columns.continuous_action is not False
    if leaving.table.kind(names[0]) != "number" or pa.types.is_integer(leaving.table.column(names[0]).type):
        return False
    try:
        values = leaving.numbers(names)
    except InputError:  # such as "none" among discounts
        return False
    return bool((values % 1 > 0).any()) and len(np.unique(values)) > MOST_LABELS


def control_for(policy: Policy, names: list[str]) -> Control:
    match policy:
        case ConstantPolicy(action=list() as vector):
            control = Control([], list(vector))
        case ConstantPolicy():
            control = Control([], _constant(policy.action))
        case ColumnsPolicy() if policy.action:
            control = Control(as_list(policy.action), [])
        case _:
            raise InputError(
                "bad_policy",
                f"The actions in {names} are continuous, so the policy must be `constant`, or `columns` with `action`. "
                "For any other, group them into labels, or set `columns.continuous_action` to false.",
            )
    if len(control.inputs or control.constant) != len(names):
        raise InputError("bad_policy", f"`policy.action` must give one number for each of {names}.")
    return control


def _constant(action: object) -> list[float]:
    try:
        return [value for value in [number(action)] if np.isfinite(value)]
    except ValueError:
        return []


def with_controls(
    data: Transitions, steps: Steps, encoding: Encoding, names: list[str], control: Control, notes: Notes
) -> tuple[Transitions, Encoding]:
    """Transitions leave a state with its logged action, and reach or start from one with the policy's."""
    logged = steps.leaving.numbers(names)
    problem = f"has an empty cell in {names}, and every step needs its action."
    refuse_any(np.any(np.isnan(logged), axis=1), steps.leaving, "missing_action", problem)
    proposed = control.controls(steps.states)
    _check_reach(logged, proposed, names, notes)

    encoding = replace(encoding, controls=list(map(numeric_feature, names, logged.T)))
    needed = np.zeros(len(data.states), bool)
    needed[data.next_index[data.discount > 0]] = needed[data.start] = True
    position = len(data) + np.cumsum(needed) - 1
    states = encoding.with_controls(
        np.vstack([data.states[data.state_index], data.states[needed]]), np.vstack([logged, proposed[needed]])
    )
    here = np.arange(len(data))
    after = np.where(data.discount > 0, position[data.next_index], here)
    return replace(
        data, states=states, levels=encoding.levels, state_index=here, next_index=after, start=position[data.start]
    ), encoding


def _check_reach(logged: Floats, proposed: Floats, names: list[str], notes: Notes) -> None:
    for name, shown, taken in zip(names, logged.T, proposed.T, strict=True):
        low, high = shown.min(), shown.max()
        leeway = 0.02 * (high - low)
        share = np.mean((taken < low - leeway) | (taken > high + leeway))
        beyond = f"In {share:.1%} of states the policy's {name!r} is outside the logged range, {low:g} to {high:g}"
        if share > 0.5:
            raise InputError("action_never_logged", f"{beyond}, so the log cannot tell what it earns. Keep within it.")
        if share > 0.001:
            notes.warn("action_beyond_log", f"{beyond}. What it earns there is a guess.")
