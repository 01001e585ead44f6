"""A state that is a single column, whose values may be names rather than quantities."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from kbb.data.conventions import ENDINGS
from kbb.data.steps import Steps, terminal_flags
from kbb.errors import InputError
from kbb.functions.encoding import Feature, numeric_feature, standardise
from kbb.question import Columns
from kbb.tables import Table, label, name_key, number


def with_label_state(table: Table, columns: Columns) -> Columns:
    """Settle `categorical`. Unless the user has, a lone numeric column is categorical if its numbers are names."""
    if columns.categorical is not None:
        return columns
    name, *others = columns.state or []
    are_names = not others and (_has_named_endings(table, columns) or _is_numbered(table, name))
    return columns.model_copy(update={"categorical": [name] if are_names else []})


def _has_named_endings(table: Table, columns: Columns) -> bool:
    """Whether numbered states end in a word, such as END."""
    name = (columns.next_state or columns.state or [])[0]
    try:
        table.numbers(name)
    except InputError:
        others = pc.unique(table.labels(name).filter(~terminal_flags(table, columns))).to_pylist()
        named = {label(state) for state in columns.terminal_states or []}
        return all(text in named or _is_whole(text) for text in others)
    return False


def _is_whole(text: str | None) -> bool:
    try:
        return text is None or number(text).is_integer()
    except ValueError:
        return False


def _is_numbered(table: Table, name: str) -> bool:
    """Whether whole numbers recur, in a column that is called `state` or with more digits than their codes keep."""
    values = table.numbers(name)
    values = values[~np.isnan(values)]
    if table.kind(name) != "number" or not np.isfinite(values).all() or (values % 1).any():
        return False
    distinct = len(pc.unique(table.labels(name)).drop_null())
    if distinct > max(10, len(values) / 2):
        return False
    if name_key(name) in ("state", "states"):
        return True
    feature = numeric_feature(name, values)
    return len(np.unique(standardise(values, feature.centre, feature.scale))) < distinct


def evident_endings(steps: Steps, columns: Columns) -> list[str]:
    """Where nothing else marks endings: the states with a name such as END, which are reached and never left."""
    name, *others = columns.state or []
    if others or columns.terminal is not None or columns.terminal_states is not None:
        return []
    if name not in (columns.categorical or []):
        return []
    distinct, codes = steps.states.labels(name)
    never_left = (distinct[code] for code in np.setdiff1d(codes[steps.after], codes[steps.here]))
    return [text for text in never_left if text and name_key(text) in ENDINGS]


def ending_labels(table: Table, steps: Steps, columns: Columns, feature: Feature) -> list[str]:
    """The states that are worth 0: those named terminal, and labels that the data only ever end in."""
    named = [label(state) for state in columns.terminal_states or []]
    if len(columns.state or []) != 1 or feature.labels is None or not steps.ended.any():
        return named
    if columns.next_state:
        reached = table.labels(columns.next_state[0]).take(steps.leaving.rows[steps.ended])
    elif columns.terminal_row == "own_row":
        reached = table.labels(feature.name).filter(terminal_flags(table, columns))
    else:
        return named
    return sorted({*named, *pc.unique(reached).drop_null().to_pylist()} - set(feature.labels))
