"""Are the rows steps at all, or whole episodes?"""

from __future__ import annotations

import numpy as np

from kbb.data.checks.episodes import TELLING_ROWS, is_id
from kbb.data.checks.evidence import ENOUGH, NEARLY_ALL, Motion, ambiguous, keys_of
from kbb.data.conventions import suggests
from kbb.data.order import opens_run
from kbb.data.reading import Reading


def one_row_each(reading: Reading) -> Reading:
    """A table with one row for each customer holds no steps."""
    rows, columns = reading.order.rows, reading.columns
    if not reading.is_log or reading.closes.mean() >= NEARLY_ALL or len(rows) < ENOUGH or columns.episode == "":
        return reading
    if columns.episode:
        if reading.order.opens.mean() < NEARLY_ALL:
            return reading
        sign, otherwise = f"Nearly every {columns.episode!r} has a single row", ""
    else:
        owner = next((name for name in reading.spare if _is_one_id_each(reading, name)), None)
        if len(rows) < TELLING_ROWS:
            if not suggests(owner, "owner"):
                return reading
        elif (not owner and reading.flagged.sum() < ENOUGH) or _are_steps(reading):
            return reading
        sign = f"Every row has its own {owner!r}" if owner else "No row's state tells anything of the next row's"
        otherwise = (
            " If they are steps out of order, set `columns.episode` and `columns.time`. If each row does lead to the "
            'next, set `columns.episode` to "".'
        )
    raise ambiguous(
        f"{sign}, so the rows seem to be whole episodes and not steps. If so, set `columns.layout` to 'spells' and "
        f"`columns.length` to the column of steps so far, or use gamma 0 to value one step.{otherwise}"
    )


def _is_one_id_each(reading: Reading, name: str) -> bool:
    if suggests(name, "serial") or not (is_id(name) or reading.table.kind(name) == "text"):
        return False
    keys = keys_of(reading.table, name)
    return bool(np.isfinite(keys).all() and not (keys % 1).any() and len(np.unique(keys)) >= NEARLY_ALL * len(keys))


def _are_steps(reading: Reading) -> bool:
    """Whether a row tells more of the next than of those further on, or endings are followed by first states.

    Neighbours in a sorted table are alike too, but no more so than rows a little way apart.
    """
    rows = reading.order.rows
    rises = {name: np.diff(keys_of(reading.table, name)[rows].clip(max=1e300)) for name in reading.state}
    if opens_run(reading.flagged[rows]).sum() == 2 and reading.flagged.sum() >= ENOUGH:  # sorted by how they ended
        return False
    if not any(rise.any() for rise in rises.values()):  # one state is the same in any order
        return True
    unsorted = [name for name, rise in rises.items() if rise.min() < 0 < rise.max() or (rise != 0).mean() > NEARLY_ALL]
    motion, lag = Motion.of(reading, unsorted), max(5, len(rows) // 200)
    if motion.surprise(np.stack([rows[:-lag], rows[lag:]]), reading.moves, sure=3).any():
        return True
    return bool(motion.surprise(reading.moves_at(reading.last), reading.moves_at(np.roll(reading.last, -lag))).any())
