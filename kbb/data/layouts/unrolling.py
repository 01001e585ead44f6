"""What the layouts with one row for each episode share: writing that row out as a run of rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kbb.arrays import Floats, Ints
from kbb.errors import LimitError
from kbb.question import Columns
from kbb.tables import Derived, Table

MOST_ROWS = 50_000_000


def runs(lengths: Ints | Floats) -> tuple[Ints, Ints]:
    """For runs of these lengths, each new row's own row in the table and its place in the run."""
    if (total := lengths.sum(dtype=float)) > MOST_ROWS:
        raise LimitError(
            "too_many_steps",
            f"The episodes have {total:,.0f} steps in all, and may have {MOST_ROWS:,}. Count in longer steps, or "
            "join equal rows and set `columns.count`.",
        )
    sizes = lengths.astype(np.int64)
    origin = np.repeat(np.arange(len(sizes)), sizes)
    return origin, np.arange(len(origin)) - (np.cumsum(sizes) - sizes)[origin]


def unused_name(table: Table, name: str) -> str:
    while table.find(name):
        name += "_"
    return name


def as_log(
    table: Table, columns: Columns, origin: Ints, added: Mapping[str, Any], **roles: Any
) -> tuple[Table, Columns]:
    """The log in which each row of the table is an episode. The user's ids serve if no two rows share one."""
    episode = columns.episode
    if not episode or len(pc.unique(table.labels(episode)).drop_null()) < table.rows:
        episode = unused_name(table, "row")
        added = {**added, episode: origin + 1}
    return Derived(table, origin, added), columns.model_copy(update={"episode": episode, **roles})
