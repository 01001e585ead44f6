"""One value for each level of a category that has too many levels for a column each."""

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
