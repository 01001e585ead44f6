"""Which columns of a table could play a role, by their names and their cells. `proposal` chooses among them."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kbb.arrays import Floats
from kbb.data.conventions import suggests
from kbb.data.layouts.paths import ARROW
from kbb.data.layouts.wide import stems_of
from kbb.data.order import by_episode, closes_run, episode_ids, opens_run, times_of
from kbb.data.roles import columns_taken
from kbb.errors import InputError
from kbb.question import Columns
from kbb.tables import Table

SAMPLE_ROWS = 20_000
MOST_LABELS = 50  # of a category that is worth listing, or putting into the state
LEAKY_CORRELATION = 0.7  # with a spell's length, past which a number is likely to have grown with it
YEARS = range(1800, 2100)

Roles = dict[str, Any]


def labels_of(table: Table, name: str) -> list[str]:
    """A column's labels in order, or none if they are too many to choose among."""
    if pc.count_distinct(table.column(name)).as_py() > 2 * MOST_LABELS:  # some may be spellings of one label
        return []
    found = pc.unique(table.labels(name)).drop_null().to_pylist()
    return sorted(found, key=lambda text: (len(text) * text.isdigit(), text)) if len(found) <= MOST_LABELS else []


def in_order(table: Table, episode: str | None, time: str) -> Floats:
    """(2, m) the times of each row and of the next in its episode."""
    times = times_of(table, time)
    ids = episode_ids(table, episode) if episode else np.zeros(table.rows, np.intp)
    rows, opens = by_episode(np.arange(table.rows), ids, times)
    goes_on = ~opens[1:]
    return np.array([times[rows[:-1][goes_on]], times[rows[1:][goes_on]]])


