"""What follows an ending? A recorder may write rows there that are no steps."""

from __future__ import annotations

import numpy as np

from kbb.data.checks.evidence import ENOUGH, Motion, ambiguous
from kbb.data.order import opens_run
from kbb.data.reading import Reading


def rows_after_endings(reading: Reading) -> Reading:
    """The row after an ending should begin an episode, and not stay at the ending."""
    if reading.columns.after_end or reading.closes[:-1].sum() < ENOUGH or not reading.is_ordered:
        return reading
    if _repeats_endings(reading):
        raise ambiguous(
            f"The terminal column {reading.columns.terminal!r} stays true for runs of rows that remain where the "
            "episode ended. Set `columns.after_end` to 'padding' if it ended at the first of them, or to 'new_episode' "
            'if each is an episode of one step. If it went on earning there, set `columns.terminal` to "".'
        )
    if _has_reset_steps(reading):
        raise ambiguous(
            f"After each ending comes a row that earns 0 and jumps from the final state to a first one, such as "
            f"{reading.table.row_name(int(reading.closes.argmax()) + 1)}. Set `columns.after_end` to 'reset' to leave "
            "out these dummy steps, which an automatic reset writes, or to 'new_episode' if they are real steps."
        )
    return reading


def _repeats_endings(reading: Reading) -> bool:
    if reading.columns.episode or not reading.columns.terminal:  # with ids, such rows are known to be padding
        return False
    rows = reading.order.rows
    ends, going = reading.flagged[rows], ~reading.truncated[rows]
    again = np.append(ends[1:], False)
    entries = ends & opens_run(ends) & going & again
    if entries.sum() < 3 or again[ends & going].mean() < max(0.6, again[~ends].mean() + 0.4 if not ends.all() else 1):
        return False
    motion, stays = Motion.of(reading), reading.moves_at(entries)
    restarts = np.resize(rows[opens_run(ends) & ~ends], stays.shape[1])
    return motion.distance(stays) < motion.distance(np.stack([stays[0], restarts])) / 2


def _has_reset_steps(reading: Reading) -> bool:
    """The file's first row follows no reset, so it shows what a real first step is like."""
    closes, rewards = reading.closes, reading.rewards
    suspects = np.flatnonzero(closes[:-2]) + 1
    if len(suspects) < ENOUGH or closes[suspects].any() or np.nan_to_num(rewards[suspects]).any():
        return False
    if not (np.diff(reading.moves, axis=0) == 1).all():
        return False
    if not reading.is_log and not reading.pairs.leads(suspects - 1, suspects).all():
        return False
    motion, first = Motion.of(reading), np.zeros_like(suspects)
    jump, usual = motion.distance(np.stack([suspects, suspects + 1])), motion.distance(reading.moves)
    to_suspects, to_starts = (motion.distance(np.stack([first, rows])) for rows in (suspects, suspects + 1))
    stays_at_ending = motion.distance(np.stack([suspects - 1, suspects])) < jump / 2
    first_is_real = to_starts < to_suspects / 2 or motion.distance(np.array([[0], [1]])) < jump / 2 > usual
    return stays_at_ending and (first_is_real or bool(np.nan_to_num(rewards[0]) and jump > 1.5 * usual))
