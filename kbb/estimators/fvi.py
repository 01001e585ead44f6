"""Fitted value iteration on XGBoost: regress r + discount * V(next state) on the state, again and again.

Trees give no interval and need tuning, so a smooth fit of the same question supplies both: its standard errors, and
realistic targets on which to choose the size of the trees. The iteration itself starts from a constant.

Trees that are refitted never settle, so targets are averaged over windows. The run has converged when those means
stop moving in a steady direction, or when what they have still to travel is negligible.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from kbb.arrays import Floats
from kbb.core.estimates import Estimate
from kbb.core.results import Chooser, Estimator, Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.estimators.bounds import check_bounds
from kbb.estimators.crossfit import refitted_trial, without_luck
from kbb.estimators.edges import find_edge
from kbb.estimators.inference import BIAS_SHARE
from kbb.functions.choosers import Cautious, Greedy, cautious, greedy
from kbb.functions.values import LinearValue, TreeValue
from kbb.learners.boosting import Booster, Shape
from kbb.report import StopReason
from kbb.threads import budget, chunks, in_parallel

SHAPES = [Shape(40, 6, 0.3, 15), Shape(120, 6, 0.35, 2)]  # for noisy targets, and for clean ones
SHORTEST_WINDOW, LONGEST_WINDOW = 10, 25
TOLERANCE = 1e-3  # of the targets' root mean square


@dataclass(frozen=True)
class FittedValueIteration:
    smooth: Estimator
    rounds: int

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        return _Iteration(find_edge(data).corrected(data), self.smooth.evaluate(data, Log())).result(self.rounds, log)

    def optimise(self, data: Transitions, log: Log) -> Search:
        return without_luck(data, self._search(data, log))

    def _search(self, data: Transitions, log: Log) -> Search:
        """Fitted Q-iteration. It is as cautious as the smooth search, whose errors it borrows."""
        smooth, rows = self.smooth.optimise(data, Log()), find_edge(data).corrected(data)
        chooser = smooth.chooser
        assert isinstance(chooser, Cautious | Greedy)
        if chooser.scores is None:  # that search fell back on the log's usual action
            return replace(smooth, evaluation=self.evaluate(data.following(smooth.target), log))
        errors = chooser.scores(rows.states)[:, :, 1:]
        support = chooser.behaviour.support(rows.states) if chooser.behaviour else None

        def choose(q: Floats, steps_left: int = 0) -> Floats:
            allowed = data.allowed
            return (greedy(q, allowed) if support is None else cautious(q, errors, support, allowed)).probabilities

        result = _Iteration(rows.following(smooth.target), smooth.evaluation, choose).result(self.rounds, log)
        choosers: list[Chooser] = [
            replace(chooser, trees=cast(TreeValue, each).trees) for each in result.stages or [result.value]
        ]
        trial = partial(self._trial, data)
        return Search(result, choosers[-1], choose(result.q), choosers if result.stages else [], trial)

    def _trial(self, data: Transitions, half: int) -> Estimate:
        if not data.objective.horizon:
            return refitted_trial(lambda rows: self._search(rows, Log()).chooser, self, data, half)
        rows = data.group % 2 != half
        judge, stages = data.subset(rows), self._search(data.subset(~rows), Log()).stages

        def follow(q: Floats | None, steps_left: int) -> Floats:
            stage = bisect_left(data.objective.stages, steps_left or data.objective.stages[-1])
            return stages[stage].decide(judge.states, judge.allowed).probabilities

        asked = judge.following(follow(None, 0))
        iteration = _Iteration(find_edge(asked).corrected(asked), self.smooth.evaluate(asked, Log()), follow)
        return iteration.result(self.rounds, Log()).with_errors(asked, data.group[rows], data.group[-1] + 1)


class _Iteration:
    """With `choose`, which turns Q and the steps left into a policy, the policy follows each new Q."""

    def __init__(
        self, data: Transitions, smooth: Evaluation, choose: Callable[[Floats, int], Floats] | None = None
    ) -> None:
        assert isinstance(smooth.value, LinearValue)
        self.data, self.smooth, self.choose, self.companion = data, smooth, choose, smooth.value
        self.booster = Booster.on(data, budget())

    def result(self, rounds: int, log: Log) -> Evaluation:
        shape = self._best_shape()
        if self.data.objective.horizon:
            return self._backward_induction(shape, log)
        targets, stop_reason = self._iterate(shape, rounds, log)
        value, q = self._fit(targets, replace(shape, trees=2 * shape.trees, rate=shape.rate / 2))
        return self._concluded(value, q, self.data.td_errors(q), shape, stop_reason)

    def _backward_induction(self, shape: Shape, log: Log) -> Evaluation:
        """With a horizon, iteration h from V = 0 gives the values with h steps left."""
        q, totals, stages, wanted = 0 * self.smooth.q, [0.0], [], self.data.objective.stages
        for steps in range(1, wanted[-1] + 1):
            targets = self._targets(q)
            value, q = self._fit(targets, shape, steps_left=steps)
            log.record(partial(replace, value), self.data, q)
            totals.append(self.data.policy_value(q))
            if steps in wanted:
                stages.append(value)
        result = self._concluded(value, q, targets - q[self.data.state_index, self.data.taken], shape, "solved")
        return replace(result, by_step=np.diff(totals).tolist(), stages=list(stages))

    def _concluded(
        self, value: TreeValue, q: Floats, td_errors: Floats, shape: Shape, stop_reason: StopReason
    ) -> Evaluation:
        smooth, estimate = self.smooth, self.data.policy_value(q)
        allowance = float(np.hypot(smooth.bias_allowance, BIAS_SHARE * (estimate - smooth.estimate)))
        result = replace(smooth, value=value, stop_reason=stop_reason, estimate=estimate, q=q, bias_allowance=allowance)
        held_out, settings = (
            smooth.held_out + self.data.expect(q - smooth.q),
            {"trees": shape.trees, "depth": shape.depth},
        )
        return check_bounds(
            self.data, replace(result, td_errors=td_errors, held_out=held_out, settings=dict(settings), caveats=[])
        )

    def _iterate(self, shape: Shape, rounds: int, log: Log) -> tuple[Floats, StopReason]:
        """The targets to fit last."""
        weight = self.data.weight
        leak = max(1 - float(np.average(self.data.discount, weights=weight)), 1e-9)
        window = int(np.clip(0.25 / leak, SHORTEST_WINDOW, LONGEST_WINDOW))
        q = np.full(self.smooth.q.shape, self.data.constant_value)
        means = [np.zeros(len(weight))]
        for done in range(1, rounds + 1):
            targets = self._targets(q)
            value, q = self._fit(targets, shape)
            log.record(partial(replace, value), self.data, q)
            if self.data.action is None:  # the level is the slowest mode, and on-policy it has a closed form
                q += np.average(self.data.td_errors(q), weights=weight) / leak
            means[-1] += targets / window
            if done % window == 0:
                if len(means) == 3 and _settled(*means):
                    return means[-1], "converged"
                means = [*means[-2:], np.zeros(len(weight))]
        return targets, "iteration_limit"

    def _targets(self, q: Floats) -> Floats:
        return self.data.reward + self.data.discount * self.data.expect(q)[self.data.next_index]

    def _fit(
        self, targets: Floats, shape: Shape, weight: Floats | None = None, steps_left: int = 0
    ) -> tuple[TreeValue, Floats]:
        """The value function and its Q at the data's states, which the policy then follows if it is being learned."""
        data = self.data
        trees = self.booster.fit(targets, shape, data.weight if weight is None else weight)
        value = TreeValue(trees, self.companion, data.n_actions)
        q = np.concatenate(in_parallel(lambda rows: value.q(data.states[rows]), chunks(len(data.states), 16_384)))
        if self.choose:
            self.data = data.following(self.choose(q, steps_left))
        return value, q

    def _best_shape(self) -> Shape:
        """The one that best predicts the smooth fit's targets on a quarter of the groups, from the others."""
        data, targets, held = (
            self.data,
            self.smooth.q[self.data.state_index, self.data.taken] + self.smooth.td_errors,
            self.data.group % 4 == 3,
        )

        def loss(shape: Shape) -> float:
            q = self._fit(targets, shape, data.weight * ~held)[1]
            return float((data.weight * held) @ (q[data.state_index, data.taken] - targets) ** 2)

        return min(SHAPES, key=loss)


def _settled(oldest: Floats, older: Floats, newest: Floats) -> bool:
    before, last = older - oldest, newest - older
    rate = float(last @ before) / (float(before @ before) or 1.0)
    return rate < 1 and bool(rate / (1 - rate) * np.linalg.norm(last) <= TOLERANCE * np.linalg.norm(newest))
