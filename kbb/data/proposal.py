"""A first guess at what a table is, for a person to confirm: its layout, its roles and the length of a step.

`suggest_roles` goes by conventional names alone, and a fit may act on it. This also reads the rows and takes looser
hints, so nothing is fitted on it unseen. A layout is proposed only where the rows show what defines it, and a role only
where one column suits it better than any other. The rest is left for the person to choose.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from kbb.data.candidates import MOST_LABELS, Candidates, Roles, in_order, labels_of
from kbb.data.conventions import suggests
from kbb.data.layouts.wide import stems_of
from kbb.data.order import times_of
from kbb.data.roles import suggest_roles
from kbb.data.spans import DAY, SECONDS, SLACK, stretches
from kbb.errors import InputError
from kbb.question import Columns, Layout
from kbb.tables import Table

MOSTLY = 0.8
LEAST_PERIODS = 18  # that a table of events should span

# The steps that people think in, in years.
STEPS = {"1d": 1 / 365.25, "7d": 7 / 365.25, "1mo": 1 / 12, "3mo": 1 / 4, "1y": 1.0}
YEARLY_PERCENT, GAMMA = 10, 0.98  # the discount to start from, where a step is one of those and where it is not


class Proposal(BaseModel):
    """A guess at how to read a table and what to ask of it, for a person to confirm."""

    columns: Columns = Field(description="The layout and roles that the rows bear out. The others are left open.")
    step: str | None = Field(None, description="The span of the calendar that a step takes, if known, such as `1mo`.")
    gamma: float = Field(GAMMA, description=f"{YEARLY_PERCENT}% a year if the step is known, and otherwise {GAMMA}.")
    horizon: int | None = Field(None, description="For events, the steps of a year.")

    @property
    def keywords(self) -> dict[str, Any]:
        """As `kbb.evaluate` takes them."""
        return self.columns.model_dump(exclude_none=True) | self.model_dump(
            include={"gamma", "horizon"}, exclude_none=True
        )


def gamma_for(yearly_percent: float, step: str) -> float:
    return round((1 + yearly_percent / 100) ** -STEPS[step], 10)


def propose(table: Table, layout: Layout | None = None) -> Proposal:
    """The reading that the table bears out, or the likeliest with this layout. Failing that, only what names fix."""
    named = suggest_roles(table.info)
    with suppress(InputError):  # the check of the question names a bad cell, once its column has a role
        if table.rows and (found := _Guesses(table, named).proposal(layout)):
            return found
    return Proposal(columns=named if layout in (None, "log") else Columns.model_validate({"layout": layout}))


def step_of(table: Table, columns: Columns) -> str | None:
    """The span of the calendar that one step takes, where the dates or the names tell."""
    if columns.layout == "events":
        return columns.period if columns.period in STEPS else None
    clock = columns.length or columns.time
    if not clock or columns.duration or not table.find(clock):
        return None
    with suppress(InputError):
        if not table.holds_dates(clock):
            return _step_in(clock) or _step_in(str(columns.reward))
        if len(lapses := np.diff(in_order(table, columns.episode, clock), axis=0)[0]):
            years = np.median(lapses) / SECONDS["y"]
            return next((step for step, length in STEPS.items() if 1 / SLACK < years / length < SLACK), None)
    return None


def _step_in(name: str | None) -> str | None:
    return next((step for step in STEPS if suggests(name, step)), None)


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None


class _Guesses:
    def __init__(self, table: Table, named: Columns) -> None:
        self.table, self.found = table, Candidates(table, named)
        self.named = self.found.named

    @cached_property
    def owner(self) -> str | None:
        return self.found.owner()

    @cached_property
    def episode(self) -> str | None:
        """The owner, if it has several rows."""
        return self.owner if self.found.repeats(self.owner) else None

    @cached_property
    def beats(self) -> dict[str, float]:
        """For each clock that gives every row of an episode its own time, the share of even gaps."""
        beats = {}
        for name in self.found.clocks(self.episode):
            times = in_order(self.table, self.episode, name)
            if times.size and (times[1] > times[0]).all():
                beats[name] = float(np.mean(stretches(times, self.table.holds_dates(name)) == 0))
        return beats

    def proposal(self, layout: Layout | None) -> Proposal | None:
        is_plain = self.named.get("state") and (self.named.get("reward") or self.named.get("next_state"))
        if is_plain and layout in (None, "log"):
            roles = self.named | {"reward": _only(self.found.amounts(self.named))}
        elif layout := layout or self._layout():
            reading = {"events": self._events, "spells": self._spells, "wide": self._wide, "paths": self._paths}
            roles = reading[layout]() | {"layout": layout} if layout in reading else self._log()
        else:
            return None
        columns = Columns.model_validate(roles)
        if not (step := step_of(self.table, columns)):
            return Proposal(columns=columns)
        horizon = round(1 / STEPS[step]) if layout == "events" else None
        return Proposal(columns=columns, step=step, gamma=gamma_for(YEARLY_PERCENT, step), horizon=horizon)

    def _layout(self) -> Layout | None:
        if self.found.path():
            return "paths"
        if self.found.repeats(self.owner, times=1.5) and max(self.beats.values(), default=0) >= MOSTLY:
            return "log"
        if self._has_events():
            return "events"
        if self._has_spells():
            return "spells"
        if "reward" not in self.named and self.found.series():
            return "wide"
        return "log" if self._has_steps() else None

    def _has_events(self) -> bool:
        """Someone who is named as such comes back at odd times, which are dates or have an amount."""
        if "action" in self.named or not (suggests(self.episode, "owner") or suggests(self.episode, "id")):
            return False
        if not (clocks := self.found.clocks(self.episode)):
            return False
        if self.table.holds_dates(clocks[0]):
            return bool(np.ptp(times_of(self.table, clocks[0])) >= LEAST_PERIODS * DAY)
        return len(clocks) == 1 and bool(self.found.free({}, "reward", "number"))

    def _has_spells(self) -> bool:
        """No one has a second row, and a length stands beside how it ended."""
        is_named = suggests(self.episode, "owner") or suggests(self.episode, "id") or "episode" in self.named
        if (self.episode and is_named) or "reward" in self.named or not self.found.lengths():
            return False
        statuses = [name for name in self.found.free({}, "status", "number") if 1 < self.found.distinct[name] <= 3]
        return bool(self.found.ending({}) or (statuses and self._length()))

    def _has_steps(self) -> bool:
        """Names say so; or else a clock orders each episode, or beats evenly through the one that there is."""
        if "reward" in self.named or (self.episode and "episode" in self.named and not self.found.clocks(self.episode)):
            return True
        if not self.episode:
            return max(self.beats.values(), default=0) >= MOSTLY
        return bool(self.beats) and self.found.repeats(self.episode, times=1.5)

    def _log(self) -> Roles:
        found, roles = self.found, {"episode": self.episode} | self.named
        state = _only(self.named.get("state", []))
        if state and self.owner and found.is_steady(state, self.owner):  # as where a state is a part of a country
            roles = {role: name for role, name in roles.items() if role not in ("state", "categorical")}
        roles.setdefault("time", max(self.beats, key=self.beats.__getitem__, default=None))
        roles |= {} if "terminal" in roles else found.ending(roles, on_last_rows=True)
        roles["reward"] = _only(found.amounts(roles))
        choices = [name for name in found.free(roles, "action") if found.distinct[name] <= MOST_LABELS]
        roles.setdefault("action", _only(choices))
        # A column that holds actions too is another policy's.
        actions = set(labels_of(found.sample, roles["action"])) if isinstance(roles["action"], str) else set()
        facts = found.facts(roles)
        policies = [n for n in facts if found.kinds[n] == "text" and set(labels_of(found.sample, n)) <= actions]
        return {"state": [name for name in facts if name not in policies]} | roles

    def _events(self) -> Roles:
        found, owner = self.found, self.owner
        roles: Roles = {"episode": owner, "time": next(iter(found.clocks(owner)), None)}
        numbers = [name for name in found.facts(roles) if found.kinds[name] == "number"]
        amounts = found.amounts(roles) or numbers
        roles["reward"] = _only(amounts) if amounts else 1
        if roles["time"] and self.table.holds_dates(roles["time"]):
            years = np.ptp(times_of(self.table, roles["time"])) / SECONDS["y"]
            roles["period"] = next((step for step in ("1mo", "7d") if years >= LEAST_PERIODS * STEPS[step]), "1d")
        elif roles["time"]:
            roles["period"] = "1"
        labels = [name for name in found.facts(roles) if found.kinds[name] != "number"]
        return roles | {"state": [name for name in labels if owner and found.is_steady(name, owner)]}

    def _spells(self) -> Roles:
        """Other lengths and outcomes, sums and histories were not known at the start, so they are not in the state."""
        found, length = self.found, self._length()
        roles: Roles = {"episode": None if self.episode else self.owner, "length": length}
        roles |= found.ending(roles)
        later = {name for name in found.kinds if found.grew_with(name, length)} | set(found.lengths())
        later |= {name for hint in ("status", "event", "going") for name in found.free(roles, hint)}
        later |= {name for names in stems_of(self.table.info).values() if len(names) > 3 for name in names.values()}
        state = [name for name in found.facts(roles) if name not in later]  # a customer's own fee is among them
        fees = found.amounts(roles | {"state": list(later)})
        step = _step_in(length)
        fitting = [name for name in fees if length and (not step or _step_in(name) in (None, step))]
        return roles | {"state": state, "reward": _only(fitting) if fees else 1}

    def _length(self) -> str | None:
        lengths = [name for name in self.found.lengths() if name in self.found.full]
        return _only([name for name in lengths if suggests(name, "length")] or lengths)

    def _wide(self) -> Roles:
        stems = self.found.series() or list(stems_of(self.table.info))
        rewards = [stem for stem in stems_of(self.table.info) if suggests(stem, "reward")]
        state = [stem for stem in stems if stem not in rewards] or stems
        return {"state": state, "reward": _only(rewards) if rewards else 1}

    def _paths(self) -> Roles:
        roles: Roles = {"state": [path] if (path := self.found.path()) else []}
        roles["count"] = _only(self.found.free(roles, "count", "number"))
        amounts = self.found.amounts(roles)
        return roles | {"reward": _only(amounts) if amounts else 1}
