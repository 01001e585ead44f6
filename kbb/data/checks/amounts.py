"""Is a reward lost, or a column that weighs or stretches the rows taken or ignored unasked?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.data.checks.evidence import ENOUGH, ambiguous, keys_of, thinned
from kbb.data.conventions import suggests
from kbb.data.header import Header
from kbb.data.reading import Reading, is_steady
from kbb.data.roles import as_list
from kbb.errors import InputError
from kbb.tables import name_key

TOLERATED = 0.02  # how far weights may move a mean, as a share of its size or spread, and still not matter


def last_rewards(reading: Reading) -> Reading:
    """The rewards of a log should lie on rows that are steps."""
    columns, rows = reading.columns, reading.order.rows
    if not reading.is_log or columns.reward_on == "arrival":
        return reading
    size = np.abs(np.nan_to_num(reading.rewards[rows]))
    shows_end = reading.over[rows] | (reading.ends & (columns.terminal_row == "own_row"))
    if columns.reward_on is None and size[shows_end].any() and not size[reading.first & ~shows_end].any():
        return reading.amended(reward_on="arrival", terminal_row="own_row")
    lost = reading.last & ~reading.ends & ~reading.truncated[rows]
    if columns.stops or reading.given.terminal == "" or not size[lost & ~reading.first].any():
        return reading
    before = np.append(lost[1:], False) & ~reading.last
    is_most = np.count_nonzero(size[lost]) >= ENOUGH and size[lost].sum() > size[~lost].sum() / 10
    if (is_most and before.any() and size[lost].mean() > 5 * size[before].mean()) or (
        not size[~lost].any() and np.count_nonzero(size[lost]) > 1
    ):
        raise InputError(
            "rewards_unused",
            f"Much or all of {columns.reward!r} lies on the last rows of episodes, which are no steps unless they are "
            "endings. Set `columns.stops` to 'endings' if episodes end at their last rows, and `columns.reward_on` to "
            "'arrival' if a row's reward was earned on the way to it. If neither, set `columns.stops` to 'cut_offs'.",
        )
    return reading


def _quantities(reading: Reading) -> Iterator[tuple[str, Floats]]:
    """The spare columns of numbers that are 0 or more. One with a next value describes the state."""
    header = Header(reading.table.info)
    for name in reading.spare:
        if reading.table.kind(name) == "number" and not header.next_of(name):
            values = keys_of(reading.table, name)
            if values.min() >= 0:
                yield name, values


def durations(reading: Reading) -> Reading:
    """A column called `duration` is the step's if it is the time until the next row, and not if it is the episode's."""
    if reading.columns.duration is not None or reading.gamma == 1:
        return reading
    if not (name := next((name for name in reading.spare if name_key(name) == "duration"), None)):
        return reading
    values = dict(_quantities(reading)).get(name)
    if values is None or (values[np.isfinite(values)] == 1).all():
        return reading
    spans = values[reading.moves[0]]
    if len(spans) >= ENOUGH and np.isfinite(spans).all():
        if reading.times is not None:
            lapses = np.diff(reading.times[reading.moves], axis=0)[0]
            if np.allclose(lapses, spans, rtol=0.01):
                return reading.amended(duration=name)
            is_calendar = suggests(reading.columns.time, "calendar") and not suggests(reading.columns.time, "step")
            if is_calendar and lapses.max() < 1.25 * lapses.min():
                return reading
        if is_steady(values[reading.order.rows], reading.first) and spans.min() < spans.max():
            return reading
    raise ambiguous(
        f"Column {name!r} may be the length of each step, or only describe it. Set `columns.duration` to {name!r} to "
        'discount each step by gamma to that power, or to "" to ignore it.'
    )


def weights(reading: Reading) -> Reading:
    """Rows should count alike, unless a column says otherwise and that would change the answer."""
    columns = reading.columns
    if columns.weight or columns.count or (columns.weight is not None and columns.count is not None):
        return reading
    choices = _tallied(reading)
    for name, values in _quantities(reading) if choices is not None or _named(reading) else ():
        role = "count" if suggests(name, "count") else "weight"
        if getattr(columns, role) is not None or not np.isfinite(values).all() or values.min() == values.max():
            continue
        whole = not (values % 1).any()
        if choices is not None:
            sums = np.bincount(choices, values)
            if np.allclose(sums, 1, atol=0.02) or np.allclose(sums, 100, atol=2):
                raise ambiguous(
                    f"Column {name!r} is the probability of each row among those of its state, so the table is a spec "
                    "and not a log. Import it as a spec for an exact answer, or set `columns.weight` to "
                    f'{name!r}. If the rows are observed steps, set `columns.weight` to "".'
                )
            if whole and role == "count":
                return reading.amended(count=name)
        if suggests(name, "count"):
            suspect = whole and _could_be_counts(reading, values)
        elif suggests(name, "share"):
            suspect = name_key(name).startswith("w") or _could_be_counts(reading, values)
        else:
            is_row_number = len(np.unique(values)) == len(values) == np.ptp(values) + 1
            suspect = choices is not None and not is_row_number and columns.count is None
        if suspect and _matters(reading, values):
            uses = f"`columns.count` to {name!r} if a row stands for so many rows, " * whole
            raise ambiguous(
                f"Column {name!r} may say how much each row counts, which would change the answer. Set {uses}"
                f'`columns.weight` to {name!r} to weigh the rows by it, or `columns.{role}` to "" to ignore it.'
            )
    return reading


def tallies(reading: Reading) -> Reading:
    """A table of counts must be known for one before its rows are taken to follow each other."""
    return weights(reading) if not reading.is_log and _may_be_listed(reading) else reading


def _may_be_listed(reading: Reading) -> bool:
    """Whether the rows may be a list of outcomes, and not steps in order."""
    if reading.columns.episode:
        return False
    return not reading.needs_order if reading.is_log else not reading.chains or reading.is_broken(reading.chains)


def _named(reading: Reading) -> bool:
    return any(suggests(name, "count") or suggests(name, "share") for name in reading.spare)


def _codes(reading: Reading, names: list[str]) -> Ints:
    """(n,) a code for each combination of the columns' cells."""
    codes = np.zeros(reading.table.rows, np.int64)
    for name in names:
        levels = np.unique(keys_of(reading.table, name), return_inverse=True)[1]
        codes = np.unique(codes * (levels.max() + 1) + levels, return_inverse=True)[1]
    return codes


