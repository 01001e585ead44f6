"""Paths: a row is an episode, written as text such as `search > email > buy`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow.compute as pc

from kbb.data.layouts.unrolling import as_log, runs, unused_name
from kbb.errors import InputError
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns
from kbb.tables import Table

ARROW = r"\s*(-+>|=>|>+|→)\s*"


def from_paths(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """The first state column holds the paths. A reward column holds what a whole path earned, at its end."""
    name = (columns.state or [])[0]
    paths = pc.split_pattern_regex(table.labels(name).fill_null(""), ARROW)
    states, lengths = paths.flatten(), pc.list_value_length(paths).to_numpy()
    origin, place = runs(lengths)
    gaps = np.bincount(origin, np.asarray(pc.equal(states, ""))) > 0
    refuse_any(gaps, Rows.of(table), "missing_value", f"has an empty state in {name!r}. Write it as 'a > b > c'.")
    if lengths.max() == 1:
        raise InputError(
            "bad_role", f"No cell of {name!r} is a path like 'a > b'. Name the paths first in `columns.state`."
        )

    step = unused_name(table, "step")
    added: dict[str, Any] = {name: states, step: place}
    if isinstance(columns.reward, str):
        added[columns.reward] = np.where(place == lengths[origin] - 1, table.numbers(columns.reward)[origin], 0.0)
    return as_log(table, columns, origin, added, time=step, stops="final_status" if columns.terminal else columns.stops)
