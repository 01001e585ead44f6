"""One way to read a log or pairs: what the roles make of each row. The checks test it, and steps are built from it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Flags, Floats, Ints
from kbb.data.conventions import DONE_NAMES
from kbb.data.order import (
    Order,
    Pairs,
    by_episode,
    closes_run,
    episode_ids,
    ids_by_clock,
    opens_run,
    places,
    times_of,
)
from kbb.data.roles import columns_taken
from kbb.errors import InputError
from kbb.question import Columns, Label
from kbb.tables import Table, label, name_key


def is_among(table: Table, name: str, values: list[Label] | None) -> Flags:
    """Whether each cell of a column is one of the values. True and false also match yes and no, or 1 and 0."""
    if not values:
        return np.zeros(table.rows, bool)
    texts = [label(value) for value in values]
    if texts in (["true"], ["false"]):
        with suppress(InputError):
            return table.flags(name) == (texts == ["true"])
    return pc.is_in(table.labels(name), pa.array(texts)).to_numpy(zero_copy_only=False)


def flags_of(table: Table, name: str | None) -> Flags:
    return table.flags(name) if name else np.zeros(table.rows, bool)


def terminal_flags(table: Table, columns: Columns) -> Flags:
    """Whether the `terminal` column marks each row. A `done` that is true on every truncated row covers cut-offs."""
    if columns.terminal and columns.terminal_values:
        return is_among(table, columns.terminal, columns.terminal_values)
    if columns.terminal and table.kind(columns.terminal) == "time":
        return ~np.isnan(table.times(columns.terminal))
    terminal = flags_of(table, columns.terminal)
    if name_key(columns.terminal or "") in DONE_NAMES:
        truncated = flags_of(table, columns.truncated)
        if terminal[truncated].all():
            return terminal & ~truncated
    return terminal


@dataclass(frozen=True)
class Reading:
    """A table of n rows under a set of roles. Arrays are (n,) by row, or (k,) along `order`."""

    table: Table
    columns: Columns
    given: Columns  # the roles that the user or the file's format set, which no check overrules
    gamma: float
    policy_columns: tuple[str, ...] = ()
    horizon: int | None = None

    def amended(self, **roles: Any) -> Reading:
        amended = replace(self, columns=self.columns.model_copy(update=roles))
        if roles.keys() <= {"terminal_row", "carried"} and "order" in vars(self):  # these spare a second sort
            vars(amended)["order"] = self.order
        return amended

    @property
    def state(self) -> list[str]:
        return self.columns.state or []

    @property
    def doubted(self) -> list[str]:
        """The state columns that the user has not confirmed."""
        return [name for name in self.state if name not in (self.columns.confirmed or [])]

    @property
    def is_log(self) -> bool:
        return not self.columns.next_state

    @property
    def needs_order(self) -> bool:
        """At gamma 0 only a row's own reward counts, wherever the row leads."""
        return self.gamma > 0 or self.columns.reward_on == "arrival"

    @cached_property
    def spare(self) -> list[str]:
        """The readable columns that have no role."""
        taken = columns_taken(self.columns.model_dump()) | {*self.policy_columns, *(self.columns.confirmed or [])}
        return [column.name for column in self.table.info.columns if column.name not in taken and not column.problem]

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.table, self.columns, dict(zip(self.state, self.columns.next_state or [], strict=True)))

    @cached_property
    def rewards(self) -> Floats:
        """(n,) the rewards that rows record. One number for every step is recorded in none."""
        reward = self.columns.reward
        return self.table.numbers(reward) if isinstance(reward, str) else np.zeros(self.table.rows)

    @cached_property
    def times(self) -> Floats | None:
        """(n,) rising as time goes by."""
        if not self.columns.time:
            return None
        times = times_of(self.table, self.columns.time) if self.needs_order else self.table.times(self.columns.time)
        return -times if self.columns.order == "descending" else times

    @cached_property
    def flagged(self) -> Flags:
        """(n,) the rows that the `terminal` column marks, or whose next state is a terminal one."""
        reached = (self.columns.next_state or [""])[0]
        named = is_among(self.table, reached, self.columns.terminal_states if reached else None)
        return terminal_flags(self.table, self.columns) | named

    @cached_property
    def truncated(self) -> Flags:
        return flags_of(self.table, self.columns.truncated)

    @cached_property
    def over(self) -> Flags:
        """(n,) the rows whose own state is a terminal one."""
        return is_among(self.table, self.state[0], self.columns.terminal_states)

    @cached_property
    def closes(self) -> Flags:
        """(n,) the rows that say that their episode stops."""
        return (self.flagged & (self.columns.stops != "final_status")) | self.truncated | self.over

    @cached_property
    def skipped(self) -> Flags:
        """(n,) the rows after an ending that `after_end` says are no steps."""
        if self.columns.after_end == "reset":
            return np.append(False, self.closes[:-1])
        if self.columns.after_end != "padding":
            return np.zeros(self.table.rows, bool)
        repeats = self.flagged & np.append(False, self.flagged[:-1] & ~self.truncated[:-1])
        if not (repeats & self.truncated).any():
            return repeats
        return after_first(self.flagged, np.append(True, self.truncated[:-1]))  # every episode runs to its time limit

    @cached_property
    def chains(self) -> Order | None:
        """For pairs without ids: the order in which rows lead into each other, if there is one."""
        if self.columns.count:  # a table of counts lists outcomes, in an order that may chain by accident
            return None
        rows = np.flatnonzero(~self.over & ~self.skipped)
        orders: list[Ints] = [rows, rows[::-1]]
        if self.columns.time:
            orders.insert(1, rows[np.argsort(self.table.times(self.columns.time)[rows], kind="stable")])
        chains = self.pairs.chains(orders, self.closes)
        return None if chains and self.columns.weight and self.is_broken(chains) else chains

    def is_broken(self, chains: Order) -> bool:
        """Whether chains stop so often, with no flag, that they may be an accident of how the rows are sorted."""
        return bool((chains.opens[1:] & ~self.closes[chains.rows[:-1]]).mean() > 0.25)

    @property
    def is_ordered(self) -> bool:
        return self.is_log or bool(self.columns.episode) or self.chains is not None

    @cached_property
    def order(self) -> Order:
        """Independent pairs are an episode each."""
        rows, columns = np.flatnonzero(~self.skipped), self.columns
        if not self.is_log and not columns.episode:
            return self.chains or Order(rows, np.ones(len(rows), bool))
        if columns.episode:
            ids = episode_ids(self.table, columns.episode)
        elif self.times is not None:
            ids = ids_by_clock(self.times, self.closes, unflagged=bool(self.given.time))
        else:
            ids = np.zeros(self.table.rows, np.int32)
        return by_episode(rows[::-1] if columns.order == "descending" and not columns.time else rows, ids, self.times)

    @cached_property
    def first(self) -> Flags:
        """(k,) whether each row begins an episode."""
        return self.order.opens | np.append(False, self.closes[self.order.rows[:-1]])

    @cached_property
    def last(self) -> Flags:
        return closes_run(self.first)

    @cached_property
    def moves(self) -> Ints:
        """(2, m) the rows that have a following one in their episode, above those that follow them."""
        return self.moves_at(~self.last)

    def moves_at(self, where: Flags) -> Ints:
        """(2, m) the rows that are marked along `order`, above the rows that come after them."""
        at = np.flatnonzero(where[:-1])
        return np.stack([self.order.rows[at], self.order.rows[at + 1]])

    @cached_property
    def at_edge(self) -> Flags:
        """(k,) the last rows that lie where the log itself stops: in its last period, or at a limit on the steps."""
        edge = np.zeros(len(self.last), bool)
        for clock in self._clocks():
            gaps = np.diff(clock)[~self.last[:-1]]
            if len(gaps) and (gaps > 0).all():
                short, long = np.quantile(gaps, [0.05, 0.95])
                left = clock.max() - clock
                # Where episodes keep calendars of their own, as with billing days, the last period is a stretch.
                edge |= self.last & (left < (long if ((left > 0) & (left < 0.9 * short)).any() else 0.9 * short))
            if (edge | self.closes[self.order.rows])[self.last].all() and not self.columns.stops:
                break
        return edge

    def _clocks(self) -> Iterator[Floats]:
        """Along `order`, whatever might count time."""
        yield places(self.first).astype(float)
        if self.times is not None:
            yield self.times[self.order.rows]
        for name in [*self.spare, *self.state]:
            if (times := self.as_times(name)) is not None:
                yield times[self.order.rows]

    def as_times(self, name: str) -> Floats | None:
        """(n,) a column of numbers or dates, unless a cell is empty or unreadable."""
        with suppress(InputError):
            if self.table.kind(name) in ("number", "time") and np.isfinite(times := self.table.times(name)).all():
                return times
        return None

    @cached_property
    def terminal(self) -> Flags:
        """(n,) the rows at which an episode ends, with what `stops` says of last rows."""
        stops, terminal = self.columns.stops, self.flagged.copy()
        if stops in (None, "cut_offs"):
            return terminal
        rows = self.order.rows
        if stops == "final_status":
            terminal[rows[~self.last]] = False
        else:
            terminal[rows[self.last & ~(self.truncated | self.over)[rows]]] = True
        if stops == "early_endings":
            terminal[rows[self.at_edge]] = False
        return terminal

    @cached_property
    def ends(self) -> Flags:
        """(k,) whether each row is or shows an ending."""
        return (self.terminal | self.over)[self.order.rows]

    @property
    def has_episodes(self) -> bool:
        """Whether it is known where episodes begin, so that the policy's value is that of their first states."""
        if self.columns.episode:
            return True
        if self.is_log:
            return bool(self.closes.any() or self.order.opens[1:].any())
        if self.chains is None or self.columns.episode == "" or self.first.sum() == 1:
            return False
        # Chains that break with no flag are episodes if a time limit cut them, and else one path with rows missing.
        lengths = places(self.first)[self.last]
        return bool(self.closes.any() or self.columns.stops) or (lengths == lengths.max()).sum() > len(lengths) / 2


def after_first(marked: Flags, opens: Flags) -> Flags:
    """Whether an earlier row of the same run is marked."""
    earlier: Ints = np.cumsum(marked) - marked
    return earlier > np.maximum.accumulate(np.where(opens, earlier, 0))


def is_steady(values: Floats | Ints | Flags, first: Flags) -> bool:
    """Whether values never change within an episode."""
    return bool((opens_run(values) <= first).all())
