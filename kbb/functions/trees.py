"""Boosted trees as flat arrays, which predict without XGBoost.

Prediction follows QuickScorer. A tree's leaves are the bits of one integer, from left to right. Each split that sends
a row right clears the leaves on its left, and the row ends in the lowest bit that remains. The splits on one column
are merged into a table, so all trees are evaluated with one look-up a column.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.functions.parts import part
from kbb.threads import chunks

MAX_DEPTH = 6
LEAVES = 2**MAX_DEPTH
ALL_LEAVES = np.uint64(2**LEAVES - 1)
MOST_TABLE_CELLS = 50_000_000


@part("trees")
@dataclass(frozen=True)
class Trees:
    """t trees with s splits in all. Consecutive trees add up to each of c outputs."""

    leaves: Floats  # (t, LEAVES)
    first: Ints  # (c,) each output's first tree
    categorical: Flags  # (d,) a row goes right where it equals the threshold; otherwise where it reaches it
    tree: Ints  # (s,)
    column: Ints  # (s,)
    threshold: Floats  # (s,) float32
    missing_right: Flags  # (s,)
    left: Ints  # (s,) uint64, the bits of the leaves on the left

    def __call__(self, x: Floats) -> Floats:
        """(k, c) from (k, d)."""
        x = np.asarray(x, np.float32)
        out = np.empty((len(x), len(self.first)))
        offsets = np.arange(len(self.leaves)) * LEAVES
        for rows in chunks(len(x), max(64, 65_536 // len(offsets))):
            alive = np.full((len(x[rows]), len(offsets)), ALL_LEAVES)
            for column, edges, table in self._tables:
                alive &= table[edges.searchsorted(x[rows, column], "right")]
            leaf = np.bitwise_count(alive ^ (alive - np.uint64(1))) - np.uint8(1)
            out[rows] = np.add.reduceat(self.leaves.take(offsets + leaf), self.first, axis=1)
        return out

    def q(self, states: Floats, n_actions: int) -> Floats:
        """(k, n_actions, c) for trees whose last column, where there are several actions, is the action."""
        if n_actions == 1:
            return self(states)[:, None]
        actions = np.tile(np.arange(n_actions), len(states))
        return self(with_action(states.repeat(n_actions, axis=0), actions)).reshape(len(states), n_actions, -1)

    @classmethod
    def join(cls, parts: list[Trees]) -> Trees:
        """All the outputs of trees on the same columns."""
        offsets = np.cumsum([0] + [len(each.leaves) for each in parts])
        shifted = {
            name: np.concatenate([getattr(each, name) + offsets[i] for i, each in enumerate(parts)])
            for name in ("first", "tree")
        }
        stacked = {
            name: np.concatenate([getattr(each, name) for each in parts])
            for name in ("leaves", "column", "threshold", "missing_right", "left")
        }
        return cls(categorical=parts[0].categorical, **shifted, **stacked)

    @cached_property
    def _tables(self) -> list[tuple[int, Floats, Ints]]:
        if len(self.leaves) * min(len(self.tree), 512 * len(self.categorical)) > MOST_TABLE_CELLS:
            raise ValueError("the trees are too large")
        return [(column, *self._table(column)) for column in np.unique(self.column)]

    def _table(self, column: int) -> tuple[Floats, Ints]:
        """Sorted edges that end in NaN, and the leaves that stay alive below, between and beyond them."""
        splits = self.column == column
        tree, threshold, kept = self.tree[splits], self.threshold[splits], ~self.left[splits]
        edges = np.unique(np.append(threshold, threshold + 1) if self.categorical[column] else threshold)
        table = np.full((len(edges) + 2, len(self.leaves)), ALL_LEAVES)
        np.bitwise_and.at(table, (edges.searchsorted(threshold, "right"), tree), kept)
        if not self.categorical[column]:
            np.bitwise_and.accumulate(table[:-1], out=table[:-1])
        missing = self.missing_right[splits]
        np.bitwise_and.at(table[-1], tree[missing], kept[missing])
        return np.append(edges, np.float32("nan")), table


def with_action(states: Floats, actions: Ints) -> Floats:
    return np.column_stack([states, actions.astype(np.float32)])
