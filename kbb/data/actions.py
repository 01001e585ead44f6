"""The logged actions, and the policy to evaluate at every state."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.transitions import Transitions
from kbb.data.controls import is_continuous
from kbb.data.roles import as_list
from kbb.data.steps import Notes
from kbb.errors import InputError
from kbb.functions.encoding import Encoding
from kbb.functions.lookup import RowIndex
from kbb.functions.policies import (
    ActionColumn,
    Borrowed,
    Fixed,
    Permissions,
    ProbabilityColumns,
    Rule,
    StateTable,
    never_logged,
    probability_table,
)
from kbb.functions.predictor import Predictor
from kbb.functions.rules import Called, Written
from kbb.functions.sources import Records, Rows, Source, refuse_any
from kbb.question import (
    Columns,
    ColumnsPolicy,
    ConstantPolicy,
    FunctionPolicy,
    ModelPolicy,
    OptimalPolicy,
    Policy,
    RulesPolicy,
    TablePolicy,
    UniformPolicy,
)
from kbb.tables import Table, label

MOST_ACTIONS = 1000
MOST_PROBABILITIES = 500_000_000  # one for each action at each state


def logged_actions(leaving: Rows, name: str, counted: Flags) -> tuple[list[str], Ints]:
    """The labels of the actions that the `counted` transitions show, and each transition's code."""
    leaving = Rows(leaving.table, leaving.rows[counted])
    distinct, codes = leaving.labels(name)
    if None in distinct:
        problem = (
            f"has no {name!r}, and every step needs its action. If a terminal row only shows how its episode ended, "
            "set `columns.terminal_row` to 'own_row'."
        )
        refuse_any(codes == distinct.index(None), leaving, "missing_action", problem)
    if len(distinct) > (most := min(MOST_ACTIONS, MOST_PROBABILITIES // len(codes))):
        raise InputError(
            "too_many_actions",
            f"Column {name!r} has {len(distinct):,} different actions, and a log of this size may have {most:,}. "
            "Group them, or if they are quantities set `columns.continuous_action`.",
        )
    every = np.zeros(len(counted), codes.dtype)
    every[counted] = codes
    return [text for text in distinct if text is not None], every


def usable_actions(leaving: Rows, columns: Columns, counted: Flags) -> tuple[list[str], Ints] | None:
    """The labels and the `counted` transitions' codes, if each has a labelled action. The logged policy needs none."""
    with suppress(InputError):
        if columns.action and not is_continuous(leaving, columns):
            actions, codes = logged_actions(leaving, as_list(columns.action)[0], counted)
            return actions, codes[counted]
    return None


def propensities(leaving: Rows, name: str, n_actions: int) -> Floats:
    values = leaving.numbers([name])[:, 0]
    remedy = 'Give the probability of each logged action, or set `columns.propensity` to "": kbb does not need it.'
    if (values < 0).any() and not (values > 0).any():
        raise InputError(
            "bad_propensity", f"Column {name!r} is never above 0, so it seems to hold logarithms. {remedy}"
        )
    if n_actions > 1 and (values == 1).all():
        raise InputError("bad_propensity", f"Column {name!r} is 1 in every row, like a placeholder. {remedy}")
    problem = f"has a {name!r} that is empty, or not above 0 and at most 1. {remedy}"
    refuse_any(~((values > 0) & (values <= 1 + 1e-6)), leaving, "bad_propensity", problem)
    return np.minimum(values, 1)


def permissions_for(columns: Columns, actions: list[str]) -> Permissions:
    by_action = {label(action): name for action, name in (columns.allowed or {}).items()}
    return Permissions([by_action.get(action) for action in actions])


def rule_for(
    policy: Policy, columns: Columns, encoding: Encoding, earlier: Predictor | None, table: Table
) -> Rule | None:
    """The policy as a model keeps it, or None for one that is yet to be learned."""
    actions = encoding.actions
    match policy:
        case UniformPolicy():
            return Fixed(np.ones(len(actions)), permissions_for(columns, actions))
        case ConstantPolicy(action=list()) | ColumnsPolicy(action=[_, *_]):
            raise InputError("bad_policy", "`policy.action` is a vector, but the logged actions are labels. Name one.")
        case ConstantPolicy():
            if label(policy.action) not in actions:
                raise never_logged(label(policy.action), actions)
            return Fixed(np.array([action == label(policy.action) for action in actions], float))
        case ColumnsPolicy(probabilities=dict() as probabilities) if probabilities:
            return ProbabilityColumns({label(action): name for action, name in probabilities.items()}, actions)
        case ColumnsPolicy(action=str() as name):
            return ActionColumn(name, actions)
        case TablePolicy():
            return _state_table(policy, encoding)
        case RulesPolicy():
            return Written.of(policy, actions, permissions_for(columns, actions), partial(never_logged, logged=actions))
        case FunctionPolicy():
            called = Called(encoding.features, [table.kind(feature.name) for feature in encoding.features], actions)
            called.call = policy.call
            return called
        case OptimalPolicy():
            budget_of(policy, actions)
        case ModelPolicy() if earlier:
            return Borrowed(
                earlier.encoding, earlier.chooser, permissions_for(columns, earlier.encoding.actions), actions
            )
    return None


def budget_of(policy: OptimalPolicy, actions: list[str]) -> Floats:
    """(n_actions,) the largest share of the steps that each action may take."""
    budget = {label(action): share for action, share in (policy.budget or {}).items()}
    if strays := [action for action in budget if action not in actions]:
        raise InputError("bad_policy", f"`budget` names {strays[0]!r}, which is not a logged action: {actions[:20]}.")
    shares = np.array([budget.get(action, 1.0) for action in actions])
    if shares.max() < 1:
        raise InputError("bad_policy", "`budget` caps every action. Leave out one, to be taken on the other steps.")
    return shares


def note_unseen_values(rule: Rule | None, source: Source, notes: Notes) -> None:
    """A rule that lists a value which no row has is usually misspelt, and would quietly never apply."""
    for column in rule.columns if isinstance(rule, Written) else []:
        seen = source.labels(column.name)[0] if column.labels else []
        if unseen := [text for text in column.labels or [] if text not in seen]:
            problem = f"A rule tests whether {column.name!r} is {unseen[0]!r}, which no row shows. It has {seen[:20]}."
            if len(unseen) == len(column.labels or []):
                raise InputError("bad_policy", f"{problem} Correct or remove the rule.")
            notes.warn("rule_value_unseen", problem)


def with_target(
    data: Transitions, source: Source, rule: Rule | None, columns: Columns, encoding: Encoding
) -> Transitions:
    """The transitions with the policy's probabilities, and the allowed actions, at every state."""
    allowed = permissions_for(columns, encoding.actions).read(source)
    if rule is None:
        return replace(data, allowed=allowed)
    if isinstance(rule, StateTable):
        _refuse_unlisted(rule, data.states, encoding)
    if isinstance(rule, Fixed) and rule.permissions:
        _refuse_unlogged_permissions(source, columns, encoding.actions)
    target = rule.probabilities(source, data.states)
    if allowed is not None:
        _refuse_forbidden((target > 0) & ~allowed, source, encoding.actions)
    return replace(data, target=target, allowed=allowed)


def _refuse_unlogged_permissions(source: Source, columns: Columns, actions: list[str]) -> None:
    """A uniform policy takes every allowed action, so each must have been logged."""
    for action, name in (columns.allowed or {}).items():
        if label(action) not in actions and source.flags(name).any():
            raise never_logged(label(action), actions)


def _refuse_forbidden(forbidden: Flags, source: Source, actions: list[str]) -> None:
    for action, where in zip(actions, forbidden.T, strict=True):
        problem = f"does not allow action {action!r}, which the policy takes there. Change the policy or `allowed`."
        refuse_any(where, source, "action_not_allowed", problem)


def _refuse_unlisted(rule: StateTable, states: Floats, encoding: Encoding) -> None:
    unlisted = rule.index.find(states) < 0
    if unlisted.any():
        raise _lacks_state(f"state {encoding.describe(states[unlisted.argmax()])}")


def _lacks_state(state: str) -> InputError:
    return InputError(
        "bad_policy",
        f"`policy.probabilities` has nothing for {state} of the data. Add it, or where states are not "
        "finite use a `columns` policy.",
    )


def _state_table(policy: TablePolicy, encoding: Encoding) -> StateTable:
    """States that the data lack, such as terminal ones, need no row and get none."""
    rows = {key: row for key, row in policy.probabilities.items() if any(row.values())}
    encoded = {key: state for key in rows if (state := _encode_key(key, encoding)) is not None}
    if not encoded:
        raise _lacks_state("any of the states")
    states = np.array(list(encoded.values()))
    if (twins := np.flatnonzero(RowIndex(states).find(states) != np.arange(len(states)))).size:
        raise InputError(
            "bad_policy", f"`policy.probabilities` lists state {encoding.describe(states[twins[0]])} twice."
        )
    table = probability_table(
        [rows[key] for key in encoded], encoding.actions, partial(never_logged, logged=encoding.actions)
    )
    return StateTable(states, table / table.sum(axis=1, keepdims=True))


def _encode_key(key: str, encoding: Encoding) -> Floats | None:
    """The state that a key of a table policy names, or None if the data can have no such state."""
    cells = key.split("|") if len(encoding.features) > 1 else [key]
    if len(cells) != len(encoding.features):
        raise InputError(
            "bad_policy", f"`policy.probabilities` has state {key!r}. Give the values of {encoding.names}, joined by |."
        )
    try:
        state = encoding.encode(Records([dict(zip(encoding.names, cells, strict=True))]))[0]
    except InputError:
        return None
    return None if np.isnan(state[encoding.levels > 0]).any() else state
