"""Value functions and policies that are tables, with a row for each state."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Decision
from kbb.functions.choosers import greedy, wary
from kbb.functions.lookup import RowIndex, is_label
from kbb.functions.parts import part

DISTANCES_AT_ONCE = 1_000_000


@part("finite_index")
@dataclass(frozen=True)
class StateIndex:
    """Finds states among k known ones. Tables have one more row, for the log's average state."""

    rows: Floats  # (k, d)
    levels: Ints  # (d,)

    @cached_property
    def _known(self) -> RowIndex:
        return RowIndex(self.rows)

    def find(self, states: Floats) -> Ints:
        """Each state's row. A new label gets the average state's, and any other new state its nearest neighbour's."""
        found = self._known.find(states)
        new = np.flatnonzero(found < 0)
        if is_label(self.levels):
            found[new] = len(self.rows)
        elif len(new):
            for chunk in np.array_split(new, 1 + len(new) * self.rows.size // DISTANCES_AT_ONCE):
                found[chunk] = self._nearest(states[chunk])
        return found

    def _nearest(self, states: Floats) -> Ints:
        """Another category, or a missing value, is as far away as one standard deviation."""
        gaps = states[:, None].astype(float) - self.rows
        squares = np.where(self.levels > 0, gaps != 0, np.nan_to_num(gaps, nan=1.0) ** 2)
        return squares.sum(axis=2).argmin(axis=1)


@part("finite_values")
@dataclass(frozen=True)
class TableValues:
    """Q by state, with a variance in two parts: each action's own, and what the states that follow add."""

    index: StateIndex
    table: Floats  # (k + 1, n_actions)
    own_variance: Floats  # (k + 1, n_actions) independent between actions
    onward_variance: Floats  # (k + 1,) under the policy that was evaluated

    def q(self, states: Floats) -> Floats:
        return self.table[self.index.find(states)]

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        rows = self.index.find(states)
        return np.sqrt((probabilities**2 * self.own_variance[rows]).sum(axis=1) + self.onward_variance[rows])


@part("finite_chooser")
@dataclass(frozen=True)
class TableChooser:
    """Takes the allowed action that its state ranks highest."""

    index: StateIndex
    preference: Floats  # (k + 1, n_actions)

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        return greedy(self.preference[self.index.find(states)], allowed)


@part("finite_wary_chooser")
@dataclass(frozen=True)
class WaryChooser:
    """Takes the allowed action that gains most, or acts as the log did where none is shown to gain."""

    index: StateIndex
    gain: Floats  # (k + 1, n_actions) over the logged policy, less an allowance for noise
    fallback: Floats  # (k + 1, n_actions) probabilities; a state without any always takes its best action

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        rows = self.index.find(states)
        return wary(self.gain[rows], self.fallback[rows], allowed)
