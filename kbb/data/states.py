"""A state that is a single column, whose values may be names rather than quantities."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from kbb.data.encoding import Feature, numeric_feature, standardise
from kbb.data.steps import Steps, flags_of
from kbb.errors import InputError
from kbb.question import Columns
from kbb.tables import Table, label, number

MOST_NAMES = 100_000
FLOAT32_WHOLE = 2**22


def with_label_state(table: Table, columns: Columns) -> Columns:
    """Make a lone numeric state column categorical where it cannot be read as quantities."""
    if columns.categorical or len(columns.state or []) != 1:
        return columns
    if _has_named_endings(table, columns) or _has_long_ids(table, (columns.state or [])[0]):
        return columns.model_copy(update={"categorical": columns.state})
    return columns


def _has_named_endings(table: Table, columns: Columns) -> bool:
    """Whether numbered states end in a word, such as END."""
    name = (columns.next_state or columns.state or [])[0]
    try:
        table.numbers(name)
    except InputError:
        others = pc.unique(table.labels(name).filter(~flags_of(table, columns.terminal))).to_pylist()
        named = {label(state) for state in columns.terminal_states or []}
        return all(text in named or _is_whole(text) for text in others)
    return False


def _is_whole(text: str | None) -> bool:
    try:
        return text is None or number(text).is_integer()
    except ValueError:
        return False


def _has_long_ids(table: Table, name: str) -> bool:
    """Whether values are whole numbers that recur, and some would share a code."""
    values = table.numbers(name)
    if not (np.abs(values) > FLOAT32_WHOLE).any() or not np.isfinite(values).all() or (values % 1).any():
        return False
    feature, distinct = numeric_feature(name, values), len(pc.unique(table.labels(name)))
    codes = np.unique(standardise(values, feature.centre, feature.scale))
    return len(codes) < distinct <= min(MOST_NAMES, max(10, len(values) // 5))


def ending_labels(table: Table, steps: Steps, columns: Columns, feature: Feature) -> list[str]:
    """The states that are worth 0: those named terminal, and labels that the data only ever end in."""
    named = [label(state) for state in columns.terminal_states or []]
    if len(columns.state or []) != 1 or feature.labels is None or not steps.ended.any():
        return named
    if columns.next_state:
        reached = table.labels(columns.next_state[0]).take(steps.leaving.rows[steps.ended])
    elif columns.terminal_row == "own_row":
        reached = table.labels(feature.name).filter(flags_of(table, columns.terminal))
    else:
        return named
    return sorted({*named, *pc.unique(reached).drop_null().to_pylist()} - set(feature.labels))
