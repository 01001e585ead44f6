"""Functions of the levels of one column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats
from kbb.functions.parts import part


@part("level_means")
@dataclass(frozen=True)
class LevelMeans:
    column: int
    means: Floats  # (levels + 1,) the last is for an unknown level

    def q(self, states: Floats, n_actions: int) -> Floats:
        """(k, n_actions, 1)."""
        codes = np.nan_to_num(states[:, self.column], nan=-1).astype(int)
        return self.means[codes, None, None].repeat(n_actions, axis=1)


@part("repeats")
@dataclass(frozen=True)
class Repeats:
    """1 for the action that was also the last one, going by a column that records it."""

    column: int
    codes: Floats  # (n_actions,) what each action writes there

    def q(self, states: Floats, n_actions: int) -> Floats:
        """(k, n_actions, 1)."""
        return (states[:, self.column, None] == self.codes)[:, :, None].astype(float)
