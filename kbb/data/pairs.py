"""The pairs layout, in which each row holds its own next state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.data.header import Header
from kbb.data.roles import as_list
from kbb.data.steps import (
    Notes,
    Steps,
    episode_ids,
    flags_of,
    in_episode_order,
    in_terminal_state,
    opens_run,
    terminal_flags,
)
from kbb.errors import InputError
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns
from kbb.tables import Table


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


def pair_steps(table: Table, columns: Columns, policy_columns: list[str], notes: Notes) -> Steps:
    ended = terminal_flags(table, columns) | in_terminal_state(table, (columns.next_state or [])[0], columns)
    truncated = flags_of(table, columns.truncated)
    over = in_terminal_state(table, (columns.state or [])[0], columns)
    pairs = Pairs(table, columns, _next_names(table, columns, policy_columns, needed=not (ended | over).all()))
    notes.leave_out(np.flatnonzero(over), "The row leaves a terminal state.")
    blank = _without_next_state(pairs, np.flatnonzero(~ended & ~over), notes)
    usable = ~over & ~blank

    if columns.episode:
        ids = episode_ids(table, columns.episode)
        rows = in_episode_order(table, columns, ids)
        rows = rows[usable[rows]]
        opens = opens_run(ids[rows])
        linked = _linked(pairs, rows, ~opens[1:] & ~(ended | truncated)[rows[:-1]])
        _note_returns(rows[1:][ended[rows[:-1]] & ~opens[1:]], columns, notes)
        episodes = True
    else:
        rows, linked, episodes = _as_path_or_apart(pairs, np.flatnonzero(usable), ended, truncated)
        opens = np.append(True, ~linked[:-1])[: len(rows)]

    ended = ended[rows]
    step = np.arange(len(rows))
    apart = ~ended & ~linked
    starts = step[opens] if columns.episode else step
    stops = (np.append(opens[1:], True) if episodes else False) | truncated[rows]
    return Steps(
        states=Rows(table, rows, rows[apart], pairs.next_names),
        here=step,
        after=np.where(apart, len(rows) + np.cumsum(apart) - 1, step + linked),
        ended=ended,
        episode=np.cumsum(opens) - 1,
        start=starts,
        start_row=starts,
        reward_rows=rows,
        episodes=int(opens.sum()) if episodes else 0,
        cut_offs=int((stops & ~ended).sum()),
    )


def _next_names(table: Table, columns: Columns, policy_columns: list[str], needed: bool) -> dict[str, str]:
    header = Header(table.info)
    names = dict(zip(columns.state or [], columns.next_state or [], strict=True))
    for name in policy_columns:
        following = names.get(table.find(name) or name) or header.next_of(name)
        if needed and not following:
            raise InputError(
                "missing_column",
                f"The policy reads {name!r}, and is needed at each row's next state too. Add 'next_{name}'.",
            )
        names[name] = following or name
    return names


def _without_next_state(pairs: Pairs, rows: Ints, notes: Notes) -> Flags:
    """Marks rows whose next state is wholly empty, as shifting a log up by one row leaves each episode's last."""
    blank = np.zeros(pairs.table.rows, bool)
    state = pairs.columns.state or []
    if not all(pairs.table.info.column(pairs.next_names[name]).missing for name in state):
        return blank
    every_row = np.arange(pairs.table.rows)
    own, following = np.ones(len(every_row), bool), np.ones(len(rows), bool)
    for name in state:
        keys, next_keys = pairs.keys(name, every_row, rows)
        own &= np.isinf(keys)
        following &= np.isinf(next_keys)
    if own.any():  # an empty state is a state like any other in this table
        return blank
    if not (pairs.columns.terminal or pairs.columns.truncated or pairs.columns.terminal_states):
        problem = (
            "has no next state, so its episode either ended or was cut off. "
            "Say which with a `terminal` column that is true where it ended."
        )
        refuse_any(following, Rows(pairs.table, rows), "missing_next_state", problem)
    notes.leave_out(rows[following], "The row has no next state and is not terminal, so its episode was cut off there.")
    blank[rows[following]] = True
    return blank


