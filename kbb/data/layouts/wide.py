"""Wide tables: a row is an episode, with columns such as `state_0`, `state_1` for its steps."""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from kbb.arrays import Ints
from kbb.data.layouts.unrolling import as_log, runs
from kbb.errors import InputError
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns
from kbb.tables import ColumnInfo, Table, TableInfo

STEP = "step"  # the column of the numbers that end the names


def stems_of(info: TableInfo) -> dict[str, dict[int, str]]:
    """By stem, the column of each step."""
    stems: dict[str, dict[int, str]] = {}
    for name in info.names:
        if found := re.fullmatch(r"(.*?[^\d_ .-])[_ .-]*(\d{1,9})", name):
            stems.setdefault(found[1], {})[int(found[2])] = name
    return {stem: names for stem, names in stems.items() if len(names) > 1}


def with_stems(info: TableInfo) -> TableInfo:
    """The table's columns with one more for each stem, so that roles can name them."""
    added = [ColumnInfo(name=STEP, type="number", missing=0)]
    for stem, names in stems_of(info).items():
        kinds = {column.type for column in map(info.column, names.values()) if column.missing < info.rows}
        added.append(ColumnInfo(name=stem, type=kinds.pop() if len(kinds) == 1 else "text", missing=0))
    kept = [column for column in info.columns if column.name not in {new.name for new in added}]
    return TableInfo(rows=info.rows, columns=added + kept, parsing=info.parsing)


def from_wide(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """An episode runs from its first step with a state to its last. Columns without a stem hold for all its steps."""
    stems = stems_of(table.info)
    state = [name for name in columns.state or [] if name in stems]
    if not state:
        raise InputError(
            "bad_role",
            "In a wide table, `columns.state` needs a stem, as `state` is of `state_0` and `state_1`. "
            f"The stems are {list(stems)}.",
        )
    steps = sorted({step for stem in state for step in stems[stem]})
    cells = {stem: _stacked(table, [names.get(step) for step in steps]) for stem, names in stems.items()}
    filled = np.logical_or.reduce([np.asarray(cells[stem].is_valid()) for stem in state]).reshape(len(steps), -1)
    problem = f"has no {state[0]!r} at any step. Fill one in or remove the row."
    refuse_any(~filled.any(axis=0), Rows.of(table), "missing_value", problem)
    first, end = filled.argmax(axis=0), len(steps) - filled[::-1].argmax(axis=0)
    origin, place = runs(end - first)
    place += first[origin]
    _refuse_lost_rewards(table, columns, stems, steps, first, end)

    added = {stem: stacked.take(place * table.rows + origin) for stem, stacked in cells.items()}
    stops = "final_status" if columns.terminal and columns.terminal not in stems else columns.stops
    return as_log(table, columns, origin, added | {STEP: np.array(steps)[place]}, time=STEP, stops=stops)


def _stacked(table: Table, names: list[str | None]) -> pa.Array:
    """The columns end to end, as numbers if all are. A step without a column is empty."""
    with suppress(InputError):
        if all(table.kind(name) in ("number", "flag") for name in names if name):
            parts = [table.numbers(name) if name else np.full(table.rows, np.nan) for name in names]
            return pa.array(np.concatenate(parts), from_pandas=True)
    return pa.concat_arrays([table.labels(name) if name else pa.nulls(table.rows, pa.string()) for name in names])


def _refuse_lost_rewards(
    table: Table, columns: Columns, stems: dict[str, dict[int, str]], steps: list[int], first: Ints, end: Ints
) -> None:
    for step, name in stems.get(str(columns.reward), {}).items():
        at = steps.index(step) if step in steps else -1
        lost = ((at < first) | (at >= end)) & (np.nan_to_num(table.numbers(name)) != 0)
        problem = f"has a {name!r} but no state at that step. Give it a state, or number the rewards as the states are."
        refuse_any(lost, Rows.of(table), "rewards_unused", problem)
