"""The directions of the state in which value varies."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.functions.smooth import QUADRATIC, Smooth
from kbb.functions.trees import LEAVES
from kbb.learners.boosting import Booster, Shape

POWER = 0.35  # 0.5 would make the function equally steep in every direction, and trust a rough fit too far
STEP = 0.15  # standard deviations, so that slopes are those of the trend rather than of the wiggles
WEAKEST = 0.03  # of the strongest direction
MOST_DIRECTIONS = 16
PROBES = 4000  # evaluations for all the slopes together
SCREEN = Shape(trees=30, depth=4, leaf_rows=10)


def learn_metric(smooth: Smooth, coefficients: Floats, u: Floats) -> Floats:
    """(inputs, e) a power of the mean outer product of the gradients of `smooth @ coefficients` at the inputs `u`."""
    width = u.shape[1]
    points = u[: int(np.clip(PROBES // width, 50, 400))].astype(float)
    steps = STEP * np.eye(width)
    rises = [(smooth.of_inputs(points + step) - smooth.of_inputs(points - step)) @ coefficients for step in steps]
    slopes = np.stack(rises, axis=-1).reshape(-1, width)
    steepness = np.linalg.norm(slopes, axis=1, keepdims=True)
    if not (cap := np.quantile(steepness, 0.9)):
        return smooth.metric
    slopes /= np.maximum(steepness, cap)
    _, sizes, directions = np.linalg.svd(slopes, full_matrices=False)
    stretch = (sizes / sizes[0]) ** (2 * POWER)
    kept = np.clip(np.count_nonzero(stretch > WEAKEST), QUADRATIC, MOST_DIRECTIONS)
    return unit_spread((directions.T * np.maximum(stretch, WEAKEST))[:, :kept], u)


def unit_spread(metric: Floats, u: Floats) -> Floats:
    return metric / (np.sqrt((u @ metric).var(0).sum()) or 1.0)


def rank_columns(states: Floats, levels: Ints, returns: Floats) -> Ints:
    """Columns by how much small trees use them to predict `returns`: the squared steps across their splits."""
    trees = Booster(states, levels > 0).fit(returns, SCREEN)
    slots = np.bitwise_count(trees.left).astype(int)
    reach = trees.leaves.var(axis=1)[trees.tree] * slots / LEAVES
    return np.argsort(-np.bincount(trees.column, reach, len(levels)), kind="stable")
