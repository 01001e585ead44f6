"""Tables that are neither logs nor pairs. Each layout is an adapter that writes its table out as a log."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kbb.data.layouts.events import from_events
from kbb.data.layouts.paths import from_paths
from kbb.data.layouts.spells import from_spells
from kbb.data.layouts.unrolling import unused_name
from kbb.data.layouts.wide import from_wide, with_stems
from kbb.question import Columns
from kbb.tables import Derived, Table, TableInfo

# An adapter is given the roles as `resolve` leaves them. It returns a log, and the roles of that log's columns.
Adapter = Callable[[Table, Columns], tuple[Table, Columns]]

ADAPTERS: dict[str, Adapter] = {"events": from_events, "spells": from_spells, "wide": from_wide, "paths": from_paths}


def as_asked(info: TableInfo, columns: Columns) -> TableInfo:
    """The columns that the roles may name."""
    return with_stems(info) if columns.layout == "wide" else info


def adapted(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """The table as a log or as pairs, with its roles."""
    if not (adapter := ADAPTERS.get(columns.layout or "")):
        return table, columns
    if columns.layout == "events" and not isinstance(columns.reward, str):  # each event earns it, not each period
        name = unused_name(table, "reward")
        table = Derived(table, np.arange(table.rows), {name: np.full(table.rows, columns.reward)})
        columns = columns.model_copy(update={"reward": name})
    table, columns = adapter(table, columns)
    return table, columns.model_copy(update={"layout": "log", "next_state": []})
