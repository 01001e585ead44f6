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
        return self.q(x, 1)[:, 0]

    def q(self, states: Floats, n_actions: int) -> Floats:
        """(k, n_actions, c) for trees whose last column, where there are several actions, is the action."""
        out = np.empty((len(states), n_actions, len(self.first)))
        for rows in chunks(len(states), max(16, 65_536 // (len(self.leaves) * n_actions))):
            out[rows] = np.add.reduceat(self.leaves.take(self.reached(states[rows], n_actions)), self.first, axis=2)
        return out

    def reached(self, states: Floats, n_actions: int) -> Ints:
        """(k, n_actions, t) the place in `leaves`, flattened, at which each tree ends."""
        states, alive = np.asarray(states, np.float32), np.full((len(states), 1, len(self.leaves)), ALL_LEAVES)
        by_action: Ints = np.full((n_actions, 1), ALL_LEAVES)
        for column, edges, table in self._tables:
            if column < states.shape[1]:
                alive[:, 0] &= table[edges.searchsorted(states[:, column], "right")]
            else:
                by_action = table[edges.searchsorted(np.arange(n_actions, dtype=np.float32), "right")]
        ends = alive & by_action if n_actions > 1 else alive
        return np.bitwise_count(ends ^ (ends - np.uint64(1))) + (np.arange(len(self.leaves)) * LEAVES - 1)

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


@part("trees.under_action")
@dataclass(frozen=True)
class UnderAction:
    """The trees' mean over the actions, under one action, and 0 under the others."""

    trees: Trees
    action: int

    def q(self, states: Floats, n_actions: int) -> Floats:
        """(k, n_actions, c)."""
        return self.trees.q(states, n_actions).mean(1, keepdims=True) * (np.arange(n_actions) == self.action)[:, None]


def with_action(states: Floats, actions: Ints) -> Floats:
    return np.column_stack([states, actions.astype(np.float32)])
