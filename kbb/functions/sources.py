"""Where the cells of states come from: a table's rows, or a list of dicts.

Encodings and policies read either through `Source`, so a state means the same in a fit and in a prediction.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Flags, Floats, Ints
from kbb.errors import InputError
from kbb.tables import Table, flatten, label, name_key, number

Labels = list[str | None]


class Source(Protocol):
    """k states, read by column name."""

    def __len__(self) -> int: ...

    def has(self, name: str) -> bool: ...

    def numbers(self, names: Sequence[str]) -> Floats:
        """(k, len(names)) float64, finite but for NaN where a cell is empty."""

    def labels(self, name: str) -> tuple[Labels, Ints]:
        """The distinct labels, with None for an empty cell, and (k,) indices into them."""

    def flags(self, name: str) -> Flags: ...

    def place(self, index: int) -> str:
        """Where the user will find a state, for messages."""


def refuse_any(bad: Flags, source: Source, code: str, problem: str) -> None:
    """Raise for the first state that is marked, where `problem` completes a sentence that begins with its place."""
    if bad.any():
        others = int(bad.sum()) - 1
        also = f" The same goes for {others:,} more." if others else ""
        raise InputError(code, f"{source.place(int(bad.argmax()))} {problem}{also}")


def ranked_labels(text: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """The distinct labels, and each cell's index among them, in an order that does not depend on the rows'.

    Whole numbers come first, by size, then other text, then null.
    """
    coded = pc.dictionary_encode(text, null_encoding="encode")
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    distinct = coded.dictionary
    digits = pc.if_else(pc.ascii_is_decimal(distinct), pc.binary_length(distinct), 2**30)
    order = pa.table({"digits": digits, "text": distinct})
    order = pc.sort_indices(order, [("digits", "ascending"), ("text", "ascending")]).to_numpy()
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return distinct.take(order), rank[coded.indices.to_numpy()]


@dataclass(frozen=True)
class Rows:
    """The states in some rows of a table, followed in pairs by the next states of `next_rows`."""

    table: Table
    rows: Ints
    next_rows: Ints = field(default_factory=lambda: np.zeros(0, np.intp))
    next_names: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table) -> Rows:
        return cls(table, np.arange(table.rows))

    def __len__(self) -> int:
        return len(self.rows) + len(self.next_rows)

    def has(self, name: str) -> bool:
        return self.table.find(name) is not None

    def numbers(self, names: Sequence[str]) -> Floats:
        values = np.empty((len(names), len(self)))
        for name, out in zip(names, values, strict=True):
            np.concatenate([self.table.numbers(column)[rows] for column, rows in self._sides(name)], out=out)
            refuse_any(np.isinf(out), self, "not_finite", f"has an infinite {name!r}. Give a finite number.")
        return values.T

    def labels(self, name: str) -> tuple[Labels, Ints]:
        sides = [self.table.labels(column).take(rows) for column, rows in self._sides(name)]
        distinct, indices = ranked_labels(pa.chunked_array(sides))
        return distinct.to_pylist(), indices

    def flags(self, name: str) -> Flags:
        return np.concatenate([self.table.flags(column)[rows] for column, rows in self._sides(name)])

    def place(self, index: int) -> str:
        if index < len(self.rows):
            return self.table.row_name(int(self.rows[index]))
        return f"the next state of {self.table.row_name(int(self.next_rows[index - len(self.rows)]))}"

    def _sides(self, name: str) -> list[tuple[str, Ints]]:
        column = self.table.find(name)
        if column is None:
            raise InputError("missing_column", f"The table has no column {name!r}, which the model needs. Add it.")
        return [(column, self.rows)] + ([(self.next_names[name], self.next_rows)] if len(self.next_rows) else [])


@dataclass(frozen=True)
class Records:
    """States as dicts. Whole batches go through C loops; only a batch with an unusual cell is read cell by cell."""

    states: Sequence[Mapping[str, Any]]

    def __len__(self) -> int:
        return len(self.states)

    def has(self, name: str) -> bool:
        return any(name_key(name) in state for state in self._forgiving)

    def numbers(self, names: Sequence[str]) -> Floats:
        cells = self._cells(names)
        try:
            values = np.frombuffer(array("d", cells))
            usual = not np.isinf(values).any()
        except (TypeError, OverflowError):
            usual = False
        if not usual:
            values = np.array([self._number(cell, at, names) for at, cell in enumerate(cells)])
        return values.reshape(len(self), len(names))

    def labels(self, name: str) -> tuple[Labels, Ints]:
        cells = self._cells([name])
        try:
            index = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:
            at = next(at for at, cell in enumerate(cells) if cell.__hash__ is None)
            raise self._bad_cell(at, name, cells[at], "a label") from None
        distinct = [None if cell is None or cell != cell else label(cell) or None for cell in index]
        return distinct, np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))

    def flags(self, name: str) -> Flags:
        values = self.numbers([name])[:, 0]
        refuse_any((values != 0) & (values != 1), self, "not_a_flag", f"needs true or false for {name!r}.")
        return values == 1

    def place(self, index: int) -> str:
        return f"states[{index}]"

    def _cells(self, names: Sequence[str]) -> list[Any]:
        """The named cells, state by state."""
        with suppress(KeyError, TypeError, IndexError):
            return _pick(self.states, names)
        keys = [name_key(name) for name in names]
        for index, state in enumerate(self._forgiving):
            if lacking := [name for name, key in zip(names, keys, strict=True) if key not in state]:
                raise InputError(
                    "missing_column", f"states[{index}] has no {lacking[0]!r}. Add it, as null if it is unknown."
                )
        return _pick(self._forgiving, keys)

    @cached_property
    def _forgiving(self) -> list[dict[str, Any]]:
        """The states as a table would have them: lists and objects expanded, and names in any case or spacing."""
        key_of = cache(lambda name: name_key(str(name)))
        for index, state in enumerate(self.states):
            if not isinstance(state, Mapping):
                raise InputError("bad_state", f"states[{index}] must be an object of values by column name.")
        return [{key_of(name): cell for name, cell in flatten(state).items()} for state in self.states]

    def _number(self, cell: Any, at: int, names: Sequence[str]) -> float:
        with suppress(ValueError):
            value = number(cell)
            if math.isfinite(value) or (math.isnan(value) and not (isinstance(cell, str) and cell)):
                return value
        raise self._bad_cell(at // len(names), names[at % len(names)], cell, "a finite number")

    def _bad_cell(self, index: int, name: str, cell: Any, wanted: str) -> InputError:
        return InputError("bad_value", f"states[{index}] has {cell!r:.60} for {name!r}. Give {wanted}, or null.")


def _pick(states: Sequence[Mapping[str, Any]], names: Sequence[str]) -> list[Any]:
    found = map(itemgetter(*names), states)
    return list(found if len(names) == 1 else chain.from_iterable(found))
