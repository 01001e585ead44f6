"""The one table form that every format is read into."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Flags, Floats
from kbb.errors import InputError
from kbb.tables import cells, dates
from kbb.tables.info import LINE, ROW, ColumnInfo, Kind, TableInfo
from kbb.tables.storage import Stored


class Table:
    """Named columns, each read and interpreted only when it is asked for.

    Cells that came as text are kept as text, so one column can serve as numbers in one job and as
    labels in another.
    """

    def __init__(self, data: pa.Table | Stored, info: TableInfo, first_row: int = 0) -> None:
        self.info = info
        self.rows: int = data.num_rows if isinstance(data, pa.Table) else info.rows
        self._data = data
        self._first_row = first_row

    @classmethod
    def open(cls, file: Path | pa.NativeFile | list[Path | pa.NativeFile], info: TableInfo) -> "Table":
        """The table that `ingest` or `store` wrote to `file`, or to several whose `info` is from `appended`."""
        return cls(Stored(file if isinstance(file, list) else [file]), info)

    @property
    def schema(self) -> pa.Schema:
        """The types in which its cells are kept."""
        return self._data.schema

    @property
    def names(self) -> list[str]:
        return self.info.names

    def find(self, name: str) -> str | None:
        return self.info.find(name)

    def kind(self, name: str) -> Kind:
        return self.info.column(name).type

    def column(self, name: str) -> pa.ChunkedArray:
        """The cells as they were given."""
        return self._read(self.info.column(name).name)

    def numbers(self, name: str) -> Floats:
        """float64, with NaN where a cell is empty. Flags are 1 and 0, and an infinite value stays infinite."""
        about, stored = self._usable(name)
        remedy = "is not a number. Correct or empty the cell, or use the column as categorical"
        if pa.types.is_temporal(stored.type):
            self._refuse(about, stored, stored.is_valid().to_numpy(), remedy)
            return np.full(self.rows, np.nan)
        if not pa.types.is_string(stored.type):
            return np.require(stored.cast(pa.float64(), safe=False).to_numpy(), requirements="W")
        mark = about.decimal or "."
        if about.missing > stored.null_count:
            stored = cells.blank_out(stored, cells.is_among(stored, cells.NO_VALUE))
        if (plain := cells.plain_numbers(stored, mark)) is not None:
            return np.require(plain.to_numpy(), requirements="W")
        convert = cells.to_flags if about.type == "flag" else cells.to_numbers
        return self._parse(about, stored, lambda texts: convert(texts, mark), remedy)

    def flags(self, name: str) -> Flags:
        """True for true, yes or 1, and False for their opposites or an empty cell."""
        about, stored = self._usable(name)
        remedy = "is not a flag. Write true or false, yes or no, or 1 or 0"
        if pa.types.is_string(stored.type):
            values = self._parse(about, stored, lambda texts: cells.to_flags(texts, about.decimal or "."), remedy)
        else:
            values = self.numbers(name)
        self._refuse(about, stored, (values != 0) & (values != 1) & ~np.isnan(values), remedy)
        return values == 1

    def times(self, name: str) -> Floats:
        """float64 that sorts as the times do, NaN where empty: seconds since 1970 for dates, else the numbers."""
        about, stored = self._usable(name)
        if pa.types.is_temporal(stored.type):
            return dates.seconds(stored)
        if about.type == "time":
            remedy = "is not a date or time like the others. Write it as 2024-01-31 or 2024-01-31 12:00:00"
            order = about.date_order or "day_first"
            return self._parse(about, stored, lambda texts: dates.to_times(texts, order), remedy)
        if pa.types.is_string(stored.type):
            remedy = "is not a number, a date or a time. Number the steps, or write dates as 2024-01-31"
            values = self._parse(about, stored, lambda texts: cells.to_numbers(texts, about.decimal or "."), remedy)
        else:
            values = self.numbers(name)
        # Counts of nanoseconds are too long for a float, but their distances from the first are not.
        if (np.abs(values) > 2**53).any() and (ticks := cells.cast_or_none(stored, pa.int64())) is not None:
            return pc.subtract(ticks, pc.min(ticks)).cast(pa.float64(), safe=False).to_numpy()
        return values if (as_dates := dates.from_digits(values)) is None else as_dates

    def holds_dates(self, name: str) -> bool:
        """Whether `times` gives seconds: for dates and times, and for numbers such as 20240131 or 202401."""
        return self.kind(name) == "time" or (
            self.kind(name) == "number" and dates.from_digits(self.numbers(name)) is not None
        )

    def labels(self, name: str) -> pa.Array:
        """Each cell's `label`, and null where it is empty."""
        about = self.info.column(name)
        stored = self._usable(name)[1] if about.group else self._read(about.name)
        if pa.types.is_string(stored.type):
            return cells.by_distinct(stored, lambda texts: _text_labels(texts, about))
        if pa.types.is_integer(stored.type) or pa.types.is_boolean(stored.type):
            return stored.cast(pa.string()).combine_chunks()
        return cells.by_distinct(stored, _typed_labels)

    def row_name(self, index: int) -> str:
        """A row as its owner would look for it: counted from 1, with its place in a part, a text file or a sheet."""
        parsing = self.info.parsing
        row = self._first_row + index if ROW not in self.schema.names else self._read(ROW)[index].as_py()
        line = self._lines[index].as_py() if LINE in self.schema.names and parsing.header_row is not None else None
        place = line and f"{'line' if parsing.sheet is None else 'sheet row'} {line}"
        if parsing.parts:
            ends = np.cumsum([part.rows for part in parsing.parts])
            part = parsing.parts[at := int(np.searchsorted(ends, row, side="right"))]
            place = f"{place or f'row {row + 1 - ends[at] + part.rows}'} of {part.name!r}"
        return f"row {row + 1} ({place})" if place else f"row {row + 1}"

    def slices(self, rows: int) -> Iterator["Table"]:
        """Consecutive parts of at most `rows` rows. They keep the whole table's `info` and row names."""
        data, first = self._data, self._first_row
        for batch in map(pa.table, data.to_reader(rows)) if isinstance(data, pa.Table) else data.batches(rows):
            yield Table(batch, self.info, first)
            first += batch.num_rows

    def numbered(self) -> pa.Table:
        """All its cells, with what a `Table` of any of these rows needs to name them."""
        cells = {name: self._read(name) for name in self.schema.names}
        return pa.table({ROW: np.arange(self._first_row, self._first_row + self.rows)} | cells)

    @cached_property
    def _lines(self) -> pa.ChunkedArray:
        return self._read(LINE)

    def _read(self, name: str) -> pa.ChunkedArray:
        return self._data.column(name)

    def _usable(self, name: str) -> tuple[ColumnInfo, pa.ChunkedArray]:
        about = self.info.column(name)
        if about.problem:
            raise InputError("ambiguous_column", about.problem)
        return about, self._read(about.name)

    def _parse(self, about: ColumnInfo, stored: Any, convert: Callable[[pa.Array], Floats], remedy: str) -> Floats:
        """Convert text cells, and name the first that is neither converted nor a way to write "missing"."""
        values = np.array(cells.by_distinct(stored, convert).to_numpy(zero_copy_only=False))
        stray = np.isnan(values) & stored.is_valid().to_numpy()
        stray[stray] = ~cells.is_among(stored.filter(stray), cells.NO_VALUE)
        self._refuse(about, stored, stray, remedy)
        return values

    def _refuse(self, about: ColumnInfo, stored: pa.ChunkedArray, wrong: Flags, remedy: str) -> None:
        if wrong.any():
            index, others = int(wrong.argmax()), int(wrong.sum()) - 1
            cell = stored.slice(index, 1).cast(pa.string())[0].as_py()
            more = f" The same goes for {others:,} more of its cells." if others else ""
            raise InputError(
                "bad_cell", f"Column {about.name!r}, {self.row_name(index)}: {cell[:80]!r} {remedy}.{more}"
            )


def _text_labels(texts: pa.Array, about: ColumnInfo) -> pa.Array:
    if about.type != "text":
        texts = cells.blank_out(texts, cells.is_among(texts, cells.MISSING))
    if about.decimal == ",":
        texts = pc.replace_substring_regex(texts, r"^(-?\d+),(\d+([eE][-+]\d+)?)$", r"\1.\2")
    return cells.to_labels(texts)


def _typed_labels(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values.cast(pa.string())
    return pa.array([None if np.isnan(value) else cells.label(value) for value in values.to_numpy()], pa.string())
