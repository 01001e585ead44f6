"""Does the state give the outcome away, or say nothing?"""

from __future__ import annotations

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.data.checks.evidence import ENOUGH, NEARLY_ALL, cell, keys_of, levels_of
from kbb.data.conventions import suggests
from kbb.data.order import opens_run, places
from kbb.data.reading import Reading, is_steady
from kbb.errors import InputError

FEW_LEVELS = 12


def empty_columns(reading: Reading) -> Reading:
    for name in reading.doubted:
        if (
            reading.table.info.column(name).missing >= reading.table.info.rows
            and np.isinf(keys_of(reading.table, name)).all()
        ):
            raise InputError(
                "empty_state",
                f"The state column {name!r} is empty in every row. Check the export that made it, or leave it out of "
                "`columns.state`. To keep it, list it in `columns.confirmed`.",
            )
    return reading


def outcomes(reading: Reading) -> Reading:
    """A state holds only what was known before its step, so it cannot tell for certain how things turn out."""
    for name in reading.doubted:
        if name == reading.columns.terminal and not _endings_have_own_rows(reading):
            leak = "is also the terminal column"
        else:
            keys = keys_of(reading.table, name)[reading.order.rows]
            leak = _marks_ending(reading, name, keys) or _foretells(reading, keys)
        if leak:
            raise InputError(
                "state_leaks",
                f"The state column {name!r} {leak}, so it seems to give the outcome away. Leave it out of "
                "`columns.state`. If it really was known before each step, list it in `columns.confirmed`.",
            )
    return reading


def _endings_have_own_rows(reading: Reading) -> bool:
    """Then the terminal rows are no states."""
    return reading.is_log and (reading.columns.terminal_row == "own_row" or reading.columns.reward_on == "arrival")


def _marks_ending(reading: Reading, name: str, keys: Floats) -> str:
    """A lone column may well have a last stage, and a countdown its last step, so only a flag or a status leaks."""
    ends = reading.terminal[reading.order.rows]
    if min(ends.sum(), (~ends).sum()) < ENOUGH or _endings_have_own_rows(reading):
        return ""
    rewards = np.nan_to_num(reading.rewards[reading.order.rows])
    if rewards.any() and not rewards[ends].any():  # such rows only show the ending, which is rightly worth 0
        return ""
    if levels_of(keys, FEW_LEVELS) is None:
        keys = np.isfinite(keys) * 1.0
    if np.isin(keys[~ends], np.unique(keys[ends])).mean() > 1 - NEARLY_ALL or _purity(keys, ends) < NEARLY_ALL:
        return ""
    on_schedule = reading.is_ordered and np.ptp(places(reading.first)[ends]) == 0
    is_flag = np.ptp(np.nan_to_num(keys[~ends], posinf=-1)) == 0 and not on_schedule
    word = cell(reading.table, name, reading.order.rows[ends.argmax()])
    is_status = len(reading.state) > 1 and (is_flag or suggests(name, "status"))
    return "shows which steps are endings" if is_status or suggests(word, "ending") else ""


def _foretells(reading: Reading, keys: Floats) -> str:
    """What a column's value in an episode's first row tells for certain of the whole episode."""
    first, last = reading.first, reading.last
    if not reading.is_ordered or first.sum() < 2 * ENOUGH or first.mean() > 0.8:
        return ""
    opening, ended, lengths = keys[first], reading.ends[last], places(first)[last]
    # A contract's term fixes when it ends, but nothing known at the start fixes when its record is cut off as well.
    if all(len(np.unique(lengths[among])) > 2 for among in (ended, ~ended)) and _mostly_one(opening - lengths):
        return "holds the number of rows that its episode has"
    if not is_steady(keys, first) or not opens_run(opening)[1:].any():
        return ""
    rewards = np.nan_to_num(reading.rewards[reading.order.rows])
    totals = np.add.reduceat(rewards, np.flatnonzero(first))
    if ((lengths > 0) & (totals != 0)).sum() >= ENOUGH and np.isclose(opening, totals, rtol=1e-3).mean() >= NEARLY_ALL:
        return "holds its episode's total reward"
    status = opening if levels_of(opening, FEW_LEVELS) is not None else np.isfinite(opening) * 1.0
    if _purity(status, ended) >= 0.9 and lengths[ended].any():  # a state that ends at once foretells nothing
        return "is the same on all the rows of an episode and tells whether it ends, like a final status"
    if not rewards[~last].any() and _purity(status[ended], rewards[last][ended] > 0) >= NEARLY_ALL:
        return "is the same on all the rows of an episode and tells its final reward, like a final status"
    return ""


def _mostly_one(values: Floats) -> bool:
    return bool(np.isfinite(usual := np.median(values)) and (values == usual).mean() >= NEARLY_ALL)


def _purity(keys: Floats, outcome: Flags) -> float:
    """The share of the outcome's variance that the keys explain, or 0 if either outcome is rare."""
    if min(outcome.sum(), (~outcome).sum()) < ENOUGH:
        return 0.0
    codes = np.unique(keys, return_inverse=True)[1]
    return float((np.bincount(codes, outcome) / np.bincount(codes))[codes].var() / outcome.var())
