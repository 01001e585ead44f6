"""A state that is a single column, whose values may be names rather than quantities."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from kbb.data.reading import is_among, terminal_flags
from kbb.data.steps import Steps
from kbb.errors import InputError
from kbb.functions.encoding import Feature, numeric_feature, standardise
from kbb.question import Columns
from kbb.tables import Table, label, name_key, number

NO_SLIP = 10  # a word that recurs so often among whole numbers is a state's name


def with_label_state(table: Table, columns: Columns) -> Columns:
    """Settle `categorical`. Unless the user has, a lone numeric column is categorical if its numbers are names."""
    name, *others = columns.state or []
    labelled = columns.categorical or []
    if others and columns.terminal_states and name not in labelled and _has_named_endings(table, columns):
        return columns.model_copy(update={"categorical": [name, *labelled]})
    if columns.categorical is not None:
        return columns
    are_names = not others and (_has_named_endings(table, columns) or _is_numbered(table, name))
    return columns.model_copy(update={"categorical": [name] if are_names else []})


def with_ending_column_first(table: Table, columns: Columns) -> Columns:
    """Terminal states are looked for in the first state column, so that is to be the one that holds them."""
    state, reached = columns.state or [], columns.next_state or columns.state or []
    if not columns.terminal_states or len(state) == 1:
        return columns
    holders = [j for j, name in enumerate(reached) if is_among(table, name, columns.terminal_states).any()]
    if len(holders) != 1:
        raise InputError(
            "bad_role",
            f"`columns.terminal_states` must occur in a single state column, and they occur in "
            f"{[state[j] for j in holders] or 'none'}. Correct them, or use a `terminal` column instead.",
        )
    order = sorted(range(len(state)), key=lambda j: j not in holders)
    roles = {role: [names[j] for j in order] for role in ("state", "next_state") if (names := getattr(columns, role))}
    return columns.model_copy(update=roles)


def _has_named_endings(table: Table, columns: Columns) -> bool:
    """Whether numbered states end in a word, such as END."""
    name = (columns.next_state or columns.state or [])[0]
    try:
        table.numbers(name)
    except InputError:
        others, counts = pc.value_counts(table.labels(name).filter(~terminal_flags(table, columns))).flatten()
        named = {label(state) for state in columns.terminal_states or []}
        rare = others.filter(pc.less(counts, NO_SLIP)).to_pylist()
        is_counted = len(others) <= table.rows / NO_SLIP and all(text in named or _is_whole(text) for text in rare)
        words = [text for text in others.to_pylist() if text not in named and not _is_whole(text)]
        return not words or (is_counted and not any(character.isdigit() for text in words for character in text))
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
