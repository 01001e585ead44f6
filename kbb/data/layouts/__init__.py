"""Tables that are neither logs nor pairs. Each layout is an adapter that writes its table out as a log."""

from __future__ import annotations

from collections.abc import Callable

from kbb.question import Columns
from kbb.tables import Table

# An adapter is given the roles as `resolve` leaves them. It returns a log, and the roles of that log's columns.
Adapter = Callable[[Table, Columns], tuple[Table, Columns]]

ADAPTERS: dict[str, Adapter] = {}


def adapted(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """The table as a log or as pairs, with its roles."""
    if columns.layout not in ADAPTERS:
        return table, columns
    table, columns = ADAPTERS[columns.layout](table, columns)
    return table, columns.model_copy(update={"layout": "log", "next_state": []})