def _note_returns(rows: Ints, columns: Columns, notes: Notes) -> None:
    if len(rows):
        notes.warn(
            "episode_resumed",
            f"{notes.name(rows)} came after a terminal row with the same {columns.episode!r}. Such rows are used, but "
            "only the first row of each episode counts as a first state. If rows are shuffled, set `columns.time`.",
        )


def _linked(pairs: Pairs, rows: Ints, candidates: Flags) -> Flags:
    """Which of the `candidates`, (n - 1,), reach the state that the following row leaves. Returns (n,)."""
    at = np.flatnonzero(candidates)
    for name in pairs.next_names:
        if len(at):
            at = at[np.equal(*pairs.keys(name, rows[at + 1], rows[at]))]
    linked = np.zeros(len(rows), bool)
    linked[at] = True
    return linked


def _as_path_or_apart(pairs: Pairs, rows: Ints, ended: Flags, truncated: Flags) -> tuple[Ints, Flags, bool]:
    """With no episode column: the rows in order, their links, and whether they form paths."""
    orders = [rows]
    if pairs.columns.time:
        orders.append(rows[np.argsort(pairs.table.times(pairs.columns.time)[rows], kind="stable")])
    for order in orders:
        going = ~(ended | truncated)[order[:-1]]
        if _is_path(pairs, order, np.flatnonzero(going)):
            return order, _linked(pairs, order, going), True
    return _by_value(pairs, rows, ended), np.zeros(len(rows), bool), False


def _is_path(pairs: Pairs, rows: Ints, at: Ints) -> bool:
    """Whether rows lead into the following ones far more often than into others.

    Rows that stay in their state are no evidence: in a file that is sorted by state, they would all seem linked.
    """
    rng = np.random.default_rng(0)
    at = at[:: 1 + len(at) // 2000]
    others = rng.choice(rows, len(at)) if len(at) else at
    same = np.ones((3, len(at)), bool)
    for name in pairs.columns.state or []:
        keys, reached = pairs.keys(name, np.concatenate([rows[at], rows[at + 1], others]), rows[at])
        same &= keys.reshape(3, -1) == reached
        if not same[1].any():
            return False
    moves = ~same[0]
    if not moves.any():
        return False
    share, chance = same[1, moves].mean(), same[2, moves].mean()
    return bool(share - chance > max(0.4 * (1 - chance), 2.5 / np.sqrt(moves.sum())))


def _by_value(pairs: Pairs, rows: Ints, ended: Flags) -> Ints:
    """An order of independent rows that depends on neither the file's order nor its units.

    Rows are sorted, each column breaking the ties that remain. A fixed shuffle follows, because folds and samples of
    sorted rows would not be random.
    """
    order = rows.copy()
    tied, group = np.arange(len(rows)), np.zeros(len(rows), np.int64)
    for name, is_next in _sort_columns(pairs):
        if not len(tied):
            break
        among = order[tied]
        keys = np.full(len(among), -np.inf)
        if is_next:
            keys[~ended[among]] = pairs.keys(name, among[:0], among[~ended[among]])[1]
        else:
            keys = pairs.keys(name, among, among[:0])[0]
        group = group * len(rows) + np.unique(keys, return_inverse=True)[1]
        by = np.argsort(group)
        order[tied], opens = among[by], opens_run(group[by])
        still = ~(opens & np.append(opens[1:], True))
        tied, group = tied[still], np.cumsum(opens)[still]
    return order[np.random.default_rng(0).permutation(len(order))]


def _sort_columns(pairs: Pairs) -> Iterator[tuple[str, bool]]:
    columns = pairs.columns
    for name in pairs.next_names:
        yield from ((name, False), (name, True))
    for role in (columns.reward, columns.action, columns.weight, columns.duration, columns.propensity):
        yield from ((name, False) for name in as_list(role))
