"""Finite states: the exact solution of the log's empirical MDP, to which every method converges."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from scipy import sparse

from kbb.arrays import Floats
from kbb.core.chain import EndlessReward
from kbb.core.results import Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.estimators.crossfit import refitted_trial
from kbb.estimators.tabular.chain import EmpiricalMdp, Solution, solve_chain
from kbb.estimators.tabular.gaps import Gaps
from kbb.estimators.tabular.noise import Guesses, Noise, guess_errors, measure_noise, onward_variance, passing_moves
from kbb.estimators.tabular.policy import improvements
from kbb.estimators.tabular.states import number_states
from kbb.functions.encoding import Encoding
from kbb.functions.finite import StateIndex, TableChooser, TableValues

FOLDS = 5
THIN_ROWS = 5  # a pair with fewer rows is hardly covered
MOST_IMPROVEMENTS = 1000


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
        return self._evaluate(mdp, np.ones(mdp.shape) if data.target is None else mdp.by_state(data.target), log)

    def optimise(self, data: Transitions, log: Log) -> Search:
        mdp = EmpiricalMdp(data, number_states(data))
        for step in islice(improvements(mdp, self.cautious), MOST_IMPROVEMENTS):
            if not step.stable:
                _record(log, mdp, step.policy, step.solution, step.noise)
        result = self._evaluate(mdp, step.policy, log)
        result = replace(result, stop_reason="policy_stable" if step.stable else "iteration_limit")
        chooser = TableChooser(StateIndex(mdp.states.rows, data.levels), step.preference)
        trial = partial(refitted_trial, replace(self, served=False), data)
        return Search(result, chooser, chooser.decide(data.states, data.allowed).probabilities, [], trial)

    def _evaluate(self, mdp: EmpiricalMdp, policy: Floats, log: Log) -> Evaluation:
        mdp.forget_chance_loops(policy)
        solution = self._solution(mdp, policy)
        noise = measure_noise(mdp, solution.v)
        moves = passing_moves(solution.moves)
        visits = solve_chain(sparse.csr_array(moves.T), _starts(mdp)).clip(min=0)
        gaps = Gaps(mdp, policy, visits)
        if self.served:
            gaps.refuse_if_decisive(self.names)

        supported = mdp.supported(policy)
        pair_visits = visits[:, None] * supported
        row_visits = pair_visits.ravel()[mdp.pair] * mdp.share
        guesses = guess_errors(mdp, solution, noise)
        unseen = guesses.single * (pair_visits[noise.counts == 1] ** 2).sum()
        thin = (visits[:, None] * policy)[:-1][noise.counts[:-1] < THIN_ROWS].sum()
        _record(log, mdp, policy, solution, noise)
        return Evaluation(
            value=self._values(mdp, policy, solution, moves, noise, guesses),
            stop_reason="solved",
            estimate=float(_starts(mdp) @ solution.v),
            q=solution.q[mdp.states.code],
            td_errors=noise.residuals,
            occupancy=row_visits,
            held_out=_held_out(mdp) if mdp.data.action is None else np.full(len(mdp.data.states), np.nan),
            # A row pulls its pair's mean towards itself, which hides that share of its variance.
            influence=row_visits * noise.residuals / np.sqrt((1 - mdp.share).clip(min=1e-9)),
            bias_allowance=float(np.sqrt(unseen + gaps.variance(solution.q, noise, guesses))),
            caveats=gaps.caveats(self.names),
            uncovered=float(thin / visits[:-1].sum()),
            settings={"states": len(mdp.states)},
            by_step=[],
            stages=[],
        )

    def _solution(self, mdp: EmpiricalMdp, policy: Floats) -> Solution:
        try:
            return mdp.solve(policy)
        except EndlessReward as endless:
            raise InputError(
                "endless_reward",
                f"State {self.names.describe(mdp.states.rows[endless.state])} earns rewards for ever, so at gamma 1 it "
                "has no finite value. Use a gamma below 1, or mark the rows where episodes end as terminal.",
            ) from None

    def _values(
        self,
        mdp: EmpiricalMdp,
        policy: Floats,
        solution: Solution,
        moves: sparse.csr_array,
        noise: Noise,
        guesses: Guesses,
    ) -> TableValues:
        variance = np.where(noise.counts == 1, guesses.single, noise.variance)
        fallback = guesses.action + (mdp.behaviour**2 * variance).sum(axis=1, keepdims=True)
        own = np.where(mdp.logged, variance, fallback) * mdp.left[:, None]
        stuck = np.where(mdp.left, 0, guesses.state)
        by_state = (policy**2 * own).sum(axis=1) + stuck
        by_state[-1] = 0  # on the way from a dead end, the average state adds no error of its own
        onward = stuck + (onward_variance(moves, by_state, self.rng) if self.served else 0)
        return TableValues(StateIndex(mdp.states.rows, mdp.data.levels), solution.q, own, onward)


def _starts(mdp: EmpiricalMdp) -> Floats:
    """(k + 1,) the distribution of the first state."""
    return np.bincount(mdp.states.code[mdp.data.start], mdp.data.start_weight, mdp.shape[0]).astype(float)


def _record(log: Log, mdp: EmpiricalMdp, policy: Floats, solution: Solution, noise: Noise) -> None:
    values = TableValues(StateIndex(mdp.states.rows, mdp.data.levels), solution.q, noise.variance, 0 * solution.v)
    log.record(lambda: values, replace(mdp.data, target=policy[mdp.states.code]), solution.q[mdp.states.code])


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
            for states in (data.after[rows & (data.discount > 0)], data.here[rows]):
                values[states] = v[mdp.states.code[states]]
    return values
