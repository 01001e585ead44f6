"""Finding encoded states among a known set of them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kbb.arrays import Floats, Ints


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


def is_label(levels: Ints) -> bool:
    """Whether the state is a single categorical column."""
    return len(levels) == 1 and bool(levels[0] > 0)


def fingerprints(states: Floats) -> NDArray[np.uint64]:
    """(k,) 64-bit hashes of encoded states, which sort far faster than the rows would. All NaNs hash alike."""
    hashes = np.zeros(len(states), np.uint64)
    for column in np.asarray(states, np.float32).T:
        bits = np.where(np.isnan(column), np.float32(np.inf), column + np.float32(0)).view(np.uint32)  # -0 + 0 is 0
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes
