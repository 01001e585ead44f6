"""What stands in for a dead end: a state that the log reaches but never leaves.

Where numbers alone set a dead end apart from other states, as with the oldest tenure, it lies on the log's edge, and
goes on earning and ending as its nearest neighbours do. Any other dead end may be an ending that was not marked. It is
worth the log's average state, which is state k after the k real ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kbb.arrays import Flags, Floats, Ints
from kbb.core.transitions import Transitions
from kbb.estimators.edges import ENOUGH_ENDINGS, HANDFUL, LATE
from kbb.estimators.tabular.states import FiniteStates

MORE_THAN_CUT_OFFS = 10  # arrivals at a dead end
CLOCK_STEPS = 0.95  # a clock moves the same way in this share of the steps
TREND_REACH = 2 / 3  # of the way across the log


@dataclass(frozen=True)
class Edge:
    """Both matrices are (k + 1, k + 1), with a row for each dead end on the edge."""

    neighbours: sparse.csr_array  # the shares of the states that speak for it
    # The states further in less those neighbours, times the steps that a walk takes from the neighbours back to the
    # dead end. Things may go on changing beyond the edge as they did on the way there.
    trend: sparse.csr_array

    @property
    def holds(self) -> Flags:
        """(k + 1,) which states are on it."""
        return np.diff(self.neighbours.indptr) > 0

    def without(self, states: Flags) -> Edge:
        keep = sparse.diags_array(1.0 - states)
        return Edge(sparse.csr_array(keep @ self.neighbours), sparse.csr_array(keep @ self.trend))


def find_edge(data: Transitions, states: FiniteStates, rows: Floats, arrivals: Floats) -> Edge:
    """From the number of `rows` that leave each state and of `arrivals` at it, both (k + 1,)."""
    size, numeric = len(rows), data.levels == 0
    dead_ends, left = np.flatnonzero(rows[:-1] == 0), np.flatnonzero(rows)
    neighbours, trend = sparse.lil_array((size, size)), sparse.lil_array((size, size))
    if len(dead_ends) and numeric.any():
        clocks, endings = _clocks(data) * numeric, np.mean(data.discount == 0)
        enough = max(HANDFUL, ENOUGH_ENDINGS / endings if endings else 0)
        lifetime = 1 / max(1 - float(data.discount.mean()) * data.objective.survival, 1e-9)
        suspicious = min(MORE_THAN_CUT_OFFS, np.count_nonzero((data.discount > 0) & ~data.continues) / 2)
        for state in dead_ends:
            line, gaps = _line(states.rows[state], states.rows[left], numeric)
            on_clock = (gaps[:1] * clocks > 0).any()
            if len(line) and (on_clock or arrivals[state] <= suspicious):
                line, distance = left[line], np.linalg.norm(gaps, axis=1)
                weights = _weights(rows[line], distance / distance[0], enough, lifetime * on_clock)
                neighbours[state, line], trend[state, line] = weights
    return Edge(sparse.csr_array(neighbours), sparse.csr_array(trend))


def _weights(rows: Floats, steps: Floats, enough: float, lifetime: float) -> tuple[Floats, Floats]:
    """A dead end's rows of `Edge`, from those of the states that lie so many `steps` from it, nearest first.

    The trend is carried on for the `lifetime` to come, and at most as far again as the log reaches.
    """
    last = int(np.searchsorted(rows.cumsum(), min(enough, (1 - LATE) * rows.sum())))
    reaches = steps[last], max(TREND_REACH * steps[-1], steps[min(last + 1, len(rows) - 1)])
    near, further = (rows * (steps <= reach) / (rows @ (steps <= reach)) for reach in reaches)
    carried = max(1, min(lifetime, steps[-1]) / ((further - near) @ steps or 1))
    return near, (further - near) * carried * (near @ steps)


def _line(state: Floats, others: Floats, numeric: Flags) -> tuple[Ints, Floats]:
    """The `others` that differ from `state` only in numbers in which the nearest one does, and by how much.

    They come nearest first. So the oldest customers of one plan do not borrow from another plan.
    """
    gaps = np.where(np.isnan(state) & np.isnan(others), 0, state - others)
    alike = np.flatnonzero(~np.isnan(gaps).any(axis=1) & ~gaps[:, ~numeric].any(axis=1))
    alike = alike[np.argsort(np.linalg.norm(gaps[alike], axis=1), kind="stable")]
    line = alike[~((gaps[alike] != 0) & (gaps[alike[:1]] == 0)).any(axis=1)]
    return line, gaps[line]


def _clocks(data: Transitions) -> Floats:
    """(d,) 1 for a column that counts up, -1 for one that counts down, and otherwise 0."""
    going = np.flatnonzero(data.discount > 0)
    probed = going[:: 1 + len(going) // 5000]
    drift = np.sign(data.states[data.next_index[probed]] - data.states[data.state_index[probed]])
    return np.trunc(np.nansum(drift, axis=0) / max(len(probed), 1) / CLOCK_STEPS)
