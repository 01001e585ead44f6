"""Finite states: the exact solution of the log's empirical MDP, to which every method converges."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from kbb.arrays import Floats
from kbb.core.chain import EndlessReward
from kbb.core.estimates import Estimate
from kbb.core.results import Chooser, Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.estimators.crossfit import cross_fitted
from kbb.estimators.tabular.chain import EmpiricalMdp
from kbb.estimators.tabular.gaps import Gaps
from kbb.estimators.tabular.noise import THIN_ROWS
from kbb.estimators.tabular.outlook import Outlook, Stage, follow, stage_steps
from kbb.estimators.tabular.policy import Choice, Menus, PolicySearch
from kbb.estimators.tabular.states import number_states
from kbb.functions.encoding import Encoding
from kbb.functions.finite import StateIndex, TableValues

FOLDS = 5
MOST_LUCK = 10.0  # standard errors of a state's value


@dataclass(frozen=True)
class TabularEstimator:
    """Solves a log with finite states.

    A solve that is not `served` only informs another: it refuses no gaps, and its per-state errors are incomplete.
    """

    names: Encoding
    rng: np.random.Generator
    cautious: bool = True
    served: bool = True

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        mdp = EmpiricalMdp(data, number_states(data))
        result = self._of_target(mdp, log)
        if data.action is None and not data.objective.horizon:
            result = replace(result, held_out=_held_out(mdp))
        return replace(result, again=partial(replace(self, served=False)._again, [mdp]))

    def _again(self, known: list[EmpiricalMdp], question: Transitions) -> Evaluation:
        """The rows are counted once for each outcome. `known` holds the last outcome's MDP."""
        if question.reward is not known[0].data.reward:
            known[0] = EmpiricalMdp(question, known[0].states)
        return self._of_target(known[0].asking(question), Log())

    def _of_target(self, mdp: EmpiricalMdp, log: Log) -> Evaluation:
        policy = np.ones(mdp.shape) if mdp.data.target is None else mdp.by_state(mdp.data.target)
        return self._evaluation(mdp, self._follow(mdp, [policy]), log)

    def optimise(self, data: Transitions, log: Log) -> Search:
        mdp = EmpiricalMdp(data, number_states(data))
        search = PolicySearch(mdp, self.cautious, self.rng)
        choices, stable = _search(search, log)
        logged = search.from_anywhere([mdp.behaviour])
        if search.cautious:
            choices = search.safe_to_serve(choices, logged)
        outlook = self._follow(mdp, [search.menus.policy(choice) for choice in choices])
        result = replace(
            self._evaluation(mdp, outlook, log), stop_reason="policy_stable" if stable else "iteration_limit"
        )
        choosers: list[Chooser] = [search.chooser(choice) for choice in choices]
        target = choosers[-1].decide(data.states, data.allowed).probabilities
        trial = cache(partial(replace(self, served=False)._trial, data))
        found = Search(result, choosers[-1], target, choosers if data.objective.horizon else [], trial)
        if not self.served:
            return found
        excess = result.estimate - cross_fitted(data, found)[0].value
        luck, sizes = _luck(mdp, outlook, logged, excess), np.abs(result.by_step)
        by_step = (result.by_step - excess * sizes / (sizes.sum() or 1)).tolist()
        values = [
            _values(mdp, replace(stage, q=stage.q - each[:, None]))
            for stage, each in zip(outlook.stages, luck, strict=True)
        ]
        stages = values[: len(result.stages)]
        q = values[-1].table[mdp.states.code]
        return replace(found, evaluation=replace(result, value=values[-1], q=q, stages=list(stages), by_step=by_step))

    def _trial(self, data: Transitions, half: int) -> Estimate:
        """Half of the groups' estimate of the policy that the other half choose, at every stage."""
        rows = data.group % 2 != half
        judge, choosing = (EmpiricalMdp(part, number_states(part)) for part in map(data.subset, (rows, ~rows)))
        search, menus = PolicySearch(choosing, self.cautious, self.rng), Menus(judge)
        choosers = [search.chooser(choice) for choice in _search(search, Log())[0]]
        if data.objective.horizon:  # the halves' tables differ in size, and so may their stages
            choosers = [choosers[stage] for stage in np.searchsorted(stage_steps(choosing), stage_steps(judge))]
        outlook = self._follow(judge, [menus.borrowed(chooser) for chooser in choosers])
        question = judge.data.following(outlook.first.policy[judge.states.code])
        return self._evaluation(judge, outlook, Log()).with_errors(question, data.group[rows], data.group[-1] + 1)

    def _follow(self, mdp: EmpiricalMdp, policies: list[Floats]) -> Outlook:
        if not mdp.data.objective.horizon:
            mdp.forget_chance_loops(policies[0])
        try:
            return follow(mdp, policies, self.rng if self.served else None)
        except EndlessReward as endless:
            raise InputError(
                "endless_reward",
                f"State {self.names.describe(mdp.states.rows[endless.state])} earns rewards for ever, so at gamma 1 it "
                "has no finite value. Use a gamma below 1 or a horizon, or mark the rows where episodes end as "
                "terminal.",
            ) from None

    def _evaluation(self, mdp: EmpiricalMdp, outlook: Outlook, log: Log) -> Evaluation:
        gaps, first, horizon = Gaps(mdp, outlook), outlook.first, mdp.data.objective.horizon
        if self.served:
            gaps.refuse_if_decisive(self.names)
        unseen = (first.noise.unseen * outlook.taken**2).sum()
        thin = outlook.asked[:-1][mdp.counts[:-1] < THIN_ROWS].sum()
        values = [_values(mdp, stage) for stage in outlook.stages]
        _record(log, mdp, first)
        return Evaluation(
            value=values[-1],
            stop_reason="solved",
            estimate=float(mdp.starts @ first.v),
            q=first.q[mdp.states.code],
            td_errors=_centred(mdp, mdp.outcomes(first.following)),
            occupancy=outlook.taken.ravel()[mdp.pair] * mdp.share,
            held_out=np.full(len(mdp.data.states), np.nan),
            # A row pulls its pair's mean towards itself, which hides that share of its variance.
            influence=mdp.share * _centred(mdp, outlook.weighted()) / np.sqrt((1 - mdp.share).clip(min=1e-9)),
            bias_allowance=float(np.sqrt(unseen + gaps.variance())),
            caveats=gaps.caveats(self.names),
            uncovered=float(thin / outlook.visits[:-1].sum()),
            settings={"states": len(mdp.states)},
            by_step=outlook.by_step,
            stages=list(values) if horizon else [],
        )


