"""What goes wrong where a log stops.

Endings in the last period give transitions, while those who stayed give none, which overstates the rate of endings.
Those endings get no weight.

A column may run off the edge of the log, as tenure does. The data say nothing of the values beyond, and any error
there spreads back to every state. One assumption pins them down: beyond the edge, an episode goes on earning and
ending as it does at the edge. So a step that a clock takes past the edge goes back to the start of the last
stretch that has enough rows, and leaves other clocks where they were. Any other column stops at its edge. Inside the
log's range every column keeps its effect.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.transitions import Transitions
from kbb.threads import chunks

STRAYS = 0.002  # a share of steps that chance may take beyond the edge, or against a clock
HANDFUL = 60  # rows
NO_WEIGHT = 1e-9  # weights must be positive
PROBED_ROWS = 5000
ENOUGH_ENDINGS = 100
LATE, MIDDLE = 0.85, 0.5  # quantiles of a clock, between and beyond which its trend is measured


def without_unmatched(data: Transitions) -> Transitions:
    if data.unmatched is None:
        return data
    weight = data.weight * np.where(data.unmatched, NO_WEIGHT, 1)
    return replace(data, weight=weight / weight.mean())


@dataclass(frozen=True)
class Edge:
    limits: Floats  # (2, d) the least and the greatest value at which each column still matters; infinite for most
    clocks: Ints  # (d,) 1 for a column that only rises, such as a tenure or a count, -1 for one that only falls

    def corrected(self, data: Transitions) -> Transitions:
        data = without_unmatched(data)
        if not np.isfinite(self.limits).any():
            return data
        states, clocks, crossings = data.states.clip(*self.limits), np.flatnonzero(self.clocks), self._crossings(data)
        for past in crossings.values():
            states[data.next_index[past, None], clocks] = states[data.state_index[past, None], clocks]
        for column, past in crossings.items():
            sign, after = self.clocks[column], data.next_index[past]
            clock = sign * states[data.state_index[data.weight > 2 * NO_WEIGHT], column]
            start = np.nanquantile(clock, max(LATE, 1 - enough_rows(data) / len(clock)), method="lower")
            states[after, column] = sign * np.minimum(sign * states[after, column], start)
        return replace(data, states=states)

    def bias(self, data: Transitions, occupancy: Floats) -> float:
        """How much the value would move if rewards and endings changed beyond the edge as they did on the way there."""
        data, shifts = without_unmatched(data), [0.0]
        discount = data.discount * data.objective.survival
        for column, past in self._crossings(data).items():
            clock = self.clocks[column] * data.states[data.state_index, column]
            middle, late = np.nanquantile(clock, [MIDDLE, LATE], method="lower")
            bands = data.weight * (clock >= late), data.weight * (clock >= middle) * (clock < late)
            if all(band.any() for band in bands):
                rewards, leaks = (
                    np.array([np.average(y, weights=band) for band in bands]) for y in (data.reward, 1 - discount)
                )
                change = rewards[0] - rewards[1] * leaks[0] / max(leaks[1], leaks[0] / 2, 1e-9)
                shifts.append(abs(change * occupancy[past].sum()))
        return float(max(shifts))

    def _crossings(self, data: Transitions) -> dict[int, Flags]:
        """For each clock that runs off the log, (n,) the steps that it takes past the edge."""
        crossings = {}
        for column in np.flatnonzero(self.clocks * np.isfinite(self.limits).any(0)):
            reached, (low, high) = data.states[data.next_index, column], self.limits[:, column]
            crossings[int(column)] = ((reached < low) | (reached > high)) & (data.discount > 0)
        return crossings


def enough_rows(data: Transitions) -> float:
    """How many rows it takes to speak for all that lies beyond the edge."""
    endings = np.mean(data.discount == 0)
    return float(ENOUGH_ENDINGS / endings if endings else ENOUGH_ENDINGS / (1 - LATE))


def find_edge(data: Transitions) -> Edge:
    limits, clocks = _unlimited(data), np.zeros(len(data.levels), int)
    going = np.flatnonzero(data.discount > 0)
    probed = going[:: 1 + len(going) // PROBED_ROWS]
    steps = data.states[data.next_index[probed]] - data.states[data.state_index[probed]]
    left = np.zeros(len(data.states), bool)
    left[data.state_index if data.unmatched is None else data.state_index[~data.unmatched]] = True
    reached = data.next_index[going][~left[data.next_index[going]]]
    for side, sign in enumerate((-1, 1)):
        edges = (np.fmax if sign > 0 else np.fmin).reduce(data.states, where=left[:, None], initial=np.nan)
        beyond = sum(np.sum(sign * data.states[reached[rows]] > sign * edges, axis=0) for rows in chunks(len(reached)))
        against, along = (sign * steps < 0).sum(0), (sign * steps > 0).sum(0)
        clock = (against <= STRAYS * len(steps)) & (along > 20 * against) & (data.levels == 0)
        crossed = (beyond > np.where(clock, 0, 5 + STRAYS * len(going))) & (data.levels == 0)
        clocks[clock], limits[side, crossed] = sign, edges[crossed]
    return Edge(limits, clocks)


def core_limits(data: Transitions) -> Floats:
    """(2, d) the values of each column beyond which the log has only a handful of rows; infinite where it has more."""
    limits = _unlimited(data)
    for column in np.flatnonzero(data.levels == 0):
        values = np.sort(data.states[data.state_index, column])
        values = values[~np.isnan(values)]
        for side, (sign, inward) in enumerate(((-1, values), (1, values[::-1]))):
            tail = inward[: 1 + min(HANDFUL, len(values) // 100)]
            if len(outer := tail[sign * tail > sign * tail[-1:]]):
                limits[side, column] = (outer[-1] + tail[-1]) / 2
    return limits


def _unlimited(data: Transitions) -> Floats:
    return np.full((2, len(data.levels)), [[-np.inf], [np.inf]], np.float32)
