"""Blank cells of a state, and filling them in from earlier rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from kbb.arrays import Flags, Ints
from kbb.data.conventions import BLANKS
from kbb.data.order import Order
from kbb.functions.sources import Rows
from kbb.tables import Derived, Table


def blank_cells(table: Table, name: str) -> Flags:
    """(n,) the empty cells, and in text the words for one."""
    if table.kind(name) != "text":
        return np.isnan(table.times(name) if table.kind(name) == "time" else table.numbers(name))
    labels, codes = Rows.of(table).labels(name)
    return np.array([text is None or text.lower() in BLANKS for text in labels])[codes]


def carried_forward(table: Table, names: list[str], order: Order) -> Table:
    """Each blank of these columns takes its episode's last known cell. Before the first, it stays."""
    filled: dict[str, Ints] = {}
    for name in names:
        stays = order.opens | ~blank_cells(table, name)[order.rows]
        origin = np.arange(table.rows)
        origin[order.rows] = order.rows[np.maximum.accumulate(np.where(stays, np.arange(len(stays)), 0))]
        filled[name] = origin
    return _Carried(table, filled) if filled else table


class _Carried(Derived):
    def __init__(self, source: Table, origins: dict[str, Ints]) -> None:
        super().__init__(source, np.arange(source.rows))
        self._origins = origins

    def _cells(self, form: str, name: str) -> Any:
        cells, origin = getattr(self.source, form)(name), self._origins.get(self.info.column(name).name)
        return cells if origin is None else cells.take(origin)
