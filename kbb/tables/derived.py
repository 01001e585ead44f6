"""A table made from the rows of another, which still names them as their owner knows them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from kbb.arrays import Flags, Floats, Ints
from kbb.tables.loading import read
from kbb.tables.table import Table


class Derived(Table):
    """Row i is row `origin[i]` of `source`, with `added` columns that replace any of the same name.

    The source's cells are interpreted before they are repeated or dropped, so a bad one is refused in its own place.
    """

    def __init__(self, source: Table, origin: Ints, added: Mapping[str, Any] | None = None) -> None:
        self.source, self.origin, self.rows = source, origin, len(origin)
        self._added = read(pa.table(dict(added))) if added else None
        new = self._added.info.columns if self._added else []
        kept = [column for column in source.info.columns if column.name not in (added or {})]
        self.info = type(source.info)(rows=self.rows, columns=kept + new, parsing=source.info.parsing)

    def column(self, name: str) -> pa.ChunkedArray:
        return self._cells("column", name)

    def numbers(self, name: str) -> Floats:
        return self._cells("numbers", name)

    def flags(self, name: str) -> Flags:
        return self._cells("flags", name)

    def times(self, name: str) -> Floats:
        return self._cells("times", name)

    def labels(self, name: str) -> pa.Array:
        return self._cells("labels", name)

    def row_name(self, index: int) -> str:
        return self.source.row_name(int(self.origin[index]))

    def slices(self, rows: int) -> Iterator[Table]:
        for first in range(0, self.rows, rows):
            yield Derived(self, np.arange(first, min(first + rows, self.rows)))

    def _cells(self, form: str, name: str) -> Any:
        name = self.info.column(name).name
        if self._added and name in self._added.names:
            return getattr(self._added, form)(name)
        return getattr(self.source, form)(name).take(self.origin)
