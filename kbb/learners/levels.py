"""One value for each level of a category that has too many levels for a column each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.parts import part


@part("level_means")
@dataclass(frozen=True)
class LevelMeans:
    column: int
    means: Floats  # (levels + 1,) the last is for an unknown level

    def q(self, states: Floats, n_actions: int) -> Floats:
        """(k, n_actions, 1)."""
        codes = np.nan_to_num(states[:, self.column], nan=-1).astype(int)
        return self.means[codes, None, None].repeat(n_actions, axis=1)


def fit_level_means(column: int, codes: Ints, levels: int, y: Floats, weight: Floats) -> LevelMeans:
    """Means of `y`, shrunk towards 0 as in a random-effects model."""
    mass, total = np.bincount(codes, weight, levels + 1), np.bincount(codes, weight * y, levels + 1)
    seen = mass > 0
    variance = np.average(y**2, weights=weight)
    between = (np.sum(total[seen] ** 2 / mass[seen]) - seen.sum() * variance) / mass.sum()
    between = np.clip(between, 1e-3 * variance, 0.99 * variance)
    return LevelMeans(column, total / (mass + (variance - between) / between))
