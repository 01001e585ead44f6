"""Two biases that arise where a log stops.

Endings in the last period give transitions, while those who stayed give none, which overstates the rate of endings.
Those endings get no weight.

A clock, such as tenure, only moves one way and runs off the edge of the log. The data say nothing of the values
beyond, and any error there spreads back to every state. The assumption that users would make pins them down: beyond
the edge, the column stops mattering.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.transitions import Transitions

EDGE = 0.1  # the share of rows that count as being at the edge, and so speak for all that lies beyond
STRAYS = 0.002  # the share of steps that may go the other way
NO_WEIGHT = 1e-9  # weights must be positive
PROBED_ROWS = 5000


def without_unmatched(data: Transitions) -> Transitions:
    if data.unmatched is None:
        return data
    weight = data.weight * np.where(data.unmatched, NO_WEIGHT, 1)
    return replace(data, weight=weight / weight.mean())


def clock_limits(data: Transitions) -> Floats:
    """(2, d) the least and the greatest value at which each column still matters; infinite for most."""
    limits = np.full((2, len(data.levels)), [[-np.inf], [np.inf]], np.float32)
    going = np.flatnonzero(data.discount > 0)
    probed = going[:: 1 + len(going) // PROBED_ROWS]
    steps = data.states[data.after[probed]] - data.states[data.here[probed]]
    for side, sign in enumerate((-1, 1)):
        one_way = ((sign * steps < 0).sum(0) <= STRAYS * len(steps)) & ((sign * steps > 0).sum(0) > len(steps) / 20)
        for column in np.flatnonzero(one_way & (data.levels == 0)):
            left = sign * data.states[data.here if data.unmatched is None else data.here[~data.unmatched], column]
            if np.nanmax(sign * data.states[data.after[going], column]) > np.nanmax(left):
                limits[side, column] = sign * np.nanquantile(left, 1 - EDGE, method="lower")
    return limits


def within(data: Transitions, limits: Floats) -> Transitions:
    return replace(data, states=data.states.clip(*limits)) if np.isfinite(limits).any() else data
