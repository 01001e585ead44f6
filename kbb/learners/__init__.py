"""Fitting the function classes that a basis is built from."""

from functools import partial
from typing import Protocol

import numpy as np

from kbb.arrays import Floats
from kbb.core.transitions import Transitions
from kbb.functions.values import LearnedFunction
from kbb.learners.boosting import Booster, Shape
from kbb.learners.levels import fit_level_means
from kbb.learners.smooth import MOST_LEVELS

SHAPE = Shape(trees=12, depth=6, rate=0.4)


class Learner(Protocol):
    def __call__(self, y: Floats, weight: Floats, /) -> LearnedFunction:
        """A function of state and action, fitted to a target for each transition, (n,)."""


def residual_learners(data: Transitions) -> list[Learner]:
    """Means by level for each large category, and last, small trees."""
    booster = Booster.on(data)
    large = [partial(fit_level_means, data, int(column)) for column in np.flatnonzero(data.levels > MOST_LEVELS)]
    return [*large, lambda y, weight: booster.fit(y, SHAPE, weight)]
