"""What the pattern of a transition matrix says, whatever its numbers. Matrices hold no explicit zeros."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from kbb.arrays import Flags, Floats, Ints

# A row that loses less probability than this has lost it to rounding, not to an ending.
LEAK = 1e-12


def entry_rows(matrix: csr_array) -> Ints:
    """(nnz,) the row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def row_sums(matrix: csr_array) -> Floats:
    return matrix @ np.ones(matrix.shape[1])


def steps_to(moves: csr_array, targets: Flags) -> Floats:
    """(n,) the fewest moves from each state to one of `targets`; infinite where there is no way."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    return dijkstra(moves.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True)


def recurrent(chain: csr_array) -> Flags:
    """(n,) the states of the classes that lose no probability. `chain` or its transpose is substochastic."""
    size = chain.shape[0]
    count, component = connected_components(chain, connection="strong")
    rows = entry_rows(chain)
    inside = chain.data * (component[rows] == component[chain.indices])
    closed = np.zeros(count, bool)
    for ends in (rows, chain.indices):
        leaks = np.abs(np.bincount(ends, inside, size) - 1) > LEAK
        closed |= np.bincount(component, leaks, count) == 0
    return closed[component]
