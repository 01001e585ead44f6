"""A first guess at what a table is, for a person to confirm: its layout, its roles and the length of a step.

`suggest_roles` goes by conventional names alone, and a fit may act on it. This also reads the rows and takes looser
hints, so nothing is fitted on it unseen.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kbb.data.conventions import suggests
from kbb.data.layouts.paths import ARROW
from kbb.data.layouts.wide import stems_of
from kbb.data.order import by_episode, closes_run, episode_ids, opens_run, times_of
from kbb.data.roles import columns_taken, suggest_roles
from kbb.data.spans import DAY, SECONDS, SLACK, stretches
from kbb.errors import InputError
from kbb.question import Columns, Layout
from kbb.tables import Table

SAMPLE_ROWS = 20_000
MOST_LABELS = 50  # of a category that is worth listing, or putting into the state
MOSTLY = 0.8
LEAST_PERIODS = 18  # that a table of events should span
LEAKY_CORRELATION = 0.7  # with a spell's length, past which a number is likely to have grown with it

# The steps that people think in, in years.
STEPS = {"1d": 1 / 365.25, "7d": 7 / 365.25, "1mo": 1 / 12, "3mo": 1 / 4, "1y": 1.0}

Roles = dict[str, Any]


@dataclass(frozen=True)
class Proposal:
    columns: Columns
    step: str | None = None  # one of STEPS, if a step is a span of the calendar
    horizon: int | None = None


def propose(table: Table, layout: Layout | None = None) -> Proposal:
    """The likeliest reading of the table, or the likeliest with this layout."""
    named = suggest_roles(table.info)
    with suppress(InputError):  # the check of the question names a bad cell, once its column has a role
        if table.rows:
            return _Guesses(table, named).proposal(layout)
    return Proposal(named if layout in (None, "log") else Columns.model_validate({"layout": layout}))


def step_of(table: Table, columns: Columns) -> str | None:
    """The span of the calendar that one step takes, where the dates or the names tell."""
    if columns.layout == "events":
        return columns.period if columns.period in STEPS else None
    clock = columns.length or columns.time
    if not clock or columns.duration or not table.find(clock):
        return None
    with suppress(InputError):
        if not table.holds_dates(clock):
            names = clock, str(columns.reward)
            return next((step for name in names for step in STEPS if suggests(name, step)), None)
        if len(lapses := np.diff(_in_order(table, columns.episode, clock), axis=0)[0]):
            years = np.median(lapses) / SECONDS["y"]
            return next((step for step, length in STEPS.items() if 1 / SLACK < years / length < SLACK), None)
    return None


def labels_of(table: Table, name: str) -> list[str]:
    """A column's labels in order, or none if they are too many to choose among."""
    if pc.count_distinct(table.column(name)).as_py() > 2 * MOST_LABELS:  # some may be spellings of one label
        return []
    found = pc.unique(table.labels(name)).drop_null().to_pylist()
    return sorted(found, key=lambda text: (len(text) * text.isdigit(), text)) if len(found) <= MOST_LABELS else []


def _in_order(table: Table, episode: str | None, time: str) -> np.ndarray:
    """(2, m) the times of each row and of the next in its episode."""
    times = times_of(table, time)
    ids = episode_ids(table, episode) if episode else np.zeros(table.rows, np.intp)
    order = np.lexsort((times, ids))
    return np.array([times[order[:-1]], times[order[1:]]])[:, np.diff(ids[order]) == 0]


