"""Krylov-Bellman Boosting (Xia and Wainwright 2023, Algorithm 1) and fitted value iteration, as printed.

Both start from V = 0, draw fresh transitions in every round, and make one regression a round by the same learner.
That is each state's average where states are labels, and otherwise boosted trees. As in the authors' runs, the first
regression, of the reward, is accurate, and the later ones are weak: LSTD reuses the rows that fitted the newest basis
function, so it would trust any noise that a strong learner had memorised. A weak fit is also nearly constant, and
the constant is the direction in which the values converge most slowly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kbb.arrays import Floats
from kbb.core.results import Log
from kbb.core.transitions import Transitions
from kbb.functions.lookup import is_label
from kbb.functions.textbook import Averages, Combination
from kbb.functions.trees import Trees
from kbb.learners.boosting import Booster, Shape

REWARD_TREES = Shape(trees=100, depth=6, rate=0.2)
LATER_TREES = Shape(trees=6, depth=2, rate=0.04)

Draw = Callable[[], Transitions]
Weigh = Callable[[Transitions, Floats], Floats]


def algorithm_1(draw: Draw, rounds: int, log: Log, weigh: Weigh) -> Combination:
    """Each round fits φ to the Bellman residual (equation 11), adds it to the basis, and sets V = Σ θ_j φ_j.

    With `lstd` to `weigh` the basis this is KBB. With `unit_weights` it is fitted value iteration.
    """
    basis: list[Any] = []
    theta: Floats = np.zeros(0)
    value = None
    for done in range(1, rounds + 1):
        data = draw()
        features = value.basis(data.states) if value else np.zeros((len(data.states), 0))
        basis.append(_regress(data, data.td_errors(features @ theta[:, None]), first=not basis))
        features = np.hstack([features, basis[-1](data.states)])
        theta = weigh(data, features)
        value = Combination(type(basis[0]).join(basis), theta)
        log.record(partial(replace, value), data, features @ theta[:, None], draws=done)
    assert value is not None
    return value


def unit_weights(data: Transitions, features: Floats) -> Floats:
    return np.ones(features.shape[1])


def _regress(data: Transitions, target: Floats, first: bool) -> Trees | Averages:
    if not is_label(data.levels):
        return Booster.on(data).fit(target, REWARD_TREES if first else LATER_TREES)
    labels, rows = data.states[data.state_index, 0].astype(np.intp), data.levels[0] + 1
    counts = np.bincount(labels, minlength=rows)
    averages = np.bincount(labels, target, rows) / counts.clip(min=1)
    return Averages(np.where(counts > 0, averages, target.mean())[:, None])


def lstd(data: Transitions, features: Floats) -> Floats:
    """The weights that leave the TD errors orthogonal to `features`, (m, c); the least such, if some are dependent."""
    here = features[data.state_index]
    scale = np.linalg.norm(here, axis=0)
    scale[scale == 0] = 1
    moments = here.T @ (here - data.discount[:, None] * features[data.next_index]) / np.outer(scale, scale)
    return np.linalg.lstsq(moments, here.T @ data.reward / scale, rcond=1e-12)[0] / scale
