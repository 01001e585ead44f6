"""A control variate for independent pairs that were drawn in a steady state.

Along a path, next states are the states, so the luck in one cancels the other's. Independent pairs lose that: next
states that happen to be better than their states read as a drift, which the discount's horizon multiplies. Where the
two samples differ by no more than chance, weights that make them agree remove that luck.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from kbb.arrays import Floats, Ints
from kbb.core.transitions import Transitions

FEWEST_ROWS = 1000
LEVEL = 0.01  # a drift this unlikely by chance is taken as real
COLUMNS = 8  # of the state, which help to show a real drift


def balancing_weights(data: Transitions, values: Floats) -> Floats:
    """(n,) near 1, under which `values`, (m,), their bends and some columns have one mean before and after a step.

    All ones for a log along paths, where episodes end, and where there is a real drift.
    """
    ones = np.ones(len(data))
    if len(data) < FEWEST_ROWS or data.continues.any() or not data.discount.min() == data.discount.max() > 0:
        return ones
    knots = np.quantile(values[:: 1 + len(values) // 10_000], [0.25, 0.5, 0.75, 0.95])

    def marks(states: Ints) -> Floats:
        value, columns = values[states, None], np.nan_to_num(data.states[states, :COLUMNS])
        return np.hstack([value, np.minimum(value, knots), columns], dtype=np.float32)

    change = marks(data.next_index)
    change -= marks(data.state_index)
    change *= data.weight[:, None]
    change /= np.maximum(np.abs(change).max(0), 1e-30)
    drift = change.mean(0, dtype=float)
    tilt, _, rank, _ = np.linalg.lstsq((change.T @ change).astype(float) / len(data), drift, rcond=1e-6)
    if not rank or chdtrc(rank, len(data) * drift @ tilt) < LEVEL:
        return ones
    return np.clip(1 - change @ tilt.astype(np.float32), 0.2, 1.8)