def _search(search: PolicySearch, log: Log) -> tuple[list[Choice], bool]:
    """The choice at each stage, and whether the search came to its end."""
    if search.mdp.data.objective.horizon:
        return search.backwards(), True
    choice, stable = search.iterate(partial(_record, log, search.mdp))
    return [choice], stable


def _luck(mdp: EmpiricalMdp, outlook: Outlook, logged: Outlook, excess: float) -> list[Floats]:
    """How far each stage's values, (k + 1,), lean high, where the search's estimate is `excess` above its trial's.

    A search favours lucky rows, so the excess is shared among the states by their standard errors. No state gives up
    more than its gain over the logged policy.
    """
    from scipy.optimize import brentq  # slow to import, and only a search needs it

    gains = [(own.v - base.v).clip(min=0) for own, base in zip(outlook.stages, logged.stages, strict=True)]

    def luck(errors: float, stage: int = -1) -> Floats:
        return np.minimum(gains[stage], errors * np.sqrt(outlook.stages[stage].variance))

    most = float(mdp.starts @ luck(MOST_LUCK))
    excess = min(excess, most)
    errors = brentq(lambda errors: mdp.starts @ luck(errors) - excess, 0, MOST_LUCK) if excess > 0 else 0
    return [luck(errors, stage) for stage in range(len(gains))]


def _centred(mdp: EmpiricalMdp, by_row: Floats) -> Floats:
    """(n,) each row's value less its pair's mean, and 0 for a row that is left out."""
    return np.where(mdp.share > 0, by_row - mdp.mean(by_row).ravel()[mdp.pair], 0)


def _values(mdp: EmpiricalMdp, stage: Stage) -> TableValues:
    onward = (stage.variance - stage.noise.by_state(stage.policy)).clip(min=0) + stage.doubt**2
    return TableValues(StateIndex(mdp.states.rows, mdp.data.levels), stage.q, stage.noise.own, onward)


def _record(log: Log, mdp: EmpiricalMdp, stage: Stage) -> None:
    residual = np.sqrt((mdp.mass * mdp.scatter(stage.following)).sum() / mdp.mass.sum())
    row = log.row(len(log.rows) + 1, len(mdp.data), float(residual), float(mdp.starts @ stage.v))
    row.true_error = log.true_error(_values(mdp, stage)) if log.true_error else None
    log.add(row)


def _held_out(mdp: EmpiricalMdp) -> Floats:
    """(m,) V at each state from the chain of the other folds, and NaN where they never leave it or have no solution."""
    data = mdp.data
    values = np.full(len(data.states), np.nan)
    fold = data.group % FOLDS
    for held in range(min(FOLDS, data.group[-1] + 1) if data.group[-1] else 0):
        rows = fold == held
        with suppress(EndlessReward):
            others = EmpiricalMdp(data, mdp.states, data.weight * ~rows)
            v = np.where(others.left, others.solve(np.ones(mdp.shape)).v, np.nan)
            for states in (data.next_index[rows & (data.discount > 0)], data.state_index[rows]):
                values[states] = v[mdp.states.code[states]]
    return values
