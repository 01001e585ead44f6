"""What goes wrong where a log stops.

Endings in the last period give transitions, while those who stayed give none, which overstates the rate of endings.
Those endings get no weight.

A column may run off the edge of the log, as tenure does. The data say nothing of the values beyond, and any error
there spreads back to every state. The assumption that users would make pins them down: beyond the edge, the column
stops mattering.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.transitions import Transitions
from kbb.threads import chunks

# The share of rows that count as being at the edge, and so speak for all that lies beyond. Every episode that lasts
# gets there along a clock, a column that moves only one way, so that needs more of them.
EDGE, CLOCK_EDGE = 0.01, 0.15
STRAYS = 0.002  # a share of steps that chance may take beyond the edge, or against a clock
HANDFUL = 60  # rows
NO_WEIGHT = 1e-9  # weights must be positive
PROBED_ROWS = 5000


def without_unmatched(data: Transitions) -> Transitions:
    if data.unmatched is None:
        return data
    weight = data.weight * np.where(data.unmatched, NO_WEIGHT, 1)
    return replace(data, weight=weight / weight.mean())


def edge_limits(data: Transitions) -> Floats:
    """(2, d) the least and the greatest value at which each column still matters; infinite for most."""
    limits = _unlimited(data)
    going = np.flatnonzero(data.discount > 0)
    probed = going[:: 1 + len(going) // PROBED_ROWS]
    steps = data.states[data.after[probed]] - data.states[data.here[probed]]
    left = np.zeros(len(data.states), bool)
    left[data.here if data.unmatched is None else data.here[~data.unmatched]] = True
    reached = data.after[going][~left[data.after[going]]]
    for side, sign in enumerate((-1, 1)):
        edges = (np.fmax if sign > 0 else np.fmin).reduce(data.states, where=left[:, None], initial=np.nan)
        beyond = sum(np.sum(sign * data.states[reached[rows]] > sign * edges, axis=0) for rows in chunks(len(reached)))
        clock = ((sign * steps < 0).sum(0) <= STRAYS * len(steps)) & ((sign * steps > 0).sum(0) > len(steps) / 20)
        for column in np.flatnonzero((beyond > np.where(clock, 0, 5 + STRAYS * len(going))) & (data.levels == 0)):
            share = 1 - (CLOCK_EDGE if clock[column] else EDGE)
            limits[side, column] = sign * np.nanquantile(sign * data.states[left, column], share, method="lower")
    return limits


def core_limits(data: Transitions) -> Floats:
    """(2, d) the values of each column beyond which the log has only a handful of rows; infinite where it has more."""
    limits = _unlimited(data)
    for column in np.flatnonzero(data.levels == 0):
        values = np.sort(data.states[data.here, column])
        values = values[~np.isnan(values)]
        for side, (sign, inward) in enumerate(((-1, values), (1, values[::-1]))):
            tail = inward[: 1 + min(HANDFUL, len(values) // 100)]
            if len(outer := tail[sign * tail > sign * tail[-1:]]):
                limits[side, column] = (outer[-1] + tail[-1]) / 2
    return limits


def _unlimited(data: Transitions) -> Floats:
    return np.full((2, len(data.levels)), [[-np.inf], [np.inf]], np.float32)


def corrected(data: Transitions) -> Transitions:
    limits, data = edge_limits(data), without_unmatched(data)
    return replace(data, states=data.states.clip(*limits)) if np.isfinite(limits).any() else data
