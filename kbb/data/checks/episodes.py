"""Where do episodes begin? Whether each row that is taken to lead into the next really does."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.data.checks.evidence import NEARLY_ALL, Motion, ambiguous, keys_of, levels_of, thinned
from kbb.data.conventions import suggests
from kbb.data.order import by_episode, closes_run, opens_run
from kbb.data.reading import Reading

BREAK = 0.2  # the least surprise at which rows are taken to have been joined
TELLING_BREAKS = 30  # so many joins with no surprise show that nothing was joined
TELLING_ROWS = 200


def is_id(name: str) -> bool:
    return suggests(name, "id") or suggests(name, "owner")


def _groupings(reading: Reading) -> Iterator[tuple[str, Floats]]:
    """The spare columns that could be ids: full ones, of labels or whole numbers that recur."""
    for name in reading.spare:
        keys = keys_of(reading.table, name)
        if np.isfinite(keys).all() and not (keys % 1).any() and 1 < len(np.unique(keys)) <= len(keys) / 1.5:
            yield name, keys


def ids_of_pairs(reading: Reading) -> Reading:
    """Pairs belong to the episodes of a column within whose values they chain, and between whose values they do not."""
    if reading.is_log or reading.columns.episode is not None:
        return reading
    rows, pairs = np.arange(reading.table.rows), reading.pairs
    times = reading.as_times(reading.columns.time) if reading.columns.time else None
    for name, keys in _groupings(reading):
        if not (is_id(name) or opens_run(keys).sum() == len(np.unique(keys))):
            continue
        order = by_episode(rows, keys.astype(np.int64), times)
        within, closes = ~order.opens[1:], reading.closes[order.rows[:-1]]
        if (closes & within).any() or not pairs.is_path(order.rows, within):
            continue
        linked = pairs.linked(order.rows, ~closes)[:-1]
        if linked[within].mean() >= NEARLY_ALL > linked[~within].mean():
            return reading.amended(episode=name)
    return reading


def _divisions(reading: Reading) -> Iterator[tuple[str, str, Flags]]:
    """Each column that could divide the log, how it does, and the rows along the order at which episodes would stop."""
    for name in [*reading.spare, *reading.state]:
        keys = keys_of(reading.table, name)[reading.order.rows]
        opens = opens_run(keys)
        levels = levels_of(keys, 3) if name in reading.spare else None
        if name in reading.spare and opens.sum() <= len(keys) / 1.5:
            runs = keys[opens | reading.order.opens]
            in_blocks = len(np.unique(runs)) == len(runs)
            if in_blocks or (is_id(name) and levels is None):
                yield name, "id", closes_run(opens)
                continue
        if levels is not None:
            usual = keys == np.median(keys)
            yield name, "flag", np.append(~usual[1:], False) if suggests(name, "opening") else ~usual
        elif np.isfinite(keys).all():
            moves = np.diff(keys)
            tick = np.median(thinned(moves))
            restarts = moves * np.sign(tick) <= 0
            even = np.abs(moves[~restarts] - tick) <= abs(tick) / 4
            if tick and even.size and even.mean() >= 0.8:
                yield name, "counter", np.append(restarts, False)


def joined(reading: Reading) -> Reading:
    """The state should not jump where a column changes its value, restarts its count or raises its flag."""
    if not reading.is_log or reading.given.episode is not None or reading.last.all():
        return reading
    motion, found = Motion.of(reading), []
    for name, how, stops in _divisions(reading):
        joins = stops & ~reading.last
        # Inside known episodes, a flag or a part of the state that starts again, such as a clock, is an event.
        is_event = how == "flag" or (how == "counter" and name in reading.state and not suggests(name, "progress"))
        if not joins.any() or (is_event and reading.columns.episode):
            continue
        usual = reading.moves_at(~stops & ~reading.last)
        others = np.array([other != name and not suggests(other, "calendar") for other in reading.state])
        # The steps just before are a control: a season or an hour of the day is unusual on both sides of its end.
        before = np.append(joins[1:], False) & ~stops & ~reading.last
        surprise = motion.surprise(reading.moves_at(joins), usual)
        control = motion.surprise(reading.moves_at(before), usual, sure=0)
        breaks = (others & (surprise > np.maximum(BREAK, 2 * control * (how != "flag")))).any()
        if how == "flag":  # it may be an action or a shock, which moves the state without erasing it
            breaks = breaks and not motion.remembers(reading.moves_at(joins))
        is_named = suggests(name, "id") and how == "id" and joins.sum() < TELLING_BREAKS
        is_named |= suggests(name, "progress") and how == "counter" and reading.last.sum() == 1
        if name in reading.state and (breaks or is_named) and _actions_explain(reading, joins):
            continue
        if breaks or is_named:
            found.append((how != "id", -joins.sum(), name, how, breaks))
    if not found:
        return reading
    *_, name, how, breaks = min(found)
    if how == "id" and breaks and is_id(name) and not reading.columns.episode:
        return reading.amended(episode=name)
    remedy = {
        "id": f"set `columns.episode` to {name!r}",
        "counter": f"set `columns.episode` to ids, or `columns.time` to {name!r} if it restarts at one value",
        "flag": f"set `columns.terminal` to {name!r} if they end there (with `columns.terminal_values` unless true "
        "marks it), or `columns.truncated` if only the record stops",
    }[how]
    raise ambiguous(
        f"Column {name!r} seems to tell episodes apart{': the state jumps where it says' if breaks else ''}. If so, "
        f"{remedy}. If each row does lead to the next, set `columns.episode` to {reading.columns.episode or ''!r}."
    )


def _actions_explain(reading: Reading, joins: Flags) -> bool:
    """Whether an action is taken only where the state restarts, as a replacement is."""
    if not isinstance(action := reading.columns.action, str) or not action:
        return False
    taken = keys_of(reading.table, action)[reading.order.rows]
    return bool((~np.isin(taken[joins], taken[~joins & ~reading.last])).mean() > 0.5)


def interleaved(reading: Reading) -> Reading:
    """The state should not follow on better among the rows with one value of a column than it does in the log."""
    if not reading.is_log or reading.columns.episode is not None or reading.table.rows < TELLING_ROWS:
        return reading
    motion, rows = Motion.of(reading), reading.order.rows
    as_read = motion.dependence(reading.moves)
    for name, keys in _groupings(reading):
        ids = keys.astype(np.int64)
        if opens_run(ids[rows]).mean() < 0.5:
            continue
        orders = (by_episode(among, ids, None) for among in (rows, np.random.default_rng(0).permutation(rows)))
        kept, mixed = (np.stack([order.rows[:-1], order.rows[1:]])[:, ~order.opens[1:]] for order in orders)
        could_be_id = is_id(name) or (not as_read.any() and len(rows) - kept.shape[1] >= TELLING_ROWS / 2)
        # A column that merely echoes the state groups like rows too, but then their order does not matter.
        grouped = motion.dependence(kept) if could_be_id else motion.surprise(mixed, kept)
        only_grouped = could_be_id and not motion.remembers(reading.moves) and motion.remembers(kept)
        if only_grouped or (grouped > np.maximum(0.1, 3 * as_read)).any():
            raise ambiguous(
                f"The state follows on among rows with the same {name!r}, and hardly from one row to the next. Set "
                f'`columns.episode` to {name!r}, and `columns.time` unless its rows are in order; or to "" if each '
                "row does lead to the next."
            )
    return reading
