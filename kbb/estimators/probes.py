"""The trace of a matrix on each block of coefficients, from a few products with it: Hutchinson's estimator.

With random signs z, z'Mz has the trace of M as its mean. A block's coefficients are dealt out among a few such probes,
so a block that has no more than that gets its exact trace. This spares the inverse of LSTD's matrix.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Floats, Ints

MOST_PROBES = 8  # for each block


class Probes:
    def __init__(self, blocks: Ints, size: int) -> None:
        """`blocks` holds the block of each of the first coefficients. The rest of `size` are in none."""
        order = np.argsort(blocks, kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(blocks[order], blocks[order])
        keys, probe = np.unique(blocks[order] * MOST_PROBES + ranks % MOST_PROBES, return_inverse=True)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(order))
        self.signs, self._blocks = csr_array((signs, (order, probe)), (size, len(keys))), keys // MOST_PROBES

    def scaled(self, scale: Floats) -> csr_array:
        """(size, c) each probe in a column, with its signs times `scale`, (size,)."""
        return csr_array(self.signs * scale[:, None])

    def traces(self, left: Floats, right: Floats, n_blocks: int) -> Floats:
        """Of L'R by block, from L times the probes and R times the probes, each (size, c)."""
        return np.bincount(self._blocks, np.einsum("ic,ic->c", left, right), n_blocks).astype(float)
