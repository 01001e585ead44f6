"""Logs whose cells contradict the roles that their columns were given by default."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Flags, Ints
from kbb.data.conventions import ATTRIBUTES, CLOCKS
from kbb.data.roles import as_list
from kbb.data.steps import opens_run
from kbb.errors import InputError
from kbb.functions.sources import ranked_labels
from kbb.question import Columns
from kbb.tables import Table, name_key

# Counts and ratios come down to about 1, so weights that all exceed this may be kilograms or pounds.
LEAST_BODY_WEIGHT = 20
# If the usual step discounted the future to less than this, its duration would hardly be in gamma's unit.
LEAST_DISCOUNT = 0.01


def refuse_attributes(table: Table, given: Columns, columns: Columns, gamma: float) -> None:
    """Refuse a bare `weight` or `duration` that took its role by name, if it looks like a patient's or a call's."""
    for role in ATTRIBUTES:
        name = getattr(columns, role)
        if getattr(given, role) or name_key(name or "") != role:
            continue
        values = table.numbers(name)
        values = values[values > 0]
        if not len(values):
            continue
        if role == "weight" and not columns.next_state and values.min() > LEAST_BODY_WEIGHT:
            doubt = f"is never below {values.min():g}, so it may not be how much each row counts"
        elif role == "duration" and gamma ** np.median(values) < LEAST_DISCOUNT * gamma:
            doubt = f"is typically {np.median(values):g}, and gamma to that power would leave almost no future"
        else:
            continue
        raise InputError(
            "ambiguous_role",
            f'Column {name!r} {doubt}. Set `columns.{role}` to {name!r} to use it so, or to "" to ignore it.',
        )


def refuse_joined_ids(table: Table, columns: Columns, order: Ints, closes: Flags) -> None:
    """Without an `episode` role, refuse to step from one block of rows with an id into the next."""
    used = [*(columns.state or []), *as_list(columns.action), columns.time]
    for name in table.names:
        if name in used or not (name_key(name).split("_")[-1] == "id" or name.endswith(("Id", "ID"))):
            continue
        distinct, ids = ranked_labels(table.labels(name))
        opens = opens_run(ids[order])
        in_blocks = opens.sum() == len(distinct) <= table.rows / 1.5
        if in_blocks and (opens[1:] & ~closes[order[:-1]]).any():
            raise InputError(
                "ambiguous_role",
                f'Column {name!r} seems to tell episodes apart. Set `columns.episode` to {name!r}, or to "" if '
                "each row does lead to the next.",
            )


def refuse_unasked_order(table: Table, columns: Columns, order: Ints, ids: Ints) -> None:
    """Without a `time` role, refuse a log whose rows are out of the order of a column that looks like their time."""
    clocks = [name for name in table.names if name_key(name) in CLOCKS and table.kind(name) in ("number", "time")]
    follows = ~opens_run(ids[order])[1:]
    suspects = []
    for name in clocks:
        try:
            times = table.times(name)
        except InputError:  # a column that has no role need not be readable
            continue
        moves = np.diff(times[order])[follows]
        if (moves > 0).all():
            return
        counts_down = name in (columns.state or []) and (moves < 0).all()
        if not counts_down and (moves < 0).any() and (np.diff(times[np.lexsort((times, ids))])[follows] > 0).all():
            suspects.append(name)
    if suspects:
        raise InputError(
            "ambiguous_order",
            f"The rows of an episode are not in the order of {suspects[0]!r}. Set `columns.time` to {suspects[0]!r} "
            'to sort them by it, or to "" to keep the order of the file.',
        )
