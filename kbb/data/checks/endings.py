"""How do episodes stop? One that ended earns nothing more, and one that was cut off goes on unseen."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kbb.arrays import Flags
from kbb.data.checks.evidence import ENOUGH, NEARLY_ALL, Motion, ambiguous, cell, keys_of, levels_of
from kbb.data.conventions import DONE_NAMES, ENDINGS, suggests
from kbb.data.order import closes_run, opens_run, places
from kbb.data.reading import Reading, flags_of, is_steady
from kbb.data.roles import as_list
from kbb.errors import InputError
from kbb.functions.sources import Rows
from kbb.tables import name_key

FEW_LEVELS = 12
UNLIKELY = np.log(1e-4)
TOLERATED = 0.02  # the share of the value that may hang on how stops are read


def inverted_flag(reading: Reading) -> Reading:
    """The `terminal` column should not be true on all rows but last ones."""
    columns = reading.columns
    if columns.terminal and columns.episode and not columns.terminal_values and not columns.stops:
        flagged, going = reading.flagged[reading.order.rows], ~closes_run(reading.order.opens)
        if going.sum() >= ENOUGH and flagged[going].all() and not flagged.all():
            raise ambiguous(
                f"Column {columns.terminal!r} is false only on the last rows of episodes, so it seems to say that they "
                "go on. Set `columns.terminal_values` to [false] if they end where it is false, or else to [true]."
            )
    return reading


def terminal_column(reading: Reading) -> Reading:
    """A `terminal` column that was taken by its name should mark last rows, and only those that are endings."""
    columns, name = reading.columns, reading.columns.terminal
    if not name or reading.given.terminal or columns.stops or not reading.is_ordered:
        return reading
    flagged, last = reading.flagged[reading.order.rows], closes_run(reading.order.opens)
    if columns.episode:
        resumed = flagged & ~last & ~np.append(flagged[1:], True)
        if resumed.sum() > max(ENOUGH, 0.6 * flagged.sum()):
            raise ambiguous(
                f"Most rows that are {name!r} are followed by more with the same {columns.episode!r}. Set "
                f'`columns.terminal` to {name!r} if a new episode begins after each, or to "" if it is no ending.'
            )
    if not columns.truncated and name_key(name) in DONE_NAMES:
        lengths = places(reading.first)[reading.last & flagged]
        at_limit, before = ((lengths == lengths.max(initial=0) - back).sum() for back in (0, 1))
        if ENOUGH + 3 * before <= at_limit < len(lengths) and lengths.max() >= 5 and not _has_clock(reading):
            raise ambiguous(
                f"Column {name!r} is true for all {at_limit:,} episodes that reach step {lengths.max() + 1}, as at a "
                "time limit. Set `columns.stops` to 'early_endings' if those were only cut off, or `columns.terminal` "
                f"to {name!r} if they ended."
            )
    return reading


def _has_clock(reading: Reading) -> bool:
    """Whether some state column ticks, and so can tell that time is up."""
    ticks = (np.diff(keys_of(reading.table, name)[reading.moves], axis=0) for name in reading.state)
    with np.errstate(invalid="ignore"):
        return any(tick.size and tick.all() and np.allclose(tick, tick[0, 0]) for tick in ticks)


def _is_open(reading: Reading) -> bool:
    """Whether the user has left it open how episodes end."""
    given = reading.given
    return given.terminal is None and given.terminal_states is None and given.stops is None


def _unexplained(reading: Reading) -> Flags:
    """(k,) the last rows that say nothing of why they are last."""
    return reading.last & ~reading.closes[reading.order.rows]


def final_states(reading: Reading) -> Reading:
    """With one column of labels and nothing else to mark endings, a state that is reached and never left is one."""
    name, *others = reading.state
    if others or reading.columns.terminal or not _is_open(reading) or name not in (reading.columns.categorical or []):
        return reading
    rows = reading.order.rows
    if reading.is_log:
        labels, codes = Rows(reading.table, rows).labels(name)
        left, reached = codes[~reading.last], codes[_unexplained(reading) & ~reading.first]
        if not isinstance(reading.columns.reward, str):  # staying dead is not to earn the reward of every step
            is_ending = np.array([name_key(text or "") in ENDINGS for text in labels])
            left = codes[~reading.last & (closes_run(opens_run(codes)) | ~is_ending[codes])]
    else:
        labels, codes = Rows(reading.table, rows, rows, reading.pairs.next_names).labels(name)
        left, reached = codes[: len(rows)], codes[len(rows) :][~reading.truncated[rows]]
    arrivals = np.bincount(reached, minlength=len(labels)) * (np.bincount(left, minlength=len(labels)) == 0)
    evident = np.zeros(len(labels), bool)
    if arrivals.any() and reading.is_log:
        early = np.bincount(codes[reading.last & ~reading.at_edge], minlength=len(labels))
        evident = (arrivals * np.log(reading.last.mean()) < UNLIKELY) & (early > arrivals / 2)
    elif arrivals.any():  # the oldest tenure is never left either, so a number is not enough
        evident = (arrivals >= 2 * ENOUGH) & (reading.table.kind(reading.pairs.next_names[name]) == "text")
    found = [
        text
        for text, count, sure in zip(labels, arrivals, evident, strict=True)
        if text and count and (sure or name_key(text) in ENDINGS)
    ]
    if found:
        return reading.amended(terminal_states=found)
    if not reading.is_ordered and arrivals.max() >= 2 * ENOUGH and (text := labels[arrivals.argmax()]):
        raise ambiguous(
            f"State {text!r} is reached {arrivals.max():,} times and never left. Set `columns.terminal_states` to "
            f"[{text!r}] if episodes end there, or to [] if they go on unseen."
        )
    return reading


def _marks(reading: Reading, names: list[str]) -> Iterator[tuple[str, Flags, list[str]]]:
    """Each column with values that only last rows have, those rows, and the values, which are [] for any at all."""
    rows, last = reading.order.rows, reading.last
    for name in names:
        keys = keys_of(reading.table, name)[rows]
        filled = np.isfinite(keys)
        if (levels := levels_of(keys, FEW_LEVELS)) is None:
            groups = [filled]
        else:
            groups = [keys == level for level in levels[np.isfinite(levels)]]
        groups = [group for group in groups if last[group].sum() >= NEARLY_ALL * group.sum() > 0]
        if groups and (marked := np.logical_or.reduce(groups)).sum() * np.log(last.mean()) < UNLIKELY:
            values = (
                [] if levels is None else [cell(reading.table, name, rows[group.argmax()]) or "" for group in groups]
            )
            yield name, marked, values


def _says(reading: Reading, name: str, marked: Flags, values: list[str], hint: str) -> bool:
    """Whether the values have the hint's words, or the column's name has and it is true or filled where `marked`."""
    if values and all(suggests(value, hint) and not suggests(value, "negation") for value in values):
        return True
    if not suggests(name, hint) or suggests(name, "negation"):
        return False
    try:
        return bool((flags_of(reading.table, name)[reading.order.rows] == marked).all())
    except InputError:
        return reading.table.kind(name) == "time"


def marks(reading: Reading) -> Reading:
    """A column that marks last rows says that they are endings, or that they are cut-offs."""
    columns = reading.columns
    if not _is_open(reading):
        return reading
    named = [] if columns.terminal or columns.terminal_states else [n for n in reading.spare if suggests(n, "ending")]
    if not reading.is_ordered or reading.last.sum() == 1:
        return _refuse_untested(reading, named)
    stops = _unexplained(reading)
    early = stops & ~reading.at_edge
    for name, marked, values in _marks(reading, [*reading.spare, *reading.state] if early.sum() >= 3 else named):
        explains = (marked & early).sum() >= max(3, (marked & stops).sum() / 5)
        if not (explains or (name in named and (marked & stops).any())) or (columns.terminal and name in reading.state):
            continue
        if _says(reading, name, marked, values, "cut_off"):
            if not (early & ~marked).any():
                return reading.amended(stops="cut_offs")
            continue
        # A mark on every last row, where all stop together, may only say that the record stops.
        is_tested = name in reading.spare and not columns.terminal and (explains or (stops & ~marked).any())
        if is_tested and _says(reading, name, marked, values, "ending"):
            as_it_is = not values or _says(reading, name, marked, [], "ending")
            return reading.amended(terminal=name, terminal_values=None if as_it_is else values)
        if columns.terminal or not values:
            ended = "`columns.stops` to 'early_endings'"
        else:
            ended = f"`columns.terminal` to {name!r} and `columns.terminal_values` to {values}"
        raise ambiguous(
            f"Column {name!r} is {' or '.join(map(repr, values)) or 'filled'} only on the last rows of episodes. If "
            f"they ended there, set {ended}{', and leave it out of the state' * (name in reading.state)}. If they "
            "were only cut off, set `columns.stops` to 'cut_offs'."
        )
    return reading


def _refuse_untested(reading: Reading, named: list[str]) -> Reading:
    """With no last rows to compare, a flag that is named like an ending is one unless the state outlives it."""
    for name in named:
        if levels_of(keys := keys_of(reading.table, name), 3) is None or keys.min() == keys.max():
            continue
        raised = (keys != np.median(keys))[reading.order.rows]
        if not reading.is_ordered or not Motion.of(reading).remembers(reading.moves_at(raised)):
            raise ambiguous(
                f"Column {name!r} may mark endings. If so, set `columns.terminal` to {name!r}, with "
                '`columns.terminal_values` unless true marks them. If nothing ends, set it to "".'
            )
    return reading


def unexplained_stops(reading: Reading) -> Reading:
    """With nothing to mark endings, episodes should run until the log stops."""
    if reading.columns.terminal or reading.columns.stops or not _is_open(reading) or not reading.is_ordered:
        return reading
    early = _unexplained(reading) & ~reading.at_edge
    hazard = reading.gamma * early.mean()
    if early.sum() < 5 or hazard < TOLERATED * (1 - reading.gamma + hazard):
        return reading
    if not reading.is_log and not reading.columns.episode and Motion.of(reading).remembers(reading.moves_at(early)):
        return reading  # one path, with rows missing
    status = _final_status(reading, early)
    raise InputError(
        "ambiguous_stops",
        f"{early.sum():,} of the {reading.last.sum():,} episodes stop before the log does, and nothing says whether "
        "they ended. Set `columns.stops` to 'early_endings' if they did, to 'endings' if every episode did, or to "
        "'cut_offs' if they went on unseen. Or set `columns.terminal` to a column that marks endings"
        + (
            f": {status!r} seems to, for whole episodes, which `columns.stops` 'final_status' allows."
            if status
            else "."
        ),
    )


def _final_status(reading: Reading, early: Flags) -> str | None:
    """A column that is steady in each episode, and sets apart those that stop early."""
    for name in reading.spare:
        keys = keys_of(reading.table, name)[reading.order.rows]
        if is_steady(keys, reading.first):
            keys = keys if levels_of(keys, FEW_LEVELS) is not None else np.isfinite(keys)
            others = keys[reading.last & ~early]
            if suggests(name, "ending") or np.isin(others, keys[early]).mean() < 0.5:
                return name
    return None


def terminal_rows(reading: Reading) -> Reading:
    """A terminal row of a log is its episode's last step, unless such rows plainly record none."""
    columns = reading.columns
    if not reading.is_log or columns.terminal_row:
        return reading
    rewards = reading.rewards[reading.terminal]
    own_row = columns.reward_on == "arrival" or (len(rewards) > 1 and np.isnan(rewards).all())
    if not own_row and len(rewards) and not np.nan_to_num(rewards).any():
        for name in as_list(columns.action)[:1]:
            idle = reading.table.labels(name).is_null().to_numpy(zero_copy_only=False)
            own_row = idle[reading.terminal].all() and not idle.all()
    return reading.amended(terminal_row="own_row" if own_row else "last_step")
