"""Shrunk means by level."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats
from kbb.core.transitions import Transitions
from kbb.functions.levels import LevelMeans


def fit_level_means(data: Transitions, column: int, y: Floats, weight: Floats) -> LevelMeans:
    """Means of `y`, shrunk towards 0 as in a random-effects model."""
    codes, levels = data.states[data.here, column].astype(int), data.levels[column]
    mass, total = np.bincount(codes, weight, levels + 1), np.bincount(codes, weight * y, levels + 1)
    seen = mass > 0
    variance = np.average(y**2, weights=weight)
    between = (np.sum(total[seen] ** 2 / mass[seen]) - seen.sum() * variance) / mass.sum()
    between = np.clip(between, 1e-3 * variance, 0.99 * variance)
    return LevelMeans(column, total / (mass + (variance - between) / between))
