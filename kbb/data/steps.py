"""Which rows of a table make transitions, in what order, and how they connect. Both layouts produce `Steps`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from kbb.arrays import Flags, Floats, Ints
from kbb.data.conventions import DONE_NAMES
from kbb.data.usage import UnusedRows
from kbb.errors import InputError
from kbb.functions.sources import Rows, ranked_labels, refuse_any
from kbb.question import Columns
from kbb.report import Caveat
from kbb.tables import Table, label, name_key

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
    here: Ints
    after: Ints
    ended: Flags
    episode: Ints
    start: Ints
    start_row: Ints
    reward_rows: Ints  # (n,) the row of the table that holds each reward
    episodes: int
    cut_offs: int
    unmatched: Flags | None = None

    @property
    def leaving(self) -> Rows:
        """The row that each transition leaves, which holds its action, weight and duration."""
        return Rows(self.states.table, self.states.rows[self.here])


def flags_of(table: Table, name: str | None) -> Flags:
    return table.flags(name) if name else np.zeros(table.rows, bool)


def terminal_flags(table: Table, columns: Columns) -> Flags:
    """Whether each row is an ending. A `done` that is true on every truncated row covers cut-offs too."""
    terminal = flags_of(table, columns.terminal)
    if name_key(columns.terminal or "") in DONE_NAMES:
        truncated = flags_of(table, columns.truncated)
        if terminal[truncated].all():
            return terminal & ~truncated
    return terminal


def in_terminal_state(table: Table, name: str, columns: Columns) -> Flags:
    """Whether each cell of a state column is one of the named terminal states."""
    if not columns.terminal_states:
        return np.zeros(table.rows, bool)
    cells = table.labels(name)
    return np.logical_or.reduce(
        [pc.equal(cells, label(state)).fill_null(False).to_numpy(False) for state in columns.terminal_states]
    )


def episode_ids(table: Table, name: str) -> Ints:
    """Each row's episode, numbered in the order of the ids."""
    distinct, ids = ranked_labels(table.labels(name))
    if distinct.null_count:
        problem = f"has no {name!r}, so its episode is unknown. Fill it in or remove the row."
        refuse_any(ids == len(distinct) - 1, Rows.of(table), "missing_episode", problem)
    return ids


def times_of(table: Table, name: str) -> Floats:
    times = table.times(name)
    problem = f"has no {name!r}, so its place in the episode is unknown. Fill it in or remove the row."
    refuse_any(~np.isfinite(times), Rows.of(table), "missing_time", problem)
    return times


def opens_run(values: Ints | Flags) -> Flags:
    """Whether each value differs from the one before it."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def in_episode_order(table: Table, columns: Columns, ids: Ints) -> Ints:
    """The rows sorted by episode, and then by time or else as the file has them."""
    order = np.argsort(ids, kind="stable")
    follows = ~opens_run(ids[order])[1:]
    if not columns.time:
        return order
    times = times_of(table, columns.time)
    if (np.diff(times[order])[follows] > 0).all():
        return order
    order = np.lexsort((times, ids))
    repeats = np.flatnonzero(follows & (np.diff(times[order]) == 0))
    if len(repeats):
        raise _repeated_time(table, columns, *(int(row) for row in order[repeats[0] :][:2]))
    return order


def _repeated_time(table: Table, columns: Columns, first: int, second: int) -> InputError:
    time = table.labels(columns.time or "")[first].as_py()
    both = f"{table.row_name(first)} and {table.row_name(second)} both have {columns.time!r} {time}"
    if not columns.episode:
        remedy = 'Set `columns.episode` to the column that tells whose rows they are, or `columns.time` to "".'
        return InputError("repeated_time", f"{both}. {remedy}")
    episode = table.labels(columns.episode)[first].as_py()
    remedy = 'Keep one row for each time, name a finer `columns.time`, or set it to "" to use the order of the file.'
    return InputError("repeated_time", f"In episode {episode!r}, {both}. {remedy}")
