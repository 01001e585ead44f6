"""Fitted value iteration on XGBoost: regress r + discount * V(next state) on the state, again and again.

Trees give no interval and need tuning, so a smooth fit of the same question supplies both: its standard errors, and
realistic targets on which to choose the size of the trees. The iteration itself starts from a constant.

Trees that are refitted never settle, so targets are averaged over windows. The run has converged when those means
stop moving in a steady direction, or when what they have still to travel is negligible.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.results import Log, Result
from kbb.core.transitions import Transitions
from kbb.estimators.conclusion import SLACK, policy_value
from kbb.functions.values import LinearValue, TreeValue
from kbb.learners.boosting import Booster, Shape
from kbb.report import StopReason
from kbb.threads import budget, chunks, in_parallel

SHAPES = [Shape(40, 6, 0.3, 15), Shape(120, 6, 0.35, 2)]  # for noisy targets, and for clean ones
SHORTEST_WINDOW, LONGEST_WINDOW = 10, 25
TOLERANCE = 1e-3  # of the targets' root mean square


class FittedIteration:
    """With `choose`, which turns Q into actions, this is fitted Q-iteration."""

    def __init__(self, data: Transitions, smooth: Result, choose: Callable[[Floats], Ints] | None = None) -> None:
        assert isinstance(smooth.value, LinearValue) and smooth.q is not None and smooth.held_out is not None
        self.data, self.smooth, self.choose = data.following(smooth.choices), smooth, choose
        self.companion, self.smooth_q, self.held_out = smooth.value, smooth.q, smooth.held_out
        self.booster = Booster.on(data, budget())

    def result(self, rounds: int, log: Log) -> Result:
        shape = self._best_shape()
        targets, stop_reason = self._iterate(shape, rounds, log)
        value, q = self._fit(targets, replace(shape, trees=2 * shape.trees, rate=shape.rate / 2))
        estimate = policy_value(self.data, q)
        return replace(
            self.smooth,
            value=value,
            stop_reason=stop_reason,
            history=log.rows,
            estimate=estimate,
            q=q,
            held_out=self.held_out + self.data.expect(q - self.smooth_q),
            slack=float(np.hypot(self.smooth.slack, SLACK * (estimate - self.smooth.estimate))),
            choices=self.choose(q) if self.choose else None,
            trials=[],
            settings={
                "trees": shape.trees,
                "depth": shape.depth,
                "uncovered": self.smooth.settings.get("uncovered", 0),
            },
        )

    def _iterate(self, shape: Shape, rounds: int, log: Log) -> tuple[Floats, StopReason]:
        """The targets to fit last."""
        weight = self.data.weight
        leak = max(1 - float(np.average(self.data.discount, weights=weight)), 1e-9)
        window = int(np.clip(0.25 / leak, SHORTEST_WINDOW, LONGEST_WINDOW))
        q = np.full(self.smooth_q.shape, np.average(self.data.reward, weights=weight) / leak)
        means = [np.zeros(len(weight))]
        for done in range(1, rounds + 1):
            targets = self._targets(q)
            value, q = self._fit(targets, shape)
            errors = self.data.td_errors(q)
            residual = float(np.sqrt(np.average(errors**2, weights=weight)))
            log.record(partial(replace, value), len(weight), residual, policy_value(self.data, q))
            if self.data.action is None:  # the level is the slowest mode, and on-policy it has a closed form
                q += np.average(errors, weights=weight) / leak
            means[-1] += targets / window
            if done % window == 0:
                if len(means) == 3 and _settled(*means):
                    return means[-1], "converged"
                means = [*means[-2:], np.zeros(len(weight))]
        return targets, "iteration_limit"

    def _targets(self, q: Floats) -> Floats:
        return self.data.reward + self.data.discount * self.data.expect(q)[self.data.after]

    def _fit(self, targets: Floats, shape: Shape, weight: Floats | None = None) -> tuple[TreeValue, Floats]:
        """The value function and its Q at the data's states, which the policy then follows if it is being learned."""
        data = self.data
        trees = self.booster.fit(targets, shape, data.weight if weight is None else weight)
        value = TreeValue(trees, self.companion, data.n_actions)
        q = np.concatenate(in_parallel(lambda rows: value.q(data.states[rows]), chunks(len(data.states), 16_384)))
        if self.choose:
            self.data = data.following(self.choose(q))
        return value, q

    def _best_shape(self) -> Shape:
        """The one that best predicts the smooth fit's targets on a quarter of the groups, from the others."""
        data, targets, held = self.data, self._targets(self.smooth_q), self.data.group % 4 == 3

        def loss(shape: Shape) -> float:
            q = self._fit(targets, shape, data.weight * ~held)[1]
            return float((data.weight * held) @ (q[data.here, data.taken] - targets) ** 2)

        return min(SHAPES, key=loss)


def _settled(oldest: Floats, older: Floats, newest: Floats) -> bool:
    before, last = older - oldest, newest - older
    rate = float(last @ before) / (float(before @ before) or 1.0)
    return rate < 1 and bool(rate / (1 - rate) * np.linalg.norm(last) <= TOLERANCE * np.linalg.norm(newest))