class Candidates:
    """Where several columns suit a role equally well, a method gives them all."""

    def __init__(self, table: Table, named: Columns) -> None:
        self.table, self.sample = table, next(table.slices(SAMPLE_ROWS))
        self.named: Roles = named.model_dump(exclude_none=True)
        usable = [column for column in table.info.columns if not column.problem and column.missing < table.rows]
        self.kinds = {column.name: column.type for column in usable}
        self.full = {column.name for column in usable if not column.missing}
        self.distinct = {name: pc.count_distinct(self.sample.column(name)).as_py() for name in self.kinds}

    def free(self, roles: Roles, hint: str | None = None, *kinds: str) -> list[str]:
        """The columns that have no role yet, with a name that gives the hint and of one of the kinds."""
        taken = columns_taken(roles)
        return [
            name
            for name, kind in self.kinds.items()
            if name not in taken and (not hint or suggests(name, hint)) and (not kinds or kind in kinds)
        ]

    def facts(self, roles: Roles) -> list[str]:
        """The free columns that could describe a state: no ids, dates, free text or endings."""
        return [
            name
            for name in self.free(roles, None, "number", "flag", "text")
            if 1 < self.distinct[name] <= (MOST_LABELS if self.kinds[name] == "text" else np.inf)
            and not (suggests(name, "id") or suggests(name, "ending") or self._numbers_rows(name))
        ]

    def owner(self) -> str | None:
        """The column of whose rows they are: by its name, or else the finest whose values come in blocks."""
        if "episode" in self.named:
            return self.named["episode"]
        labels = [
            name
            for name in self.free({}, None, "number", "text")
            if self._is_whole(name) and self.distinct[name] > 2
            if not any(suggests(name, hint) for hint in ("calendar", "length", "reward", "price"))
        ]
        many = [name for name in labels if self.distinct[name] > MOST_LABELS]
        ids = [name for name in labels if suggests(name, "id")]
        for found in (
            [name for name in labels if suggests(name, "owner") and (name in ids or name in many)],
            [name for name in labels if self._comes_in_blocks(name)],
            [name for name in dict.fromkeys(ids + many) if name in ids or self.kinds[name] == "text"],
        ):
            if found:
                return max(found, key=lambda name: (name in ids, self.repeats(name), self.distinct[name]))
        return None

    def repeats(self, name: str | None, times: float = 1.01) -> bool:
        """Whether the column's values come more than so many times each, on average."""
        return bool(name) and times * pc.count_distinct(self.table.column(name or "")).as_py() < self.table.rows

    def is_steady(self, name: str, owner: str) -> bool:
        pairs = zip(self.sample.column(owner).to_pylist(), self.sample.column(name).to_pylist(), strict=True)
        return len(set(pairs)) <= self.distinct.get(owner, 0)

    def clocks(self, owner: str | None) -> list[str]:
        """The columns that could tell the time, and move within episodes. The likeliest comes first."""
        if "time" in self.named:
            return [self.named["time"]]
        found = [*self.free({}, None, "time"), *self.free({}, "calendar", "number")]
        found += self.free({}, "progress", "number")
        found = [name for name in dict.fromkeys(found) if self._is_whole(name) and not suggests(name, "sum")]
        return [name for name in found if not owner or not self.is_steady(name, owner)]

    def amounts(self, roles: Roles) -> list[str]:
        """What could have been earned."""
        if "reward" in self.named:
            return [self.named["reward"]]
        return self.free(roles, "reward", "number") or self.free(roles, "price", "number")

    def lengths(self) -> list[str]:
        """The columns that could say how long something lasted. A date or a year of the calendar does not."""
        found = [*self.free({}, "length", "number"), *self.free({}, "calendar", "number")]
        cells = {
            name: self._numbers(name) for name in found if not suggests(name, "reward") and not suggests(name, "moment")
        }
        return [
            name
            for name, some in cells.items()
            if len(known := some[np.isfinite(some)]) and 0 <= known.min() < min(YEARS[0], known.max())
        ]

    def grew_with(self, name: str, length: str | None) -> bool:
        """Whether a column of spells sums up the episode, and so was not known at its start."""
        cells = self._numbers(name)
        if suggests(name, "sum") or not (length and len(cells)):
            return suggests(name, "sum")
        with np.errstate(all="ignore"):
            return bool(abs(np.corrcoef(np.nan_to_num(cells), self._numbers(length))[0, 1]) > LEAKY_CORRELATION)

    def ending(self, roles: Roles, on_last_rows: bool = False) -> Roles:
        """The column that says whether an episode ended, with the values that mean so unless true does."""
        for hint in ("ending", "event", "status", "going"):
            for name in self.free(roles, hint):
                labels = labels_of(self.sample, name)
                if self.kinds[name] == "flag" or set(labels) == {"0", "1"}:
                    if not on_last_rows or (hint != "going" and self._marks_last_rows(name, roles)):
                        return {"terminal": name, "terminal_values": [False] if hint == "going" else None}
                elif ends := [text for text in labels if suggests(text, "ending") and not suggests(text, "negation")]:
                    return {"terminal": name, "terminal_values": ends}
        return {}

    def path(self) -> str | None:
        for name in self.free({}, None, "text"):
            cells = self.sample.labels(name)[:100].to_pylist()
            if np.mean([bool(re.search(rf"\w{ARROW}\w", cell or "")) for cell in cells]) > 0.5:
                return name
        return None

    def series(self) -> list[str]:
        """The stems whose columns are steps: three or more, evenly numbered, and by their names or blanks in time."""
        found = []
        for stem, names in stems_of(self.table.info).items():
            steps = sorted(names)
            if len(steps) < 3 or np.ptp(np.diff(steps)):
                continue
            missing = [self.table.info.column(names[step]).missing for step in steps]
            thins_out = missing == sorted(missing) and len(set(missing)) > 2 and missing[-1] > self.table.rows / 4
            if thins_out or (steps[0] in YEARS and steps[-1] in YEARS) or suggests(stem, "series"):
                found.append(stem)
        return found

    def _marks_last_rows(self, name: str, roles: Roles) -> bool:
        if not roles["episode"]:
            return suggests(name, "ending")
        times = times_of(self.table, roles["time"]) if roles["time"] else None
        rows, opens = by_episode(np.arange(self.table.rows), episode_ids(self.table, roles["episode"]), times)
        return not (self.table.flags(name)[rows] & ~closes_run(opens)).any()

    def _numbers_rows(self, name: str) -> bool:
        """Whether it is a row's number: whole and never the same, and in order or with few left out."""
        cells = self._numbers(name)
        if len(cells) <= 2 or self.distinct[name] < len(cells) or not self._is_whole(name):
            return False
        return bool((np.diff(cells) > 0).all() or np.ptp(cells) < 2 * self.table.rows)

    def _numbers(self, name: str) -> Floats:
        """Of the sample. Empty for a column that holds anything else."""
        with suppress(InputError):
            if self.kinds[name] == "number":
                return self.sample.numbers(name)
        return np.zeros(0)

    def _is_whole(self, name: str) -> bool:
        """Whether it has no empty cell and no fraction, as ids and counts of steps have not."""
        cells = self._numbers(name)
        return name in self.full and bool(np.isfinite(cells).all()) and not (cells % 1).any()

    def _comes_in_blocks(self, name: str) -> bool:
        runs = opens_run(episode_ids(self.sample, name)).sum()
        return MOST_LABELS // 5 <= runs == self.distinct[name] <= self.sample.rows / 2
