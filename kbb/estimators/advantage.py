"""Each action's advantage under the logged policy: the mean TD error of the steps that took it."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions
from kbb.estimators.edges import without_unmatched
from kbb.functions.advantage import Advantage
from kbb.functions.finite import StateIndex, TableValues
from kbb.learners.boosting import Booster, Shape

MOST_PAIRS = 5_000_000  # of a state and an action; a larger table would dwarf the model that was asked for
FITTED_ROWS = 20_000
FITTED_CELLS = 200_000


def fit_advantage(data: Transitions, result: Evaluation, taken: Ints, n_actions: int) -> Advantage | None:
    """From a fit of the logged policy, and the (n,) codes of the actions that were `taken`."""
    data, errors = without_unmatched(data), result.td_errors
    if isinstance(result.value, TableValues):
        return _exact(data, errors, taken, n_actions, result.value.index)
    return _boosted(data, errors, taken, n_actions)


def _exact(data: Transitions, errors: Floats, taken: Ints, n_actions: int, index: StateIndex) -> Advantage | None:
    pairs = (len(index.rows) + 1) * n_actions
    if pairs > MOST_PAIRS:
        return None
    pair = index.find(data.states)[data.state_index] * n_actions + taken
    mass = np.bincount(pair, data.weight, pairs)
    means = np.bincount(pair, data.weight * errors, pairs) / np.where(mass > 0, mass, np.nan)
    return Advantage(n_actions, index=index, table=means.reshape(-1, n_actions))


def _boosted(data: Transitions, errors: Floats, taken: Ints, n_actions: int) -> Advantage:
    count = min(len(data), FITTED_ROWS, FITTED_CELLS // len(data.levels))
    rows = np.sort(np.random.default_rng(0).choice(len(data), count, replace=False))
    booster = Booster.on_pairs(data.states[data.state_index[rows]], data.levels, taken[rows], n_actions)
    weight = data.weight[rows] / data.weight[rows].mean()
    centred = errors[rows] - np.average(errors[rows], weights=weight)
    shape = Shape(trees=20, depth=4, rate=0.2, leaf_rows=np.sqrt(count))
    return Advantage(n_actions, trees=booster.fit(centred, shape, weight))
