"""The pairs layout, in which each row holds its own next state."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kbb.arrays import Flags, Ints
from kbb.data.header import Header
from kbb.data.order import Pairs, closes_run, opens_run, refuse_ties
from kbb.data.reading import Reading
from kbb.data.roles import as_list
from kbb.data.steps import Notes, Steps
from kbb.errors import InputError
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns
from kbb.tables import Table


def pair_steps(reading: Reading, notes: Notes) -> Steps:
    table, columns, over = reading.table, reading.columns, reading.over
    ended = reading.terminal | (reading.gamma == 0 and not columns.duration)  # nothing after the step counts
    needed = not (ended | over).all()
    pairs = Pairs(table, columns, _next_names(table, columns, list(reading.policy_columns), needed))
    notes.leave_out(np.flatnonzero(over & ~reading.skipped), "The row leaves a terminal state.")
    usable = ~over & ~reading.skipped
    usable &= ~_without_next_state(pairs, np.flatnonzero(~ended & usable), notes)

    if reading.is_ordered:
        if columns.episode and reading.times is not None and reading.needs_order:
            refuse_ties(table, columns, reading.order, reading.times)
        kept = usable[reading.order.rows]
        rows, opens = reading.order.rows[kept], opens_run(np.cumsum(reading.order.opens)[kept])
        linked = pairs.linked(rows, ~opens[1:] & ~(ended | reading.closes)[rows[:-1]])
        _note_returns(rows[1:][reading.terminal[rows[:-1]] & ~opens[1:]], columns, notes)
    else:
        rows = _by_value(pairs, np.flatnonzero(usable), ended)
        opens, linked = np.ones(len(rows), bool), np.zeros(len(rows), bool)

    ended = ended[rows]
    step = np.arange(len(rows))
    apart = ~ended & ~linked
    starts = step[_first_rows(reading, rows, opens)] if reading.has_episodes else step
    stops = (closes_run(opens) & reading.is_ordered) | reading.truncated[rows]
    return Steps(
        states=Rows(table, rows, rows[apart], pairs.next_names),
        state_index=step,
        next_index=np.where(apart, len(rows) + np.cumsum(apart) - 1, step + linked),
        ended=ended,
        episode=np.cumsum(opens) - 1,
        start=starts,
        start_row=starts,
        reward_rows=rows,
        episodes=int(opens.sum()) if reading.is_ordered else 0,
        cut_offs=int((stops & ~ended).sum()),
        first_states=reading.has_episodes,
    )


def _first_rows(reading: Reading, rows: Ints, opens: Flags) -> Flags:
    """Without ids, a chain that breaks before any flag or time limit may only lack a row, and begins no episode."""
    if reading.columns.episode or not reading.closes.any():
        return opens
    stopped = reading.closes | reading.terminal
    stopped[reading.order.rows[reading.at_edge]] = True
    return opens & np.append(True, stopped[rows[:-1]])[: len(rows)]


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
    for role in (columns.reward, columns.action, columns.weight, columns.count, columns.duration, columns.propensity):
        yield from ((name, False) for name in as_list(role))
