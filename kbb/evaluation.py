"""From a table or a spec to a model. A job and `kbb.evaluate` both come here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kbb.arrays import Floats
from kbb.core.results import Log, Result
from kbb.data import Prepared, Usage, prepare
from kbb.errors import InputError
from kbb.estimators.finite.states import is_finite, number_states
from kbb.functions.finite import TableValues
from kbb.functions.lookup import is_label
from kbb.functions.policies import Control, Learned, Rule
from kbb.functions.support import Listed, Support, fit_support
from kbb.models.model import Model
from kbb.question import OptimalPolicy, Question
from kbb.report import Iteration
from kbb.tables import Table

if TYPE_CHECKING:
    from kbb.mdp import Mdp

PROFILE_ROWS = 5000


def check(source: Table | Mdp, question: Question, policy_model: Model | None = None) -> tuple[Question, Usage | None]:
    """Raise whatever can be known without fitting. Returns the resolved question and, for a table, its usage."""
    if not isinstance(source, Table):
        from kbb import mdp

        return mdp.check(source, question, policy_model), None
    prepared = prepare(source, question, policy_model.predictor if policy_model else None)
    _refuse_endless(prepared)
    if question.gamma == 1 and is_finite(prepared.transitions):
        _solve_finite(prepared)
    return prepared.question, prepared.usage


def run(
    source: Table | Mdp,
    question: Question,
    *,
    policy_model: Model | None = None,
    on_iteration: Callable[[Iteration], None] | None = None,
) -> Model:
    """Answer the question. `policy_model` is the model that a `model` policy names."""
    if not isinstance(source, Table):
        from kbb import mdp

        return mdp.solve(source, question, policy_model=policy_model, on_iteration=on_iteration)
    from kbb.estimators.advantage import fit_advantage  # these import XGBoost, which a check does not need
    from kbb.trust.study import study

    prepared = prepare(source, question, policy_model.predictor if policy_model else None)
    del source  # a large table's memory is better spent on the fit
    pa.default_memory_pool().release_unused()
    _refuse_endless(prepared)
    question, encoding = prepared.question, prepared.encoding
    result, findings = study(
        prepared.transitions,
        question.options,
        optimal=isinstance(question.policy, OptimalPolicy),
        columns=encoding.names,
        actions=encoding.actions,
        rng=np.random.default_rng(question.seed),
        log=Log(on_iteration),
        logged=prepared.logged,
        describe=encoding.describe,
    )
    advantage = None
    if prepared.taken:
        actions, taken = prepared.taken
        if advantage := fit_advantage(prepared.transitions, result, taken, len(actions)):
            encoding = replace(encoding, actions=actions)
    return Model.build(
        question,
        encoding,
        result,
        findings,
        policy=_final_policy(prepared, result),
        support=_support(prepared, result),
        usage=prepared.usage,
        endings=prepared.endings,
        advantage=advantage,
        sample=_sample(prepared, result),
    )


def _refuse_endless(prepared: Prepared) -> None:
    """Undiscounted rewards have a sum only if episodes end. Finite states may settle where nothing is earned."""
    data = prepared.transitions
    if data.discount.min() == 1 and data.reward.any() and not is_finite(data):
        raise InputError(
            "endless_reward",
            "No episode in the data ends, so at gamma 1 its rewards add up for ever. Use a gamma below 1, or set "
            "`columns.terminal` to the column that is true where an episode ends.",
        )


def _solve_finite(prepared: Prepared) -> None:
    """Only the solve, which is quick, shows whether some state of a finite chain earns for ever."""
    from kbb.estimators.finite.gaps import Names
    from kbb.estimators.finite.solver import FiniteSolver

    solver = FiniteSolver(Names(prepared.encoding.describe, prepared.encoding.actions), np.random.default_rng(0))
    solve = solver.optimise if isinstance(prepared.question.policy, OptimalPolicy) else solver.solve
    solve(prepared.transitions, Log())


def _final_policy(prepared: Prepared, result: Result) -> Rule | Control | None:
    if result.chooser:
        return Learned(result.chooser, prepared.transitions.n_actions, prepared.permissions)
    return prepared.policy


def _support(prepared: Prepared, result: Result) -> Support:
    """Only states that the data leave are supported: nothing is known of one that they merely reach."""
    data = prepared.transitions
    if isinstance(result.value, TableValues) and not is_label(data.levels):
        states = number_states(data)
        return Listed(states.rows[np.unique(states.code[data.here])])
    return fit_support(data.states, data.levels, data.here)


def _sample(prepared: Prepared, result: Result) -> tuple[Floats, Floats]:
    """Some of the data's states, and their values under the policy."""
    data = prepared.transitions
    known = data.here if prepared.logged is None else np.arange(len(data), len(data.states))
    rows = np.random.default_rng(0).choice(known, min(len(known), PROFILE_ROWS), replace=False)
    assert result.q is not None
    return data.states[rows], data.following(result.choices).expect(result.q)[rows]