class _Guesses:
    def __init__(self, table: Table, named: Columns) -> None:
        self.table, self.sample = table, next(table.slices(SAMPLE_ROWS))
        self.named: Roles = named.model_dump(exclude_none=True)
        usable = [column for column in table.info.columns if not column.problem and column.missing < table.rows]
        self.kinds = {column.name: column.type for column in usable}
        self.full = {column.name for column in usable if not column.missing}
        self.distinct = {name: pc.count_distinct(self.sample.column(name)).as_py() for name in self.kinds}

    def proposal(self, layout: Layout | None) -> Proposal:
        is_plain = self.named.get("state") and (self.named.get("reward") or self.named.get("next_state"))
        if is_plain and layout in (None, "log"):
            roles = self.named | {"reward": self._reward(self.named)}
        else:
            owner = self._owner()
            layout = layout or self._layout(owner)
            reading = {"events": self._events, "spells": self._spells, "wide": self._wide, "paths": self._paths}
            roles = reading[layout](owner) | {"layout": layout} if layout in reading else self._log(owner)
        columns = Columns.model_validate(roles)
        step = step_of(self.table, columns)
        return Proposal(columns, step, round(1 / STEPS[step]) if step and layout == "events" else None)

    def _layout(self, owner: str | None) -> Layout:
        if self._path_column():
            return "paths"
        repeats = owner and self._repeats(owner)
        if owner and repeats and (time := self._time(owner)):
            return "events" if self._is_irregular(owner, time) else "log"
        if repeats and (suggests(owner, "owner") or "episode" in self.named):
            return "log"
        if self._length() and (self._ending({}) or (owner and not repeats)):
            return "spells"
        return "wide" if not repeats and "reward" not in self.named and stems_of(self.table.info) else "log"

    def _log(self, owner: str | None) -> Roles:
        roles = {"episode": owner if owner and self._repeats(owner) else None} | self.named
        if roles.get("state") == [owner]:  # as where a state is a part of a country
            roles = {role: name for role, name in roles.items() if role not in ("state", "categorical")}
        roles["time"] = self._time(roles["episode"])
        roles |= {} if "terminal" in roles else self._ending(roles, on_last_rows=True)
        roles["reward"] = self._reward(roles)
        choices = [name for name in self._free(roles, "action") if self.distinct[name] <= MOST_LABELS]
        roles.setdefault("action", next(iter(choices), None))
        # A column that holds actions too is another policy's.
        actions = set(labels_of(self.sample, roles["action"])) if isinstance(roles["action"], str) else set()
        facts = self._facts(roles)
        policies = [n for n in facts if self.kinds[n] == "text" and set(labels_of(self.sample, n)) <= actions]
        return {"state": [name for name in facts if name not in policies]} | roles

    def _events(self, owner: str | None) -> Roles:
        roles: Roles = {"episode": owner, "time": self._time(owner)}
        numbers = [name for name in self._facts(roles) if self.kinds[name] == "number"]
        roles["reward"] = self._reward(roles) or (numbers[0] if len(numbers) == 1 else 1)
        if roles["time"] and self.table.holds_dates(roles["time"]):
            years = np.ptp(times_of(self.table, roles["time"])) / SECONDS["y"]
            roles["period"] = next((step for step in ("1mo", "7d") if years >= LEAST_PERIODS * STEPS[step]), "1d")
        elif roles["time"]:
            roles["period"] = "1"
        labels = [name for name in self._facts(roles) if self.kinds[name] != "number"]
        return roles | {"state": [name for name in labels if owner and self._is_steady(name, owner)]}

    def _spells(self, owner: str | None) -> Roles:
        roles: Roles = {"episode": owner if owner and not self._repeats(owner) else None, "length": self._length()}
        roles |= self._ending(roles)
        later = {name for name in self.kinds if self._grew_with(name, roles["length"])}
        later |= {name for names in stems_of(self.table.info).values() if len(names) > 3 for name in names.values()}
        state = [name for name in self._facts(roles) if name not in later]  # a customer's own fee is among them
        return roles | {"state": state, "reward": self._reward(roles, without=later) or 1}

    def _wide(self, owner: str | None) -> Roles:
        stems = list(stems_of(self.table.info))
        reward = next((stem for stem in stems if suggests(stem, "reward")), 1)
        return {"state": [stem for stem in stems if stem != reward], "reward": reward}

    def _paths(self, owner: str | None) -> Roles:
        roles: Roles = {"state": [path] if (path := self._path_column()) else []}
        roles["count"] = next(iter(self._free(roles, "count", "number")), None)
        return roles | {"reward": self._reward(roles) or 1}

    def _free(self, roles: Roles, hint: str | None = None, *kinds: str) -> list[str]:
        """The columns that have no role yet, with a name that gives the hint and of one of the kinds."""
        taken = columns_taken(roles)
        return [
            name
            for name, kind in self.kinds.items()
            if name not in taken and (not hint or suggests(name, hint)) and (not kinds or kind in kinds)
        ]

    def _facts(self, roles: Roles) -> list[str]:
        """The free columns that could describe a state: no ids, dates, free text or endings."""
        return [
            name
            for name in self._free(roles, None, "number", "flag", "text")
            if 1 < self.distinct[name] <= (MOST_LABELS if self.kinds[name] == "text" else np.inf)
            and not (suggests(name, "id") or suggests(name, "ending") or self._counts_rows(name))
        ]

    def _counts_rows(self, name: str) -> bool:
        cells = self._numbers(name)
        return len(cells) > 2 and bool((np.diff(cells) >= 1).all() and not (cells % 1).any())

    def _numbers(self, name: str) -> np.ndarray:
        """Of the sample. Empty for a column that holds anything else."""
        with suppress(InputError):
            if self.kinds[name] == "number":
                return self.sample.numbers(name)
        return np.zeros(0)

    def _owner(self) -> str | None:
        """The column of whose rows they are: by its name, or else the finest whose values come in blocks."""
        if "episode" in self.named:
            return self.named["episode"]
        labels = [
            name
            for name in self._free({}, None, "number", "text")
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
                return max(found, key=lambda name: (name in ids, self._repeats(name), self.distinct[name]))
        return None

    def _is_whole(self, name: str) -> bool:
        """Whether it has no empty cell and no fraction, as ids and counts of steps have not."""
        return name in self.full and not (self._numbers(name) % 1).any()

    def _comes_in_blocks(self, name: str) -> bool:
        runs = opens_run(episode_ids(self.sample, name)).sum()
        return MOST_LABELS // 5 <= runs == self.distinct[name] <= self.sample.rows / 2

    def _repeats(self, name: str) -> bool:
        return pc.count_distinct(self.table.column(name)).as_py() < 0.99 * self.table.rows

    def _is_steady(self, name: str, owner: str) -> bool:
        pairs = zip(self.sample.column(owner).to_pylist(), self.sample.column(name).to_pylist(), strict=True)
        return len(set(pairs)) <= self.distinct[owner]

    def _time(self, owner: str | None) -> str | None:
        """The first column that could be a clock, and moves within episodes."""
        if "time" in self.named or not owner:
            return self.named.get("time")
        clocks = [*self._free({}, None, "time"), *self._free({}, "calendar", "number")]
        clocks += self._free({}, "progress", "number")
        clocks = [name for name in clocks if self._is_whole(name) and not suggests(name, "sum")]
        return next((name for name in clocks if not self._is_steady(name, owner)), None)

    def _is_irregular(self, owner: str, time: str) -> bool:
        """Whether rows come when something happens, and not at every step."""
        times, dated = _in_order(self.table, owner, time), self.table.holds_dates(time)
        if "action" in self.named or not times.size or (dated and np.ptp(times) < LEAST_PERIODS * DAY):
            return False
        return bool(np.median(times[1] - times[0]) == 0 or np.mean(stretches(times, dated) == 0) < MOSTLY)

    def _reward(self, roles: Roles, without: set[str] | None = None) -> str | None:
        amounts = [*self._free(roles, "reward", "number"), *self._free(roles, "price", "number")]
        return self.named.get("reward") or next((name for name in amounts if name not in (without or ())), None)

    def _length(self) -> str | None:
        lengths = [*self._free({}, "length", "number"), *self._free({}, "calendar", "number")]
        lengths.sort(key=lambda name: suggests(name, "sum"))
        cells = {name: self._numbers(name) for name in lengths if name in self.full}
        return next((name for name, some in cells.items() if len(some) and some.min() >= 0), None)

    def _grew_with(self, name: str, length: str | None) -> bool:
        """Whether a column of spells sums up the episode, and so was not known at its start."""
        cells = self._numbers(name)
        if suggests(name, "sum") or not (length and len(cells)):
            return suggests(name, "sum")
        with np.errstate(all="ignore"):
            return bool(abs(np.corrcoef(np.nan_to_num(cells), self._numbers(length))[0, 1]) > LEAKY_CORRELATION)

    def _ending(self, roles: Roles, on_last_rows: bool = False) -> Roles:
        """The column that says whether an episode ended, with the values that mean so unless true does."""
        for hint in ("ending", "event", "status", "going"):
            for name in self._free(roles, hint):
                labels = labels_of(self.sample, name)
                if self.kinds[name] == "flag" or set(labels) == {"0", "1"}:
                    if not on_last_rows or (hint != "going" and self._marks_last_rows(name, roles)):
                        return {"terminal": name, "terminal_values": [False] if hint == "going" else None}
                elif ends := [text for text in labels if suggests(text, "ending") and not suggests(text, "negation")]:
                    return {"terminal": name, "terminal_values": ends}
        return {}

    def _marks_last_rows(self, name: str, roles: Roles) -> bool:
        if not roles["episode"]:
            return suggests(name, "ending")
        times = times_of(self.table, roles["time"]) if roles["time"] else None
        rows, opens = by_episode(np.arange(self.table.rows), episode_ids(self.table, roles["episode"]), times)
        return not (self.table.flags(name)[rows] & ~closes_run(opens)).any()

    def _path_column(self) -> str | None:
        for name in self._free({}, None, "text"):
            cells = self.sample.labels(name)[:100].to_pylist()
            if np.mean([bool(re.search(rf"\w{ARROW}\w", cell or "")) for cell in cells]) > 0.5:
                return name
        return None
