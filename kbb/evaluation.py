"""From a table or a spec to a model. A job and `kbb.evaluate` both come here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kbb.core.results import Log
from kbb.core.transitions import Transitions
from kbb.data import Prepared, Usage, prepare
from kbb.data.layouts.events import end_of, with_dates
from kbb.errors import InputError
from kbb.estimators.tabular.estimator import TabularEstimator
from kbb.estimators.tabular.states import is_finite, number_states
from kbb.functions.lookup import is_label
from kbb.functions.policies import Learned
from kbb.functions.predictor import Predictor
from kbb.functions.support import Listed, Support, fit_support
from kbb.models.model import Model
from kbb.question import OptimalPolicy, Question
from kbb.report import Iteration
from kbb.shards import ShardedLog, Workplace, in_shards
from kbb.tables import Table

if TYPE_CHECKING:
    from kbb.mdp import Mdp

PROFILE_ROWS = 5000
HERE = Workplace()


def check(
    source: Table | Mdp, question: Question, policy_model: Model | None = None, workplace: Workplace = HERE
) -> tuple[Question, Usage | None]:
    """Raise whatever can be known without fitting. Returns the resolved question and, for a table, its usage."""
    if not isinstance(source, Table):
        from kbb import mdp

        return mdp.check(source, question, policy_model), None
    earlier = policy_model.predictor if policy_model else None
    with in_shards(source, question, earlier, workplace) as sharded:
        prepared = sharded.sample if sharded else prepare(source, question, earlier)
    _refuse_endless(prepared)
    if question.gamma == 1 and not question.options.horizon and is_finite(prepared.transitions):
        _solve_finite(prepared)
    return prepared.question, prepared.usage


def run(
    source: Table | Mdp,
    question: Question,
    *,
    policy_model: Model | None = None,
    on_iteration: Callable[[Iteration], None] | None = None,
    workplace: Workplace = HERE,
) -> Model:
    """Answer the question. `policy_model` is the model that a `model` policy names."""
    if not isinstance(source, Table):
        from kbb import mdp

        return mdp.solve(source, question, policy_model=policy_model, on_iteration=on_iteration)
    earlier = policy_model.predictor if policy_model else None
    with in_shards(source, question, earlier, workplace) as sharded:
        prepared = sharded.sample if sharded else prepare(source, question, earlier)
        if earlier and earlier.learned_from == prepared.transitions.digest:
            prepared = replace(prepared, chosen_by=earlier)
        until, spent = _end_of_events(source, prepared), _last_rows_earn(source, prepared)
        del source  # a large table's memory is better spent on the fit
        pa.default_memory_pool().release_unused()
        return _fit(prepared, sharded, until, spent, on_iteration)


def _fit(
    prepared: Prepared,
    sharded: ShardedLog | None,
    until: float | None,
    spent: bool,
    on_iteration: Callable[[Iteration], None] | None,
) -> Model:
    from kbb.decisions.deciding import decide  # these import XGBoost, which a check does not need
    from kbb.estimators.advantage import fit_advantage
    from kbb.history.fitting import fit_onward, remembering
    from kbb.shards.estimator import whole_of

    _refuse_endless(prepared)
    question, encoding, data, log = prepared.question, prepared.encoding, prepared.transitions, Log(on_iteration)
    past = remembering(prepared, until)
    found = decide(prepared, past, log, whole_of(sharded, past.recall) if sharded else None)
    found.findings.history = past.names
    result, stages, history = past.served(found.asked, found.evaluation, found.stages)
    advantage = None
    if prepared.taken:
        actions, taken = prepared.taken
        if advantage := fit_advantage(data, result, taken, len(actions)):
            encoding = replace(encoding, actions=actions)
    policy = Learned(found.chooser, data.n_actions, prepared.permissions) if found.chooser else prepared.policy
    predictor = Predictor(encoding, result.value, policy, _support(data), prepared.endings, advantage, stages, history)
    predictor = replace(predictor, minimises=question.goal == "minimise", learned_from=data.digest)
    if spent:
        predictor = replace(predictor, onward=fit_onward(found.asked, result.q, len(encoding.features)))
    known = data.state_index if prepared.logged is None else np.arange(len(data), len(data.states))
    rows = np.random.default_rng(0).choice(known, min(len(known), PROFILE_ROWS), replace=False)
    sample = data.states[rows], found.asked.expect(result.q)[rows]
    return Model.build(question, predictor, found.findings, log.rows, sample, prepared.usage)


def _end_of_events(table: Table, prepared: Prepared) -> float | None:
    columns = prepared.question.columns
    return end_of(with_dates(table, columns.time or ""), columns) if columns.layout == "events" else None


def _last_rows_earn(table: Table, prepared: Prepared) -> bool:
    """Whether the rows at which a log cuts episodes off have rewards, so that their next states are the present."""
    reward = prepared.question.columns.reward
    if (
        prepared.usage.layout != "log"
        or not isinstance(reward, str)
        or prepared.question.columns.reward_on == "arrival"
    ):
        return False
    return prepared.usage.cut_offs > table.info.column(reward).missing


def _refuse_endless(prepared: Prepared) -> None:
    """Undiscounted rewards have a sum only if episodes end. Finite states may settle where nothing is earned."""
    data = prepared.transitions
    if prepared.usage.layout == "events":
        _refuse_unforeseeable(prepared)
    if prepared.question.options.horizon:
        return
    if data.discount.min() == 1 and data.reward.any() and not is_finite(data):
        raise InputError(
            "endless_reward",
            "No episode in the data ends, so at gamma 1 its rewards add up for ever. Use a gamma below 1 or a horizon, "
            "or set `columns.terminal` to the column that is true where an episode ends.",
        )


def _refuse_unforeseeable(events: Prepared) -> None:
    if np.bincount(events.transitions.episode).max() < 2:
        raise InputError(
            "no_transitions", "No episode has a second period to learn from. Give a shorter `columns.period`."
        )
    if events.question.gamma == 1 and not events.question.options.horizon:
        raise InputError(
            "endless_reward",
            "Events may go on for ever, so at gamma 1 they have no total. Give a horizon, or a gamma below 1.",
        )


def _solve_finite(prepared: Prepared) -> None:
    """Only the solve, which is quick, shows whether some state of a finite chain earns for ever."""
    estimator = TabularEstimator(prepared.encoding, np.random.default_rng(0))
    solve = estimator.optimise if isinstance(prepared.question.policy, OptimalPolicy) else estimator.evaluate
    data = prepared.transitions
    solve(replace(data, reward=-data.reward) if prepared.question.goal == "minimise" else data, Log())


def _support(data: Transitions) -> Support:
    """Only states that the data leave are supported: nothing is known of one that they merely reach."""
    if not is_label(data.levels) and is_finite(data):
        states = number_states(data)
        left = data.state_index if data.unmatched is None or data.unmatched.all() else data.state_index[~data.unmatched]
        return Listed(states.rows[np.unique(states.code[left])])
    return fit_support(data.states, data.levels, data.state_index)
