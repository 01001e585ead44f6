"""The few measures by which the checks tell one reading from another. Each is linear in the rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.data.reading import Reading
from kbb.errors import InputError
from kbb.functions.sources import ranked_labels
from kbb.tables import Table

ENOUGH = 10  # fewer cases than this show no pattern
NEARLY_ALL = 0.98
SAMPLE = 20_000
MOST_BINS = 16
SURE = 4.0  # standard errors


def keys_of(table: Table, name: str) -> Floats:
    """(n,) numbers that are equal where the cells are, and infinite where a cell is empty."""
    keys = None
    with suppress(InputError):
        if table.kind(name) != "text":
            keys = table.times(name) if table.kind(name) == "time" else table.numbers(name)
    if keys is None:
        distinct, codes = ranked_labels(table.labels(name))
        keys = np.where(codes < len(distinct) - distinct.null_count, codes, np.nan)
    return np.where(np.isnan(keys), np.inf, keys)


def levels_of(keys: Floats, most: int) -> Floats | None:
    """The distinct keys, if they are few. A sample spares the sort where they are not."""
    if len(np.unique(thinned(keys))) > most:
        return None
    levels = np.unique(keys)
    return levels if len(levels) <= most else None


def thinned(cells: np.ndarray) -> np.ndarray:
    """A sample along the last axis. It is random, since a stride could fall in step with the episodes."""
    size = cells.shape[-1]
    return cells if size <= SAMPLE else cells[..., np.random.default_rng(0).integers(size, size=SAMPLE)]


def shuffled(moves: Ints) -> Ints:
    return np.stack([moves[0], np.random.default_rng(0).permutation(moves[1])])


def cell(table: Table, name: str, row: int) -> str | None:
    text: str | None = table.labels(name)[int(row)].as_py()
    return text


def ambiguous(detail: str) -> InputError:
    return InputError("ambiguous_role", detail)


@dataclass(frozen=True)
class Motion:
    """How the state moves between rows. A set of moves is (2, m): rows, above the rows that they move to."""

    bins: Ints  # (d, n) each column's cells in a few bins
    size: int

    @classmethod
    def of(cls, reading: Reading, names: list[str] | None = None) -> Motion:
        table, names = reading.table, reading.state if names is None else names
        size = int(np.clip(np.sqrt(table.rows / 20), 3, MOST_BINS))
        bins = np.empty((len(names), table.rows), np.uint8)
        for name, out in zip(names, bins, strict=True):
            keys = keys_of(table, name)
            sample = np.sort(thinned(keys))
            edges = np.unique(sample)
            if len(edges) > size:
                edges = np.unique(sample[np.arange(size) * len(sample) // size])
            out[:] = np.searchsorted(edges[1:], keys, side="right")
        return cls(bins, size)

    def surprise(self, odd: Ints, usual: Ints, sure: float = SURE) -> Floats:
        """(d,) how unlike the `usual` moves the `odd` ones are, and 0 where chance could explain it.

        A table of the usual moves predicts each column's next bin from its bin. The measure is the larger of the
        extra log loss on the odd moves, in nats, and the largest error in a bin's predicted share of them.
        """
        odd, usual, size = thinned(odd), thinned(usual), self.size
        found = np.zeros(len(self.bins))
        if min(odd.shape[1], usual.shape[1]) < ENOUGH:
            return found
        noise = sure * np.sqrt(1 / odd.shape[1] + 1 / usual.shape[1])
        for j, bins in enumerate(self.bins):
            (left, reached), (odd_left, odd_reached) = bins[usual].astype(int), bins[odd].astype(int)
            counts = np.bincount(left * size + reached, minlength=size * size).reshape(size, size) + 1 / size
            totals = counts.sum(axis=1)
            chances = counts / totals[:, None]
            loss = -np.log((counts[left, reached] - 1) / (totals[left] - 1))  # each move is left out of its own count
            expected = np.bincount(left, loss, size) / np.maximum(totals - 1, 1)
            known = totals[odd_left] > 1.5
            if known.sum() < ENOUGH:
                continue
            odd_left, odd_reached = odd_left[known], odd_reached[known]
            extra = -np.log(chances[odd_left, odd_reached]) - expected[odd_left]
            shift = np.abs(np.bincount(odd_reached, minlength=size) / known.sum() - chances[odd_left].mean(axis=0))
            margin = noise / np.sqrt(known.mean())
            found[j] = max(
                extra.mean() * (extra.mean() > margin * max(extra.std(), (loss - expected[left]).std())),
                shift.max() * (shift.max() > margin / 2),
            )
        return found

    def dependence(self, moves: Ints) -> Floats:
        """(d,) how much a row tells of the one that it moves to, and 0 where chance could explain it."""
        return self.surprise(shuffled(thinned(moves)), moves)

    def remembers(self, moves: Ints) -> bool:
        """Whether moves depend on where they began, as no fresh start would. Staying near is the easiest to see."""
        if moves.shape[1] < ENOUGH:
            return False
        left, reached = (self.bins[:, rows].astype(int) for rows in thinned(moves))
        gain = np.abs(np.random.default_rng(0).permutation(reached, axis=1) - left) - np.abs(reached - left)
        nearer = gain.mean(axis=1) > 3 * gain.std(axis=1) / np.sqrt(gain.shape[1])
        return bool(nearer.any() or self.dependence(moves).any())

    def distance(self, moves: Ints) -> float:
        """The mean number of bins that a move crosses."""
        left, reached = (self.bins[:, rows].astype(int) for rows in thinned(moves))
        return float(np.abs(reached - left).mean()) if moves.size else np.nan
