"""Is a blank a state of its own, or does it only hide the real one?

As a state, a blank that hides one would link unrelated states, since every state reaches every other through it.
"""

from __future__ import annotations

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.data.blanks import blank_cells
from kbb.data.checks.evidence import ENOUGH, SURE, Motion, keys_of, levels_of
from kbb.data.reading import Reading, is_steady
from kbb.errors import InputError

FEW_STATES = 200
TOLERATED = 0.02  # the share of steps that are blank, times what the state before a blank tells of the one after
RARE = 0.005  # the share of steps below which blanks are not worth a look
MATERIAL = 0.1  # of a standard deviation


def blanks(reading: Reading) -> Reading:
    """A number that was merely not taken is carried forward. One of a few states that is wholly hidden is refused."""
    table = reading.table
    holes = (name for name in reading.doubted if table.info.column(name).missing or table.kind(name) == "text")
    if not reading.is_ordered or not (holed := [name for name in holes if _blank(reading, name).any()]):
        return reading
    _refuse_hidden_state(reading)
    if not reading.is_log or reading.columns.carried is not None:
        return reading
    unmeasured = [name for name in holed if _is_unmeasured(reading, name)]
    return reading.amended(carried=unmeasured) if unmeasured else reading


def _blank(reading: Reading, name: str) -> Flags:
    """(k,) along the order."""
    return blank_cells(reading.table, name)[reading.order.rows]


def _is_measurement(reading: Reading, name: str) -> bool:
    is_label = name in (reading.columns.categorical or [])
    return not is_label and levels_of(keys_of(reading.table, name), FEW_STATES) is None


def _carry_over(reading: Reading, names: list[str], blank: Flags) -> float:
    """What the columns before a run of blanks tell of those after it."""
    seen = np.flatnonzero(~blank)
    across = np.flatnonzero((np.diff(seen) > 1) & (np.diff(np.cumsum(reading.first)[seen]) == 0))
    moves = reading.order.rows[seen[np.stack([across, across + 1])]]
    return float(Motion.of(reading, names).dependence(moves).max())


def _is_unmeasured(reading: Reading, name: str) -> bool:
    """Whether a number goes on through its blanks, and steps earn and end there as they do elsewhere."""
    blank = _blank(reading, name)
    if name in (reading.columns.categorical or []):
        return False
    if blank.mean() < RARE or not _carry_over(reading, [name], blank):
        return False
    rows, ends = reading.order.rows, reading.ends
    rewards = reading.rewards[rows]
    is_step = ~reading.over[rows] & ~(ends & (reading.columns.terminal_row == "own_row"))
    after_known = is_step & ~reading.first & ~np.roll(blank, 1)
    outcomes = rewards - np.roll(rewards, 1), ends * 1.0
    return not any(_differs(each[after_known], blank[after_known]) for each in outcomes)


def _differs(values: Floats, marked: Flags) -> bool:
    one, other = (values[side & np.isfinite(values)] for side in (marked, ~marked))
    if min(len(one), len(other)) < ENOUGH:
        return False
    error = np.sqrt(one.var() / len(one) + other.var() / len(other))
    return bool(abs(one.mean() - other.mean()) > max(SURE * error, MATERIAL * other.std()))


def _changing(reading: Reading) -> list[str]:
    """What never changes says nothing of where an episode has got to."""
    rows = reading.order.rows
    return [name for name in reading.state if not is_steady(keys_of(reading.table, name)[rows], reading.first)]


def _refuse_hidden_state(reading: Reading) -> None:
    """Few states are solved exactly, so a stale one in place of a blank is for the user to choose."""
    names, carried = _changing(reading), reading.columns.carried or []
    if not set(names) & set(reading.doubted) or any(
        name in carried or _is_measurement(reading, name) for name in names
    ):
        return
    blank = np.logical_and.reduce([_blank(reading, name) for name in names])
    if blank.mean() * _carry_over(reading, names, blank) > TOLERATED:
        fill = "list it in `columns.carried` to take" if reading.is_log else "give them, for instance,"
        raise InputError(
            "blank_state",
            f"The state {names[0]!r} is blank or unknown in {blank.mean():.0%} of the rows, such as "
            f"{reading.table.row_name(int(reading.order.rows[blank].min()))}, and episodes go on from a blank much as "
            "they were before it. As a state of its own, it would link unrelated states. Fill in the missing cells, or "
            f"{fill} the last known state. If a blank is a real state, list {names[0]!r} in `columns.confirmed`.",
        )
