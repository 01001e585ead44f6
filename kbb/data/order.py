"""The order of a table's rows: whose they are, and which follows which."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.errors import InputError
from kbb.functions.sources import Rows, ranked_labels, refuse_any
from kbb.question import Columns
from kbb.tables import Table

PATH_SAMPLE = 2000
NO_ACCIDENT = 20  # steps that keep to one direction


class Order(NamedTuple):
    """k rows of a table, from the first step of the first episode to the last of the last."""

    rows: Ints  # (k,)
    opens: Flags  # (k,) whether the row is the first with its id or, in pairs without ids, the first of a chain


def opens_run(values: Ints | Flags | Floats) -> Flags:
    """Whether each value differs from the one before it."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def closes_run(opens: Flags) -> Flags:
    return np.append(opens[1:], True)[: len(opens)]


def places(opens: Flags) -> Ints:
    """Each row's place in its run, from 0."""
    index = np.arange(len(opens))
    return index - np.maximum.accumulate(index * opens)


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


def ids_by_clock(times: Floats, closes: Flags, unflagged: bool) -> Ints:
    """Ids for episodes that follow each other in the file, each with a clock of its own, and otherwise all 0.

    An episode begins after a row that `closes` one or, if `unflagged`, wherever the clock is back at its start.
    """
    begins = np.append(True, closes[:-1]) | (unflagged & (times == times.min()))
    rises = np.diff(times) > 0
    within = rises[~begins[1:]]
    evident = len(within) >= NO_ACCIDENT or (len(np.unique(times)) < len(times) and (len(within) or not unflagged))
    return np.cumsum(begins) if within.all() and not rises.all() and evident else np.zeros(len(times), np.int32)


def by_episode(rows: Ints, ids: Ints, times: Floats | None) -> Order:
    """`rows` sorted by their ids, and then by time. Ties keep their order."""
    rows = rows[np.argsort(ids[rows], kind="stable")]
    opens = opens_run(ids[rows])
    if times is not None and not (np.diff(times[rows])[~opens[1:]] > 0).all():
        rows = rows[np.lexsort((times[rows], ids[rows]))]
    return Order(rows, opens)


def refuse_ties(table: Table, columns: Columns, order: Order, times: Floats) -> None:
    ties = np.flatnonzero(~order.opens[1:] & (np.diff(times[order.rows]) == 0))
    if not len(ties):
        return
    first, second = sorted(int(row) for row in order.rows[ties[0] :][:2])
    time = table.labels(columns.time or "")[first].as_py()
    both = f"{table.row_name(first)} and {table.row_name(second)} both have {columns.time!r} {time}"
    if not columns.episode:
        remedy = (
            'Set `columns.episode` to the column that tells whose rows they are, or `columns.time` to "". '
            "If each row is a whole episode, set `columns.layout` to 'spells'."
        )
        raise InputError("repeated_time", f"{both}. {remedy}")
    episode = table.labels(columns.episode)[first].as_py()
    remedy = (
        'Keep one row for each time, name a finer `columns.time`, or set it to "" to use the order of the file. '
        "If the rows are orders or visits, set `columns.layout` to 'events'."
    )
    raise InputError("repeated_time", f"In episode {episode!r}, {both}. {remedy}")


@dataclass(frozen=True)
class Pairs:
    """A table's states and next states, as numbers that are equal where the cells are."""

    table: Table
    columns: Columns
    next_names: Mapping[str, str]  # for the state's columns, and those that the policy reads

    def keys(self, name: str, rows: Ints, next_rows: Ints) -> tuple[Floats, Floats]:
        """A column at `rows`, and its next value at `next_rows`. An empty cell is infinite."""
        source = Rows(self.table, rows, next_rows, self.next_names)
        kinds = {self.table.kind(column) for column in (name, self.next_names.get(name, name))}
        keys = None
        if name not in (self.columns.categorical or []) and kinds <= {"number", "flag"}:
            with suppress(InputError):  # whoever needs the column as numbers will name its stray cell
                keys = source.numbers([name])[:, 0]
        if keys is None:
            distinct, indices = source.labels(name)
            keys = np.where(indices == len(distinct) - 1, np.nan, indices) if None in distinct[-1:] else indices * 1.0
        keys[np.isnan(keys)] = np.inf
        return keys[: len(rows)], keys[len(rows) :]

    def leads(self, rows: Ints, following: Ints) -> Flags:
        """Whether each of `rows` reaches the state that its `following` row leaves."""
        at = np.arange(len(rows))
        for name in self.next_names:
            if len(at):
                at = at[np.equal(*self.keys(name, following[at], rows[at]))]
        return np.bincount(at, minlength=len(rows)) > 0

    def linked(self, rows: Ints, candidates: Flags) -> Flags:
        """Which of the `candidates`, (n - 1,), lead into the following row. Returns (n,)."""
        at, linked = np.flatnonzero(candidates), np.zeros(len(rows), bool)
        linked[at] = self.leads(rows[at], rows[at + 1])
        return linked

    def is_path(self, rows: Ints, candidates: Flags) -> bool:
        """Whether the `candidates`, (n - 1,), lead into the following rows far more often than into others.

        Rows that stay in their state are no evidence: in a file that is sorted by state, they would all seem linked.
        """
        at = np.flatnonzero(candidates)
        at = at[:: 1 + len(at) // PATH_SAMPLE]
        at = at[~self.leads(rows[at], rows[at])]
        if not len(at):
            return False
        others = np.random.default_rng(0).choice(rows, len(at))
        share, chance = (self.leads(rows[at], following).mean() for following in (rows[at + 1], others))
        return bool(share - chance > max(0.4 * (1 - chance), 2.5 / np.sqrt(len(at))))

    def chains(self, orders: list[Ints], closes: Flags) -> Order | None:
        """The first of the `orders` in which rows lead into each other, if any."""
        for rows in orders:
            if self.is_path(rows, going := ~closes[rows[:-1]]):
                return Order(rows, np.append(True, ~self.linked(rows, going)[:-1]))
        return None
