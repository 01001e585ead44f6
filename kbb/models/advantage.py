"""Q of the logged policy, as its V plus each action's advantage: the mean TD error of the steps that took it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.learners.trees import Trees
from kbb.parts import part
from kbb.result import Result
from kbb.solvers.choosers import best_allowed
from kbb.solvers.edges import without_unmatched
from kbb.solvers.finite.values import StateIndex, TableValues
from kbb.transitions import Transitions

MOST_PAIRS = 5_000_000  # of a state and an action; a larger table would dwarf the model that was asked for
FITTED_ROWS = 20_000
FITTED_CELLS = 200_000


@part("advantage")
@dataclass(frozen=True)
class Advantage:
    """What taking an action once adds to V. Finite states have a table, and others have trees."""

    n_actions: int
    trees: Trees | None = None
    index: StateIndex | None = None
    table: Floats | None = None  # (k + 1, n_actions), with NaN for an action that a state never shows

    def __call__(self, states: Floats) -> Floats:
        """(k, n_actions). An action that a state never shows does what the logged ones do on average."""
        return np.nan_to_num(self._known(states))

    def choose(self, states: Floats, allowed: Flags | None) -> Ints:
        """The allowed action with the largest Q, and one that the state never shows only if there is no other."""
        return best_allowed(np.nan_to_num(self._known(states), nan=np.finfo(float).min), allowed)

    def _known(self, states: Floats) -> Floats:
        if self.trees:
            fitted = self.trees.q(states, self.n_actions)[:, :, 0]
            # V is an average of Q, so whatever puts every action on one side of it is noise.
            return fitted - np.clip(0, fitted.min(axis=1, keepdims=True), fitted.max(axis=1, keepdims=True))
        assert self.index is not None and self.table is not None
        return self.table[self.index.find(states)]


def fit_advantage(data: Transitions, result: Result, taken: Ints, n_actions: int) -> Advantage | None:
    """From a fit of the logged policy, and the (n,) codes of the actions that were `taken`."""
    assert result.q is not None
    errors = data.td_errors(result.q)
    if isinstance(result.value, TableValues):
        return _exact(data, errors, taken, n_actions, result.value.index)
    return _boosted(without_unmatched(data), errors, taken, n_actions)


def _exact(data: Transitions, errors: Floats, taken: Ints, n_actions: int, index: StateIndex) -> Advantage | None:
    pairs = (len(index.rows) + 1) * n_actions
    if pairs > MOST_PAIRS:
        return None
    pair = index.find(data.states)[data.here] * n_actions + taken
    mass = np.bincount(pair, data.weight, pairs)
    means = np.bincount(pair, data.weight * errors, pairs) / np.where(mass > 0, mass, np.nan)
    return Advantage(n_actions, index=index, table=means.reshape(-1, n_actions))


def _boosted(data: Transitions, errors: Floats, taken: Ints, n_actions: int) -> Advantage:
    from kbb.learners.boosting import Booster, Shape  # a saved model loads without XGBoost

    count = min(len(data), FITTED_ROWS, FITTED_CELLS // len(data.levels))
    rows = np.sort(np.random.default_rng(0).choice(len(data), count, replace=False))
    booster = Booster.on_pairs(data.states[data.here[rows]], data.levels, taken[rows], n_actions)
    weight = data.weight[rows] / data.weight[rows].mean()
    centred = errors[rows] - np.average(errors[rows], weights=weight)
    shape = Shape(trees=20, depth=4, rate=0.2, leaf_rows=np.sqrt(count))
    return Advantage(n_actions, trees=booster.fit(centred, shape, weight))
