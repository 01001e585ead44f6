"""Finding encoded states among a known set of them."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.solvers.finite.states import fingerprints


class RowIndex:
    """The position of rows in an (s, d) matrix of distinct rows."""

    def __init__(self, rows: Floats) -> None:
        keys = fingerprints(rows)
        self._order = np.argsort(keys)
        self._sorted = keys[self._order]

    def find(self, states: Floats) -> Ints:
        """(k,) positions, with -1 for a row that is not there."""
        keys = fingerprints(states)
        at = np.minimum(np.searchsorted(self._sorted, keys), len(self._sorted) - 1)
        return np.where(self._sorted[at] == keys, self._order[at], -1)
