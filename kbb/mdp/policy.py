"""A user's policy as a table over a finite MDP's actions and states."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kbb.arrays import Floats
from kbb.errors import InputError
from kbb.functions.policies import Permissions, probability_table
from kbb.functions.rules import Written, probabilities_in
from kbb.functions.sources import Rows
from kbb.mdp.base import Mdp
from kbb.mdp.finite import FiniteMdp
from kbb.question import (
    ConstantPolicy,
    FunctionPolicy,
    LoggedPolicy,
    ModelPolicy,
    OptimalPolicy,
    Policy,
    RulesPolicy,
    TablePolicy,
    UniformPolicy,
)
from kbb.tables import label, read

if TYPE_CHECKING:
    from kbb.models.model import Model

SHOWN_ACTIONS = 20
SAMPLE_A_LOG = "Sample a log from the spec, and ask about that."


def check_kind(mdp: Mdp, policy: Policy) -> None:
    """Refuse a kind of policy that means nothing for this spec."""
    if isinstance(policy, OptimalPolicy) and (policy.depth or policy.budget):
        raise InputError("needs_dataset", f"`depth` and `budget` are for a dataset. {SAMPLE_A_LOG}")
    if isinstance(policy, RulesPolicy) and set(policy.columns) - {"state"}:
        raise InputError("bad_policy", "A spec's state is one label. Let the rules test only the column 'state'.")
    if not mdp.info.actions:
        if policy.kind not in ("logged", "uniform", "optimal") or (policy.kind == "optimal" and not mdp.info.states):
            raise InputError("bad_policy", "This spec has no actions to choose among. Leave `policy` out.")
    elif policy.kind == "columns" or (isinstance(policy, LoggedPolicy) and len(mdp.info.actions) > 1):
        raise InputError(
            "bad_policy",
            f"The `{policy.kind}` policy needs a dataset. For a spec, use `optimal`, `uniform`, `constant`, `table` "
            "or `model`.",
        )


def policy_table(mdp: FiniteMdp, policy: Policy, model: Model | None = None) -> Floats:
    """(A, S) probabilities. A state may be left open if it has one action, or if nothing is at stake in it."""
    table: Floats
    match policy:
        case ConstantPolicy():
            table = np.zeros(mdp.allowed.shape)
            table[_action_code(mdp, policy.action)] = 1
        case TablePolicy():
            table = _listed(mdp, policy)
        case RulesPolicy():
            written = Written.of(policy, mdp.info.actions, Permissions([]), partial(_lacking, mdp))
            cells = written.cells(Rows.of(read({"state": mdp.states})))
            table = written.rules.decide(cells, mdp.allowed.T).probabilities.T
        case FunctionPolicy():
            answer = policy.call(pa.table({"state": mdp.states}))
            table = probabilities_in(answer, mdp.info.actions, np.empty((len(mdp.states), 0))).T
        case ModelPolicy():
            table = _borrowed(mdp, model)
        case _:
            assert isinstance(policy, UniformPolicy | LoggedPolicy)
            table = mdp.allowed.astype(float)
    _refuse_forbidden(mdp, table)
    table *= mdp.allowed
    open_states = ~table.any(axis=0)
    if open_states.any() and (undecided := open_states & (mdp.allowed.sum(axis=0) > 1) & ~mdp.worthless).any():
        raise InputError(
            "bad_policy",
            f"The policy gives no action for state {mdp.states[undecided.argmax()]!r} (states without one: "
            f"{undecided.sum():,}). Add its probabilities.",
        )
    table[:, open_states] = mdp.allowed[:, open_states]
    return table / table.sum(axis=0)


def _listed(mdp: FiniteMdp, policy: TablePolicy) -> Floats:
    table, code_of = np.zeros(mdp.allowed.shape), {text: code for code, text in enumerate(mdp.states)}
    if strays := [state for state in policy.probabilities if label(state) not in code_of]:
        raise InputError("bad_policy", f"The policy lists {strays[0]!r}, which is not a state of the spec. Remove it.")
    rows = probability_table(list(policy.probabilities.values()), mdp.info.actions, partial(_lacking, mdp))
    np.add.at(table.T, [code_of[label(state)] for state in policy.probabilities], rows)
    return table


def _borrowed(mdp: FiniteMdp, model: Model | None) -> Floats:
    if model is None:
        raise InputError("bad_policy", "The `model` policy needs the earlier model. Pass it as `policy_model`.")
    columns = model.summary.state
    if len(columns) != 1:
        raise InputError("bad_policy", f"That model reads {columns}, but a spec's state is one label. Use another.")
    prediction = model.predict(pa.table({columns[0]: mdp.states}), include=["actions"])
    assert prediction.actions is not None
    code = {action: _action_code(mdp, action) for action in dict.fromkeys(prediction.actions)}
    table = np.zeros(mdp.allowed.shape)
    table[[code[action] for action in prediction.actions], np.arange(len(mdp.states))] = 1
    # Where the model knows nothing its choice is a guess, which a forbidden action need not spoil.
    return np.where(prediction.in_support | (table * mdp.allowed).any(axis=0), table, mdp.allowed)


def _action_code(mdp: FiniteMdp, action: object) -> int:
    if (text := label(action)) not in mdp.info.actions:
        raise _lacking(mdp, text)
    return mdp.info.actions.index(text)


def _lacking(mdp: FiniteMdp, action: str) -> InputError:
    known = mdp.info.actions[:SHOWN_ACTIONS]
    return InputError("bad_policy", f"The policy takes action {action!r}, which the spec lacks. Use one of {known}.")


def _refuse_forbidden(mdp: FiniteMdp, table: Floats) -> None:
    forbidden = (table > 0) & ~mdp.allowed
    if forbidden.any() and (forbidden := forbidden & ~mdp.worthless).any():
        action, state = np.argwhere(forbidden)[0]
        allowed = [mdp.info.actions[code] for code in np.flatnonzero(mdp.allowed[:, state])[:SHOWN_ACTIONS]]
        raise InputError(
            "forbidden_action",
            f"The policy takes action {mdp.info.actions[action]!r} in state {mdp.states[state]!r}, where it is "
            f"forbidden. Use a `table` policy that takes one of {allowed} there.",
        )
