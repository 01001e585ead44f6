"""Which way does time run, and how evenly?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kbb.arrays import Floats
from kbb.data.checks.evidence import ENOUGH, NEARLY_ALL, Motion, ambiguous
from kbb.data.conventions import suggests
from kbb.data.order import NO_ACCIDENT, Order, by_episode, closes_run, opens_run, places
from kbb.data.reading import Reading
from kbb.data.spans import DAY, SLACK, is_dated, stretches
from kbb.errors import InputError
from kbb.tables import name_key

TOLERATED = 0.05  # the share of time that gaps may add or take away before they change the answer


def _misplaced(reading: Reading, order: Order) -> float | None:
    """The share of what the rows say of their order that `order` contradicts, or None if they say too little.

    A pair should lead into the next, and in a log an ending should come last.
    """
    rows, last = order.rows, closes_run(order.opens)
    if not reading.is_log:
        going = ~last & ~reading.closes[rows]
        return 1 - reading.pairs.linked(rows, going[:-1])[going].mean() if going.sum() >= ENOUGH else None
    closes = reading.closes[rows] & ~(order.opens & last)
    # An ending may be repeated as padding, so only one that an ordinary row follows is out of place.
    entries = closes & (order.opens | opens_run(closes))
    resumed = closes & ~last & ~np.append(closes[1:], True)
    return resumed.sum() / entries.sum() if entries.sum() >= 3 and reading.columns.episode else None


def _settles(reading: Reading, order: Order, other: Order) -> bool:
    """Whether the rows bear out `order` and contradict the `other`."""
    this, that = _misplaced(reading, order), _misplaced(reading, other)
    return this is not None and that is not None and this <= 1 - NEARLY_ALL and that > 0.3


def direction(reading: Reading) -> Reading:
    """Episodes should run towards their endings."""
    columns, table = reading.columns, reading.table
    if columns.order or not (reading.is_log or columns.episode):
        return reading
    if (misplaced := _misplaced(reading, reading.order)) and misplaced > 0.3:
        backwards = reading.amended(order="descending")
        if _settles(reading, backwards.order, reading.order):
            return backwards
    if not columns.time:
        return _refuse_reversed_file(reading)
    assert reading.times is not None
    if not columns.episode:
        falls = np.diff(reading.times) < 0
        within = falls[~reading.closes[:-1]]
        if len(within) >= NO_ACCIDENT and within.all() and not falls.all():
            return reading.amended(order="descending")
    ends_agree = misplaced is not None and misplaced <= 0.3
    against_file = (np.diff(reading.moves, axis=0) < 0).sum() / max(1, reading.moves.shape[1])
    counts_down = against_file > (NEARLY_ALL if name_key(columns.time) == "time" else 0.25)
    if not ends_agree and counts_down and suggests(columns.time, "falling") and not is_dated(table, columns.time):
        raise InputError(
            "ambiguous_order",
            f"The time column {columns.time!r} does not rise as the rows go on. Set `columns.order` to 'descending' "
            "if it counts down, or to 'ascending' to sort the rows by it.",
        )
    return reading


def _refuse_reversed_file(reading: Reading) -> Reading:
    """With neither ids nor a time, the state should jump after an ending and not before it."""
    ends = reading.flagged[reading.order.rows]
    if reading.columns.episode or reading.given.time == "" or ends.sum() < ENOUGH or not ends[0] or ends[-1]:
        return reading
    motion, before = Motion.of(reading), np.append(ends[1:], False)
    if motion.distance(reading.moves_at(before & ~ends)) > 2 * motion.distance(reading.moves_at(ends & ~before)):
        raise InputError(
            "ambiguous_order",
            f"The state jumps before each row that is {reading.columns.terminal!r}, and not after it. Set "
            "`columns.order` to 'descending' if the newest rows come first, or else to 'ascending'.",
        )
    return reading


def _clocks(reading: Reading) -> Iterator[tuple[str, Floats, bool]]:
    """Each column without the role that could be the time, its values, and whether its name or kind says so."""
    for name in [*reading.spare, *reading.state]:
        if (times := reading.as_times(name)) is not None:
            named = reading.table.kind(name) == "time" or suggests(name, "rising") or suggests(name, "calendar")
            if named or not (times % 1).any():
                yield name, times, named and (name_key(name) == "time" or not suggests(name, "falling"))


def other_clocks(reading: Reading) -> Reading:
    """Without a `time` role, the file's order should be that of any column that counts an episode's rows."""
    columns = reading.columns
    if columns.time is not None or columns.order or not (reading.is_log or columns.episode):
        return reading
    rows, opens = reading.order.rows, reading.order.opens if columns.episode else reading.first
    as_filed, within, suspects = Order(rows, opens), ~opens[1:], []
    ids = np.zeros(reading.table.rows, np.int64)
    ids[rows] = np.cumsum(opens)
    for name, times, named in _clocks(reading):
        moves = np.diff(times[rows])[within]
        if (moves > 0).all() and named:
            return reading
        if (moves > 0).all() or not moves.all():
            continue
        order = by_episode(rows, ids, times)
        ticks = np.diff(times[order.rows])[within]
        if not ticks.all() or _settles(reading, as_filed, order):
            continue
        if _settles(reading, order, as_filed):
            return reading.amended(time=name)
        is_even = len(ticks) >= NO_ACCIDENT and (ticks == ticks[0]).mean() > 0.8
        if (moves < 0).all():  # the newest rows come first, or it counts down
            rises = suggests(name, "rising") or reading.table.kind(name) == "time"
            doubtful = (rises or (is_even and name in reading.spare)) and not suggests(name, "falling")
        elif named or is_even:
            motion = Motion.of(reading, [other for other in reading.state if other != name])
            filed, timed = (motion.dependence(_moves(each)).sum() for each in (as_filed, order))
            doubtful = timed > 2 * filed or (named and name in reading.spare and not filed)
        else:
            doubtful = False
        suspects += [name] if doubtful else []
    if suspects:
        raise InputError(
            "ambiguous_order",
            f"The rows of an episode are not in the order of {suspects[0]!r}. Set `columns.time` to {suspects[0]!r} "
            'to sort them by it, or to "" to keep the order of the file.',
        )
    if not reading.is_log and (_misplaced(reading, as_filed) or 0) > 0.5:
        raise InputError(
            "ambiguous_order",
            f"The rows with one {columns.episode!r} do not lead into each other, so its first state is unknown. Set "
            '`columns.time` to the column that orders them, or to "" to take the first row in the file. To value '
            'the average state instead, set `columns.episode` to "".',
        )
    return reading


def _moves(order: Order) -> np.ndarray:
    return np.stack([order.rows[:-1], order.rows[1:]])[:, ~order.opens[1:]]


def gaps(reading: Reading) -> Reading:
    """Rows that are each discounted or counted as one step should be equally far apart."""
    columns = reading.columns
    if not reading.is_log or columns.duration is not None or reading.given.time == "":
        return reading
    if columns.time and reading.times is not None:
        clocks = [(columns.time, reading.times)]
    else:
        clocks = [(name, times) for name, times, named in _clocks(reading) if _is_schedule(reading, name, times, named)]
    for name, times in clocks:
        lapses, dated = np.diff(times[reading.moves], axis=0)[0], is_dated(reading.table, name)
        if len(lapses) < ENOUGH or (lapses <= 0).any():
            continue
        usual = np.quantile(lapses, 0.5, method="lower")
        if dated and usual < DAY / 2:  # no one's gamma is by the second, so such rows are steps
            continue
        stretch = stretches(times[reading.moves], dated)
        if (odd := stretch > 0).sum() < ENOUGH or stretch.mean() <= TOLERATED:
            continue
        if reading.gamma < 1:
            unit = "one `columns.period`, by default a day" if dated else "one unit of it"
            harm = (
                f"To discount by the time gone by, set `columns.time` and `columns.duration` to {name!r}; gamma is "
                f"then for {unit}, and a row's reward must be all that was earned until the next row."
            )
        elif reading.horizon:
            harm = "The horizon counts rows, so it would span no set time. Add a row for each period that lacks one."
        elif _loses_rewards(reading, lapses / usual, stretch):
            harm = "What was earned in periods without a row would be lost. Add those rows."
        else:
            continue
        raise ambiguous(
            f"The rows of an episode are unevenly spaced in {name!r}: {odd.mean():.0%} of the gaps differ from the "
            f'usual one. {harm} To count each row as one step, set `columns.duration` to "". If periods without a row '
            "earned nothing, set `columns.layout` to 'events'."
        )
    return reading


def _loses_rewards(reading: Reading, periods: Floats, stretch: Floats) -> bool:
    """Whether rows seem to be missing from a regular calendar, with rewards that the rows around them do not hold.

    Undiscounted, a total over rows is otherwise right however they are spaced.
    """
    long = (stretch > 0) & (periods > 1)
    if not long.any() or (np.abs(periods - np.maximum(periods.round(), 1)) < SLACK - 1).mean() < NEARLY_ALL:
        return False
    if isinstance(reading.columns.reward, str):
        rewards = np.abs(np.nan_to_num(reading.rewards))
    else:
        rewards = np.ones(reading.table.rows)
    earned = rewards[reading.moves[int(reading.columns.reward_on == "arrival")]]
    usual, skipped = earned[~long].mean(), stretch[long].sum()
    lost = usual * (long.sum() + skipped) - earned[long].sum()
    return bool(lost > max(usual * skipped / 2, TOLERATED * rewards.sum()))


def _is_schedule(reading: Reading, name: str, times: Floats, named: bool) -> bool:
    """Whether a column tells the time, as its name says or since all episodes share its values step by step."""
    if name not in reading.spare:
        return suggests(name, "rising")
    if named:
        return True
    place, times = places(reading.first), times[reading.order.rows]
    usual = np.bincount(place, times) / np.bincount(place)
    return bool(reading.first.sum() >= ENOUGH and (usual[place] == times).all())