def _recur(reading: Reading) -> bool:
    """Whether states recur, as they must in a table of counts."""
    samples = (thinned(keys_of(reading.table, name)) for name in reading.state)
    return all(len(np.unique(keys)) <= 0.8 * len(keys) for keys in samples)


def _tallied(reading: Reading) -> Ints | None:
    """Each row's state and action as a code, if no outcome is listed twice though in a log some would be."""
    columns = reading.columns
    if reading.is_log or not reading.spare or not _may_be_listed(reading) or not _recur(reading):
        return None
    left = _codes(reading, [*reading.state, *as_list(columns.action)])
    reached = _codes(reading, [*(columns.next_state or []), *as_list(columns.terminal)])
    sizes, outcomes = np.bincount(left), reached.max() + 1
    repeats_by_chance = (sizes * (sizes - 1) / 2).sum() / outcomes
    return left if repeats_by_chance >= 0.5 and len(np.unique(left * outcomes + reached)) == len(left) else None


def _could_be_counts(reading: Reading, values: Floats) -> bool:
    """Whether whole episodes have one value each, or independent rows never repeat though their states do."""
    if not _may_be_listed(reading):
        return reading.has_episodes and is_steady(values[reading.order.rows], reading.first)
    return _recur(reading) and _codes(reading, reading.table.names).max() + 1 >= 0.9 * reading.table.rows


def _matters(reading: Reading, values: Floats) -> bool:
    """Whether weighing the rows moves the mean of the reward, the endings or any state column."""
    names = [*reading.state, *(reading.columns.next_state or [])]
    for cells in (reading.rewards, reading.terminal | reading.over, *(keys_of(reading.table, name) for name in names)):
        known = np.isfinite(cells)
        cells, weight = cells[known].astype(float), values[known]
        if not weight.any() or cells.min() == cells.max():
            continue
        if abs(np.average(cells, weights=weight) - cells.mean()) > TOLERATED * min(cells.std(), np.abs(cells).mean()):
            return True
    return False
