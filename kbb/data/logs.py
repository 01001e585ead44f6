"""The log layout, in which a row's next state is its episode's next row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.data.doubts import refuse_joined_ids, refuse_unasked_order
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
    times_of,
)
from kbb.errors import InputError
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns
from kbb.tables import Table

MANY_CUT_OFFS = 20
GAP = 1.5  # times the usual step, which leaves room for months of unequal length


def terminal_row_of(table: Table, columns: Columns) -> str:
    """What a terminal row is, where the user has not said: a step, unless such rows plainly record none."""
    if columns.reward_on == "arrival":
        return "own_row"
    terminal = terminal_flags(table, columns)
    rewards = table.numbers(columns.reward or "")[terminal]
    if not len(rewards) or np.nan_to_num(rewards).any():
        return "last_step"
    if len(rewards) > 1 and np.isnan(rewards).all():
        return "own_row"
    for name in as_list(columns.action)[:1]:
        idle = table.labels(name).is_null().to_numpy(zero_copy_only=False)
        if idle[terminal].all() and not idle.all():
            return "own_row"
    return "last_step"


def log_steps(table: Table, columns: Columns, notes: Notes) -> Steps:
    terminal, truncated = terminal_flags(table, columns), flags_of(table, columns.truncated)
    over = in_terminal_state(table, (columns.state or [])[0], columns)  # rows that only show an ending
    rewards = table.numbers(columns.reward or "")
    rows, opens = _ordered(table, columns, terminal | truncated | over)
    terminal[rows[:-1][over[rows[1:]] & ~opens[1:]]] = False  # the ending is in the row that follows
    if columns.terminal_row == "own_row":
        over |= terminal
    if columns.episode:
        rows, opens = _without_padding(rows, opens, terminal | over, rewards, columns, notes)
    closes = (terminal | truncated | over)[rows]
    opens[1:] |= closes[:-1]

    hollow = opens & over[rows]
    notes.leave_out(rows[hollow], "The row shows an ending that no step leads to.")
    rows, opens = rows[~hollow], opens[~hollow]
    _check_spare_rewards(Rows(table, rows), opens, over[rows], rewards[rows], columns, notes)
    _note_gaps(table, columns, rows, opens, notes)
    has_episodes = bool(columns.episode) or bool(closes.any())
    steps = _link(Rows(table, rows), opens, terminal[rows], over[rows], columns, has_episodes, notes)
    if steps.cut_offs < MANY_CUT_OFFS or columns.terminal_row == "own_row":
        return steps
    return replace(steps, unmatched=_unmatched_endings(steps, rows, opens, rewards, columns))


def _unmatched_endings(steps: Steps, rows: Ints, opens: Flags, rewards: Floats, columns: Columns) -> Flags | None:
    """The endings in the log's last period, if that period's survivors were recorded too but give no transitions."""
    table = steps.states.table
    times = np.full(table.rows, -np.inf)
    place = np.arange(len(rows))
    times[rows] = table.times(columns.time)[rows] if columns.time else place - np.maximum.accumulate(place * opens)
    last = times == times.max()
    unmatched = last[steps.leaving.rows] & steps.ended
    survivors = np.count_nonzero(last & ~np.isnan(rewards)) - unmatched.sum()
    return unmatched if unmatched.any() and survivors >= MANY_CUT_OFFS else None


def _link(
    rows: Rows, opens: Flags, terminal: Flags, over: Flags, columns: Columns, has_episodes: bool, notes: Notes
) -> Steps:
    last = np.append(opens[1:], True)[: len(opens)]
    cut_off = last & ~terminal & ~over
    notes.leave_out(
        rows.rows[cut_off & opens],
        "The row is all that its episode has, so it has no next state. It still counts as a first state.",
    )
    leaves = ~cut_off & ~over
    step = np.flatnonzero(leaves)
    ended = terminal[step] | np.append(over[1:], False)[step]
    state_of, step_of = np.cumsum(~over) - 1, np.where(leaves, np.cumsum(leaves) - 1, -1)
    starts = np.flatnonzero(opens if has_episodes else ~over)
    return Steps(
        states=Rows(rows.table, rows.rows[~over]),
        here=state_of[step],
        after=state_of[step] + ~ended,
        ended=ended,
        episode=np.cumsum(opens & leaves)[step] - 1,
        start=state_of[starts],
        start_row=step_of[starts],
        reward_rows=rows.rows[step + (columns.reward_on == "arrival")],
        episodes=int(opens.sum()),
        cut_offs=int(cut_off.sum()),
    )


def _ordered(table: Table, columns: Columns, closes: Flags) -> tuple[Ints, Flags]:
    """The rows in order, and whether each is the first with its id."""
    if columns.episode:
        ids = episode_ids(table, columns.episode)
    elif columns.time and _restarts(times_of(table, columns.time), closes):
        ids = np.cumsum(closes) - closes
    else:
        ids = np.zeros(table.rows, np.int32)
    rows = in_episode_order(table, columns, ids)
    if columns.episode is None:
        refuse_joined_ids(table, columns, rows, closes)
    if columns.time is None:
        refuse_unasked_order(table, columns, rows, ids if columns.episode else np.cumsum(closes) - closes)
    return rows, opens_run(ids[rows])


def _restarts(times: Floats, closes: Flags) -> bool:
    """Whether episodes follow each other in the file, each with a clock of its own."""
    return bool((np.diff(times)[~closes[:-1]] > 0).all()) and len(np.unique(times)) < len(times)


def _without_padding(
    rows: Ints, opens: Flags, ends: Flags, rewards: Floats, columns: Columns, notes: Notes
) -> tuple[Ints, Flags]:
    """Rows after an ending are padding if they all repeat it or earn nothing. Otherwise their owners came back."""
    ends = ends[rows]
    earlier: Ints = np.cumsum(ends) - ends
    late = earlier > np.maximum.accumulate(np.where(opens, earlier, 0))
    if not late.any():
        return rows, opens
    earning = late & (np.nan_to_num(rewards[rows]) != 0)
    if earning.any() and (opens_run(ends) <= opens).all():
        raise InputError(
            "terminal_repeated",
            f"{notes.name(rows[earning])} earned a reward after the episode ended. {columns.terminal!r} is the same "
            "on all the rows of each episode, like a final status. Make it true only where the episode ends.",
        )
    if ends[late].all() or not earning.any():
        notes.leave_out(rows[late], "The row comes after the end of its episode.")
        return rows[~late], opens[~late]
    returns = rows[1:][ends[:-1] & ~opens[1:]]
    notes.warn(
        "episode_resumed",
        f"{notes.name(returns)} came after a terminal row with the same {columns.episode!r}, and began a new episode.",
    )
    return rows, opens


def _check_spare_rewards(
    rows: Rows, opens: Flags, over: Flags, rewards: Floats, columns: Columns, notes: Notes
) -> None:
    """A reward that belongs to no step suggests that rewards follow the other convention."""
    earned = np.nan_to_num(rewards) != 0
    if columns.reward_on == "leaving":
        problem = (
            f"only shows how its episode ended, but has a {columns.reward!r}, which no step would earn. If rewards "
            "are recorded on reaching a state, set `columns.reward_on` to 'arrival'."
        )
        refuse_any(over & earned, rows, "reward_after_end", problem)
    elif (opens & earned).any():
        notes.warn(
            "reward_before_start",
            f"{notes.name(rows.rows[opens & earned])} opened an episode with a reward. Rewards are taken to be earned "
            "on arrival, so it is not part of the episode's value.",
        )


def _note_gaps(table: Table, columns: Columns, rows: Ints, opens: Flags, notes: Notes) -> None:
    if not columns.time or columns.duration or opens.all():
        return
    follows = np.flatnonzero(~opens)
    lapses = np.diff(table.times(columns.time)[rows])[follows - 1]
    if lapses.max() <= GAP * lapses.min():
        return
    gaps = follows[lapses > GAP * np.quantile(lapses, 0.5, method="lower")]
    if len(gaps):
        notes.warn(
            "time_gaps",
            f"{notes.name(rows[gaps])} came after a gap in {columns.time!r}. Each gap is discounted as one step; "
            "if it should count for more, add the missing rows or give `columns.duration`.",
        )
