"""The log layout, in which a row's next state is its episode's next row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.data.blanks import carried_forward
from kbb.data.order import Order, closes_run, places, refuse_ties
from kbb.data.reading import Reading, after_first, is_steady
from kbb.data.spans import is_dated, stretches
from kbb.data.steps import Notes, Steps
from kbb.errors import InputError
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns

MANY_CUT_OFFS = 20


def log_steps(reading: Reading, notes: Notes) -> Steps:
    table, columns, rewards = reading.table, reading.columns, reading.rewards
    if columns.carried:
        table = carried_forward(table, columns.carried, Order(reading.order.rows, reading.first))
    terminal, over = reading.terminal.copy(), reading.over  # `over` rows only show an ending
    rows, opens = reading.order
    if reading.times is not None and reading.needs_order:
        refuse_ties(table, columns, reading.order, reading.times)
    terminal[rows[:-1][over[rows[1:]] & ~opens[1:]]] = False  # the ending is in the row that follows
    if columns.terminal_row == "own_row":
        over = over | terminal
    if columns.episode and reading.needs_order and columns.after_end != "new_episode":
        rows, opens = _without_padding(rows, opens, terminal | over, rewards, columns, notes)
    closes = (terminal | over | (reading.closes & ~(reading.flagged & reading.terminal)))[rows]
    opens = opens | np.append(False, closes[:-1])[: len(rows)]

    hollow = opens & over[rows]
    notes.leave_out(rows[hollow], "The row shows an ending that no step leads to.")
    rows, opens = rows[~hollow], opens[~hollow]
    _check_spare_rewards(Rows(table, rows), opens, over[rows], rewards[rows], columns, notes)
    if reading.needs_order:
        _note_gaps(reading, rows, opens, notes)
    else:  # a last row needs no next state to be a step
        terminal[rows[closes_run(opens) & ~np.isnan(rewards[rows])]] = True
    steps = _link(Rows(table, rows), opens, terminal[rows], over[rows], columns, reading.has_episodes, notes)
    if steps.cut_offs < MANY_CUT_OFFS or columns.terminal_row == "own_row" or not reading.needs_order:
        return steps
    return _with_matched_endings(steps, rows, opens, reading)


def _with_matched_endings(steps: Steps, rows: Ints, opens: Flags, reading: Reading) -> Steps:
    """An ending always gives a transition, but a survivor only if the next row is there, which overstates endings.

    So each period's endings count by the share of its survivors that give one, and the last period's are unmatched.
    Only a last period with both endings and survivors shows that a cut-off row is known to have survived its step.
    """
    times = np.full(reading.table.rows, -np.inf)
    times[rows] = places(opens) if reading.times is None else reading.times[rows]
    cut_offs = np.delete(steps.states.rows, steps.state_index)
    periods, lost = np.unique(times[cut_offs[~np.isnan(reading.rewards[cut_offs])]], return_counts=True)
    of_step, last = times[steps.leaving.rows], times.max()
    unmatched = (of_step == last) & steps.ended
    if not unmatched.any() or lost[periods == last].sum() < MANY_CUT_OFFS:
        return steps
    if len(periods) == 1:
        return replace(steps, unmatched=unmatched)
    period = np.searchsorted(periods, of_step)
    affected = (periods[period] == of_step) & ~unmatched
    linked = np.bincount(period[affected & ~steps.ended], minlength=len(periods)).clip(min=1)
    share = np.where(affected & steps.ended, (linked / (linked + lost))[period], 1)
    return replace(steps, unmatched=unmatched, matched_share=share)


def _link(
    rows: Rows, opens: Flags, terminal: Flags, over: Flags, columns: Columns, has_episodes: bool, notes: Notes
) -> Steps:
    last = closes_run(opens)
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
        state_index=state_of[step],
        next_index=state_of[step] + ~ended,
        ended=ended,
        episode=np.cumsum(opens & leaves)[step] - 1,
        start=state_of[starts],
        start_row=step_of[starts],
        reward_rows=rows.rows[step + (columns.reward_on == "arrival")],
        episodes=int(opens.sum()),
        cut_offs=int(cut_off.sum()),
        first_states=has_episodes,
    )


def _without_padding(
    rows: Ints, opens: Flags, ends: Flags, rewards: Floats, columns: Columns, notes: Notes
) -> tuple[Ints, Flags]:
    """Rows after an ending are padding if they all repeat it or earn nothing. Otherwise their owners came back."""
    ends = ends[rows]
    late = after_first(ends, opens)
    if not late.any():
        return rows, opens
    earning = late & (np.nan_to_num(rewards[rows]) != 0)
    if is_steady(ends, opens) and (earning.any() or (ends & opens).sum() >= MANY_CUT_OFFS):
        raise InputError(
            "terminal_repeated",
            f"{notes.name(rows[late])} came after the episode ended. {columns.terminal!r} is the same on all the rows "
            "of each episode, like a final status. Set `columns.stops` to 'final_status' if the episodes that it marks "
            "end at their last rows.",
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
    if columns.reward_on != "arrival":
        problem = (
            f"only shows how its episode ended, but has a {columns.reward!r}, which no step would earn. If rewards "
            "are recorded on reaching a state, set `columns.reward_on` to 'arrival'. If such a row is a last step, "
            "set `columns.terminal_states` to [] and mark endings with `columns.terminal` or `columns.stops`."
        )
        refuse_any(over & earned, rows, "reward_after_end", problem)
    elif (opens & earned).any():
        notes.warn(
            "reward_before_start",
            f"{notes.name(rows.rows[opens & earned])} opened an episode with a reward. Rewards are taken to be earned "
            "on arrival, so it is not part of the episode's value.",
        )


def _note_gaps(reading: Reading, rows: Ints, opens: Flags, notes: Notes) -> None:
    """Gaps that were too few to refuse, or that no discount depends on."""
    name, follows = reading.columns.time, np.flatnonzero(~opens)
    if not name or reading.times is None or reading.columns.duration is not None or not len(follows):
        return
    times = reading.times[rows[np.stack([follows - 1, follows])]]
    if len(gaps := follows[stretches(times, is_dated(reading.table, name)) > 0]):
        notes.warn(
            "time_gaps",
            f"{notes.name(rows[gaps])} came after a gap in {name!r} of another length than usual. Each gap counts as "
            f"one step; to discount by the time gone by, set `columns.duration` to {name!r}.",
        )
