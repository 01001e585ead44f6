"""Which rows of a table make transitions, in what order, and how they connect. Both layouts produce `Steps`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.data.usage import UnusedRows
from kbb.functions.sources import Rows
from kbb.report import Caveat
from kbb.tables import Table

EXAMPLES = 5


@dataclass
class Notes:
    """What the user should know about how their rows were taken."""

    table: Table
    unused: list[UnusedRows] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)

    def warn(self, code: str, text: str) -> None:
        self.caveats.append(Caveat(code, text))

    def leave_out(self, rows: Ints, reason: str) -> None:
        if len(rows):
            examples = [self.table.row_name(int(row)) for row in np.sort(rows)[:EXAMPLES]]
            self.unused.append(UnusedRows(reason=reason, count=len(rows), examples=examples))
            self.warn("unused_rows", f"{self.name(rows)} gave no transition. {reason}")

    def name(self, rows: Ints) -> str:
        first = self.table.row_name(int(rows.min()))
        return first[0].upper() + first[1:] + (f" and {len(rows) - 1:,} more" if len(rows) > 1 else "")


@dataclass(frozen=True)
class Steps:
    """n transitions among the `states`. The index arrays mean what they do in `Transitions`."""

    states: Rows
    state_index: Ints
    next_index: Ints
    ended: Flags
    episode: Ints
    start: Ints
    start_row: Ints
    reward_rows: Ints  # (n,) the row of the table that holds each reward
    episodes: int
    cut_offs: int
    first_states: bool  # whether the starts are the episodes' first states, and not the states of all rows
    unmatched: Flags | None = None
    matched_share: Floats | None = None  # (n,) under 1 for an ending in a period where survivors were cut off
    count: Floats | None = None  # (n,) the rows that each still stands for, where rows have counts

    @property
    def leaving(self) -> Rows:
        """The row that each transition leaves, which holds its action, weight and duration."""
        return Rows(self.states.table, self.states.rows[self.state_index])
