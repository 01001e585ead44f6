"""Many states, a block at a time, so that the arrays over states and actions stay small."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.functions.sources import Labels, Source

BLOCK_CELLS = 2**20  # states times actions


def blocks(source: Source, n_actions: int) -> Iterator[Source]:
    size, columns = max(1, BLOCK_CELLS // n_actions), _Columns(source)
    return (_Block(columns, first, min(first + size, len(source))) for first in range(0, len(source), size))


class _Columns:
    """Each column is read once for all blocks."""

    def __init__(self, source: Source) -> None:
        self.has, self.place = cache(source.has), source.place
        self.numbers, self.labels, self.flags = cache(source.numbers), cache(source.labels), cache(source.flags)


class _Block:
    def __init__(self, columns: _Columns, first: int, end: int) -> None:
        self._columns, self._rows = columns, slice(first, end)

    def __len__(self) -> int:
        return self._rows.stop - self._rows.start

    def has(self, name: str) -> bool:
        return self._columns.has(name)

    def numbers(self, names: Sequence[str]) -> Floats:
        return self._columns.numbers(tuple(names))[self._rows].copy()

    def labels(self, name: str) -> tuple[Labels, Ints]:
        distinct, indices = self._columns.labels(name)
        present, indices = np.unique(indices[self._rows], return_inverse=True)
        return [distinct[index] for index in present], indices

    def flags(self, name: str) -> Flags:
        return self._columns.flags(name)[self._rows].copy()

    def place(self, index: int) -> str:
        return self._columns.place(self._rows.start + index)
