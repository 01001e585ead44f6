"""Krylov-Bellman Boosting (Xia and Wainwright 2023, Algorithm 1) and fitted value iteration, as printed.

Both start from V = 0, draw fresh transitions in every round, and make one regression a round by the same learner.
That is each state's average where states are labels, and otherwise boosted trees. As in the authors' runs, the first
regression, of the reward, is accurate, and the later ones are weak: LSTD reuses the rows that fitted the newest basis
function, so it would trust any noise that a strong learner had memorised. A weak fit is also nearly constant, and
the constant is the direction in which the values converge most slowly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kbb.arrays import Floats
from kbb.core.results import Log, Result
from kbb.core.transitions import Transitions
from kbb.functions.lookup import is_label
from kbb.functions.textbook import Averages, Combination
from kbb.functions.trees import Trees
from kbb.learners.boosting import Booster, Shape

REWARD_TREES = Shape(trees=100, depth=6, rate=0.2)
LATER_TREES = Shape(trees=6, depth=2, rate=0.04)

Draw = Callable[[], Transitions]


def krylov_bellman_boosting(draw: Draw, rounds: int, log: Log) -> Result:
    """Each round fits the Bellman residual, adds that fit to the basis, and solves LSTD over the basis."""
    return _boost(draw, rounds, log, _lstd)


def fitted_value_iteration(draw: Draw, rounds: int, log: Log) -> Result:
    """Each round regresses on r + gamma V(x'), starting from V, so that a weak learner keeps what it has learned."""
    return _boost(draw, rounds, log, lambda _, features: np.ones(features.shape[1]))


def _boost(draw: Draw, rounds: int, log: Log, weigh: Callable[[Transitions, Floats], Floats]) -> Result:
    """The loop that the two share. They differ only in how they `weigh` the fits so far."""
    fits: list[Any] = []
    weights: Floats = np.zeros(0)
    value = None
    for _ in range(rounds):
        data = draw()
        features = value.basis(data.states) if value else np.zeros((len(data.states), 0))
        fits.append(_regress(data, data.td_errors(features @ weights[:, None]), first=not fits))
        features = np.hstack([features, fits[-1](data.states)])
        weights = weigh(data, features)
        value = Combination(type(fits[0]).join(fits), weights)
        estimate = _record(log, data, value, features @ weights[:, None])
    assert value is not None
    return Result(value, "iteration_limit", log.rows, estimate)


def _regress(data: Transitions, target: Floats, first: bool) -> Trees | Averages:
    if not is_label(data.levels):
        return Booster.on(data).fit(target, REWARD_TREES if first else LATER_TREES)
    labels, rows = data.states[data.here, 0].astype(np.intp), data.levels[0] + 1
    counts = np.bincount(labels, minlength=rows)
    averages = np.bincount(labels, target, rows) / counts.clip(min=1)
    return Averages(np.where(counts > 0, averages, target.mean())[:, None])


def _lstd(data: Transitions, features: Floats) -> Floats:
    """The weights that leave the TD errors orthogonal to `features`, (m, c); the least such, if some are dependent."""
    here = features[data.here]
    scale = np.linalg.norm(here, axis=0)
    scale[scale == 0] = 1
    system = here.T @ (here - data.discount[:, None] * features[data.after]) / np.outer(scale, scale)
    return np.linalg.lstsq(system, here.T @ data.reward / scale, rcond=1e-12)[0] / scale


def _record(log: Log, data: Transitions, value: Combination, q: Floats) -> float:
    estimate = float(data.start_weight @ q[data.start, 0])
    residual = float(np.sqrt(np.mean(data.td_errors(q) ** 2)))
    log.record(lambda: value, len(data) * (len(log.rows) + 1), residual, estimate)
    return estimate
