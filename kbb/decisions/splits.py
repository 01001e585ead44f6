"""The tests of one column that a readable rule may make."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.functions.encoding import Feature, standardise
from kbb.functions.rules import Condition

BINS = 48
MOST_ROWS, MOST_CELLS = 30_000, 3_000_000
LEADING_ACTIONS = 4  # by whose differences a category's values are put in order


@dataclass(frozen=True)
class Binned:
    """A column at k states. The last bin, of empty numbers or of rare labels, fails every test."""

    column: int
    marks: list[Any]  # a number's thresholds, in its own unit, or the codes of a category's commonest labels
    is_category: bool
    bins: Ints  # (k,)

    @classmethod
    def of(cls, column: int, feature: Feature, cells: Floats, most: int = BINS) -> Binned:
        if feature.labels is not None:
            counts = np.bincount(cells.astype(int), minlength=len(feature.labels))
            common = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
            bins = np.full(len(counts), len(common) + 1)
            bins[common] = np.arange(len(common))
            return cls(column, common.tolist(), True, bins[cells.astype(int)])
        known = np.sort(cells[~np.isnan(cells)])
        if len(grid := np.unique(known)) > most:
            grid = np.unique(known[np.linspace(0, len(known) - 1, most).astype(int)])
        values: list[Any] = [feature.decode(code) for code in grid]
        marks = [_roundest(low, high) for low, high in pairwise(values) if low < high]
        bins = np.searchsorted(standardise(np.array(marks), feature.centre, feature.scale), cells, side="right")
        return cls(column, marks, False, np.where(np.isnan(cells), len(marks) + 1, bins))

    @property
    def size(self) -> int:
        return len(self.marks) + 2

    def tests(self, totals: Floats) -> Flags:
        """(t, size) the bins that pass each test worth trying, given each bin's `totals` by action, (size, a)."""
        if not self.is_category:
            below = np.arange(self.size) <= np.arange(len(self.marks))[:, None]
            return np.vstack([below, ~below & (np.arange(self.size) < self.size - 1)])
        present = np.flatnonzero(totals[: len(self.marks)].any(axis=1))
        tests = [np.eye(self.size, dtype=bool)[present]]
        leading = np.argsort(-np.maximum(totals - totals.mean(axis=1, keepdims=True), 0).sum(axis=0))
        for one, other in permutations(leading[:LEADING_ACTIONS], 2):
            rank = np.full(self.size, self.size)
            rank[present] = np.argsort(np.argsort(totals[present, other] - totals[present, one]))
            tests.append(rank < np.arange(2, len(present))[:, None])
        distinct = np.unique(np.vstack(tests), axis=0)
        return distinct[np.argsort(distinct.sum(axis=1), kind="stable")]


Test = tuple[Binned, Flags]  # a column, and its bins that pass


def sample_of(weights: Floats, width: int) -> tuple[Ints, Floats]:
    """States and their weights: all of them or, where they are too many, some at even steps of the total weight."""
    rows, most = np.flatnonzero(weights), max(2000, min(MOST_ROWS, MOST_CELLS // width))
    if len(rows) <= most:
        return rows, weights[rows]
    draws = (np.arange(most) + np.random.default_rng(0).random(most)) / most * weights.sum()
    rows, counts = np.unique(weights.cumsum().searchsorted(draws).clip(max=len(weights) - 1), return_counts=True)
    return rows, counts / most * weights.sum()


def totals_by(bins: Ints, size: int, amounts: Floats) -> Floats:
    """(size, a) the sums of `amounts`, (k, a), in each bin."""
    return np.column_stack([np.bincount(bins, column, size) for column in amounts.T]).astype(float)


def leading_columns(columns: Sequence[Binned], y: Floats, count: int) -> list[Binned]:
    """Those whose bins explain most of `y`, (k, a), each by itself and beyond chance."""
    if len(columns) <= count:
        return list(columns)
    y = y - y.mean(axis=0)

    def explained(column: Binned) -> float:
        rows = np.bincount(column.bins, minlength=column.size)
        between = (totals_by(column.bins, column.size, y) ** 2).sum(axis=1) @ (1 / rows.clip(min=1))
        return float(between - (np.count_nonzero(rows) - 1) * y.var(axis=0).sum())

    return sorted(columns, key=explained, reverse=True)[:count]


def conjunction(tests: Sequence[Test], features: list[Feature]) -> tuple[list[Condition], dict[str, Any]]:
    """That all tests pass: as conditions on encoded states, and as a rule's `when`."""
    passing: dict[int, Test] = {}
    for binned, passes in tests:
        passing[binned.column] = binned, passes & passing.get(binned.column, (binned, passes))[1]
    conditions, when = [], {}
    for binned, passes in passing.values():
        feature, bins = features[binned.column], np.flatnonzero(passes)
        test: Any
        if binned.is_category:
            codes = sorted(binned.marks[each] for each in bins)
            test, encoded = [feature.decode(code) for code in codes], {"among": codes}
        else:
            ends = {"at_least": bins[0] - 1, "below": bins[-1]}
            test = {side: binned.marks[at] for side, at in ends.items() if 0 <= at < len(binned.marks)}
            codes = standardise(np.array(list(test.values())), feature.centre, feature.scale).tolist()
            encoded = dict(zip(test, codes, strict=True))
        conditions.append(Condition(binned.column, **encoded))  # type: ignore[arg-type]
        when[feature.name] = test
    return conditions, when


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    first = -math.ceil(math.log10(max(abs(low), abs(high)))) - 1
    candidates = (round(value, digits) for digits in range(first, first + 17) for value in ((low + high) / 2, high))
    return next((value + 0.0 for value in candidates if low < value <= high), high)
