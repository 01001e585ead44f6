"""Spells: a row is a whole episode so far, with the steps that it has lasted and whether it then ended."""

from __future__ import annotations

from typing import Any

import numpy as np

from kbb.data.layouts.unrolling import as_log, runs, unused_name
from kbb.data.reading import terminal_flags
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns
from kbb.tables import Table


def from_spells(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """A spell of length L gives L steps, in which the length column counts those gone by, as in Kaplan-Meier.

    One that goes on has a last row for its present state. One that ended at length 0 is one step that earns nothing,
    so that it still lowers the value of a new episode.
    """
    name, every_row = columns.length or "", Rows.of(table)
    length, ended = every_row.numbers([name])[:, 0], terminal_flags(table, columns)
    problem = f"needs a whole number of steps, 0 or more, as its {name!r}. Round it, or count in shorter steps."
    refuse_any(~(length >= 0) | (length % 1 != 0), every_row, "bad_value", problem)
    origin, gone = runs(np.maximum(length + ~ended, 1))

    added: dict[str, Any] = {name: gone}
    if columns.terminal:
        added[columns.terminal] = ended[origin] & (gone >= length[origin] - 1)
    reward = columns.reward
    if (at_once := ended & (length == 0)).any():
        earned = table.numbers(reward) if isinstance(reward, str) else np.full(table.rows, reward, float)
        refuse_any(np.isnan(earned) & (length > 0), every_row, "missing_value", f"has no {reward!r}. Fill it in.")
        reward = unused_name(table, "reward")
        added[reward] = np.where(at_once, 0.0, earned)[origin]
    state = list(dict.fromkeys([*(columns.state or []), name]))
    roles = {"state": state, "time": name, "reward": reward, "terminal_values": None, "terminal_row": "last_step"}
    return as_log(table, columns, origin, added, **roles)
