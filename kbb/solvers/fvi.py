"""Fitted value iteration on XGBoost: regress r + discount * V(next state) on the state, again and again.

Trees that are refitted never settle, so iterates are averaged over windows. The run has converged when those means
stop moving in a steady direction, or when what they have still to travel is negligible.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Floats
from kbb.learners.boosting import Booster, Shape
from kbb.learners.trees import Trees
from kbb.report import StopReason
from kbb.result import Log, Result
from kbb.solvers.conclusion import policy_value
from kbb.solvers.values import LinearValue, TreeValue
from kbb.threads import budget, chunks, in_parallel
from kbb.transitions import Transitions

WINDOW = 10
TOLERANCE = 1e-3  # of the values' root mean square
LONGEST_WINDOW = 25


@dataclass(frozen=True)
class Iterate:
    trees: Trees
    q: Floats  # (m, n_actions)
    data: Transitions  # with the policy that `q` evaluates
    stop_reason: StopReason


def iterate(
    data: Transitions, rounds: int, log: Log, companion: LinearValue, greedy: Callable[[Floats], Floats] | None = None
) -> Iterate:
    """With `greedy`, which turns Q into a policy, this is fitted Q-iteration."""
    booster, shape = Booster.on(data, budget()), _shape(len(data))
    leak = max(1 - np.average(data.discount, weights=data.weight), 1e-9)
    window = int(np.clip(0.25 / leak, WINDOW, LONGEST_WINDOW))

    def fit(targets: Floats, shape: Shape) -> tuple[Trees, Floats]:
        trees = booster.fit(targets, shape, data.weight)
        parts = in_parallel(lambda rows: trees.q(data.states[rows], data.n_actions), chunks(len(data.states), 16_384))
        return trees, np.concatenate(parts)[:, :, 0].clip(*companion.bounds)

    q = np.full((len(data.states), data.n_actions), np.average(data.reward, weights=data.weight) / leak)
    means: list[Floats] = []
    total, count, stop_reason = np.zeros(len(data)), 0, "iteration_limit"
    for _ in range(rounds):
        targets = data.reward + data.discount * data.expect(q)[data.after]
        trees, q = fit(targets, shape)
        data = replace(data, target=greedy(q)) if greedy else data
        errors = data.td_errors(q)
        value = TreeValue(trees, companion, data.n_actions)
        log.record(lambda value=value: value, len(data), float(np.sqrt(np.mean(errors**2))), policy_value(data, q))  # type: ignore[misc]
        if data.action is None:  # the level is the slowest mode, and on-policy it has a closed form
            q += np.average(errors, weights=data.weight) / leak
        total, count = total + targets, count + 1
        if count == window:
            means, total, count = [*means[-2:], total / window], 0 * total, 0
            if len(means) == 3 and _settled(*means):
                stop_reason = "converged"
                break
    trees, q = fit(
        means[-1] if stop_reason == "converged" else targets, replace(shape, trees=3 * shape.trees, rate=0.15)
    )
    return Iterate(trees, q, replace(data, target=greedy(q)) if greedy else data, stop_reason)  # type: ignore[arg-type]


def _shape(rows: int) -> Shape:
    return Shape(trees=40, depth=6 if rows > 5000 else 4, rate=0.3, leaf_rows=float(np.clip(rows / 1000, 2, 50)))


def _settled(oldest: Floats, older: Floats, newest: Floats) -> bool:
    before, last = older - oldest, newest - older
    rate = float(last @ before) / (float(before @ before) or 1.0)
    return rate < 1 and rate / (1 - rate) * np.linalg.norm(last) <= TOLERANCE * np.linalg.norm(newest)


def tree_result(final: Iterate, smooth: Result, log: Log) -> Result:
    """Trees give no interval, so it is that of the `smooth` fit of the same question, widened by their disagreement."""
    assert isinstance(smooth.value, LinearValue) and smooth.q is not None and smooth.held_out is not None
    data, estimate = final.data, policy_value(final.data, final.q)
    return replace(
        smooth,
        value=TreeValue(final.trees, smooth.value, data.n_actions),
        stop_reason=final.stop_reason,
        history=log.rows,
        estimate=estimate,
        q=final.q,
        held_out=smooth.held_out + data.expect(final.q - smooth.q),
        slack=float(np.hypot(smooth.slack, (estimate - smooth.estimate) / 2)),
        settings={name: value for name, value in smooth.settings.items() if name == "uncovered"},
    )
