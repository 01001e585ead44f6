"""Q of the logged policy, as its V plus each action's advantage: the mean TD error of the steps that took it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.core.results import Decision
from kbb.functions.choosers import greedy
from kbb.functions.finite import StateIndex
from kbb.functions.parts import part
from kbb.functions.trees import Trees


@part("advantage")
@dataclass(frozen=True)
class Advantage:
    """What taking an action once adds to V. Finite states have a table, and others have trees."""

    n_actions: int
    trees: Trees | None = None
    index: StateIndex | None = None
    table: Floats | None = None  # (k + 1, n_actions), with NaN for an action that a state never shows
    least: bool = False  # whether the best action has the smallest Q

    def __call__(self, states: Floats) -> Floats:
        """(k, n_actions). An action that a state never shows does what the logged ones do on average."""
        return np.nan_to_num(self._known(states))

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        """The allowed action with the best Q, and one that the state never shows only if there is no other."""
        gains = -self._known(states) if self.least else self._known(states)
        return greedy(np.nan_to_num(gains, nan=np.finfo(float).min), allowed)

    def _known(self, states: Floats) -> Floats:
        if self.trees:
            fitted = self.trees.q(states, self.n_actions)[:, :, 0]
            # V is an average of Q, so whatever puts every action on one side of it is noise.
            return fitted - np.clip(0, fitted.min(axis=1, keepdims=True), fitted.max(axis=1, keepdims=True))
        assert self.index is not None and self.table is not None
        return self.table[self.index.find(states)]
