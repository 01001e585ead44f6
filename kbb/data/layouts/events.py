"""Events: a row is an order, a visit or a claim. Each episode becomes a row for every period since its first."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa

from kbb.arrays import Floats, Ints
from kbb.data.layouts.unrolling import runs, unused_name
from kbb.data.order import by_episode, closes_run, episode_ids, times_of
from kbb.data.reading import terminal_flags
from kbb.data.spans import DAY, SECONDS, unit_of
from kbb.errors import InputError, LimitError
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns
from kbb.tables import Derived, Table
from kbb.tables.dates import to_times

MOST_STEPS = 20_000_000
ROUNDING = 1e-9  # of a period, so that an event on a boundary stays there in any unit of time


def from_events(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """Periods count back from `until`, so that the last is whole. A last row, with no reward, is the present state.

    A period's state is that of the last event before it, and the periods gone by. Only the first period, which has
    no earlier event, takes that of the event that opens it. An episode ends if its last event is terminal.
    """
    assert columns.time and columns.episode and isinstance(columns.reward, str)
    table = with_dates(table, columns.time)
    times, every_row = times_of(table, columns.time), Rows.of(table)
    amounts = every_row.numbers([columns.reward])[:, 0]
    refuse_any(
        np.isnan(amounts), every_row, "missing_value", f"has no {columns.reward!r}. Give 0 if it earned nothing."
    )
    until = end_of(table, columns)
    problem = f"has a {columns.time!r} after `columns.until`. Remove such rows, or give the date of the export."
    refuse_any(times > until, every_row, "after_until", problem)

    rows, opens = by_episode(np.arange(table.rows), episode_ids(table, columns.episode), times)
    ago, episode, last = _periods_ago(table, columns, times, until)[rows], np.cumsum(opens) - 1, closes_run(opens)
    ended = terminal_flags(table, columns)[rows[last]]
    lengths = ago[opens] + 1 - np.where(ended, ago[last], -1)
    _refuse_too_many(lengths, ago, columns)
    owner, tenure = runs(lengths)
    step = np.flatnonzero(tenure == 0)[episode] + (ago[opens][episode] - ago).astype(np.intp)  # each event's
    before = np.maximum(step.searchsorted(np.arange(len(owner))) - 1, np.flatnonzero(opens)[owner])
    closes = closes_run(tenure == 0)

    names = {role: unused_name(table, role) for role in ("tenure", "period", "earned", "ended")}
    added: dict[str, Any] = {
        names["tenure"]: tenure,
        names["period"]: tenure - ago[opens].astype(np.int64)[owner],
        names["earned"]: pa.array(np.bincount(step, amounts[rows], len(owner)), mask=closes & ~ended[owner]),
        names["ended"]: closes & ended[owner],
    }
    roles: dict[str, Any] = {
        "state": [*(columns.state or []), names["tenure"]],
        "categorical": columns.categorical or [],
    }
    roles |= {"time": names["period"], "reward": names["earned"], "terminal": names["ended"]}
    fixed = {"terminal_values": None, "terminal_row": "last_step", "reward_on": "leaving", "order": None}
    return Derived(table, rows[before], added), columns.model_copy(update=roles | fixed)


def with_dates(table: Table, name: str) -> Table:
    """The table with whole numbers such as 20240131 read as the dates that they are."""
    if table.kind(name) != "number" or not table.holds_dates(name):
        return table
    return Derived(table, np.arange(table.rows), {name: times_of(table, name).astype("datetime64[s]")})


def end_of(table: Table, columns: Columns) -> float:
    """When the table stops, on the clock of its `time` column. A date without an hour counts to its end."""
    name, until = columns.time or "", columns.until
    times, dated = times_of(table, name), table.kind(name) == "time"
    if until is None:
        return float(times.max())
    text = f"{until:.0f}" if dated and isinstance(until, float) else str(until).strip()
    order = table.info.column(name).date_order or "day_first"
    try:
        end = float(to_times(pa.array([_dashed(text)]), order)[0] if dated else text)
    except ValueError:
        end = np.nan
    if not np.isfinite(end):
        wanted = "a date such as 2024-01-31" if dated else "a number"
        raise InputError("bad_until", f"`columns.until` is {until!r}. For {name!r}, give {wanted}.")
    return end + DAY - 1e-3 if dated and ":" not in text and (times % DAY).any() else end


def _dashed(text: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)


def _periods_ago(table: Table, columns: Columns, times: Floats, until: float) -> Floats:
    """The whole periods between each time and `until`. Months and years are those of the calendar."""
    length = unit_of(table, columns.time or "", columns.period)
    months = length / SECONDS["mo"]
    if not (columns.period or "").strip().lower().endswith(("mo", "y")) or abs(months - round(months)) > ROUNDING:
        return np.floor((until - times) / length + ROUNDING)
    (month, gone), (last_month, last_gone) = _in_month(times), _in_month(np.array([until]))
    ends_month = _in_month(np.array([until + DAY]))[0] > last_month
    return np.floor((last_month - month - ((gone > last_gone) & ~ends_month)) / round(months))


def _in_month(times: Floats) -> tuple[Ints, Floats]:
    """Each time's month, and the seconds of it that have gone."""
    months = np.floor(times).astype("datetime64[s]").astype("datetime64[M]")
    return months.astype(np.int64), times - months.astype("datetime64[s]").astype(np.int64)


def _refuse_too_many(lengths: Floats, ago: Floats, columns: Columns) -> None:
    if lengths.sum() > MOST_STEPS:
        raise LimitError(
            "too_many_steps",
            f"With a `columns.period` of {columns.period!r}, {len(lengths):,} episodes over {ago.max() + 1:,.0f} "
            f"periods make {lengths.sum():,.0f} steps, and may make {MOST_STEPS:,}. Give a longer period.",
        )
