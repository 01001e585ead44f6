"""From any table and its roles to its steps, by way of its layout and the checks of its reading."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kbb.data.checks import settle
from kbb.data.header import Header
from kbb.data.layouts import adapted, as_asked
from kbb.data.logs import log_steps
from kbb.data.pairs import pair_steps
from kbb.data.reading import Reading
from kbb.data.roles import spelled
from kbb.data.states import with_ending_column_first, with_label_state
from kbb.data.steps import Notes, Steps
from kbb.question import Columns
from kbb.tables import Table


def read_roles(
    table: Table,
    given: Columns,
    columns: Columns,
    gamma: float,
    policy_columns: Sequence[str] = (),
    horizon: int | None = None,
) -> tuple[Reading, Columns]:
    """The reading that the rows bear out, as a log or pairs, and the same roles in terms of the user's own table."""
    log, before = adapted(table, columns)
    given = given.model_copy(update={role: name for role, name in table.info.hints.items() if not getattr(given, role)})
    if log is not table:
        given = given.model_copy(update={role: getattr(before, role) for role in ("episode", "time")})
    roles = with_label_state(log, with_ending_column_first(log, before))
    reading = settle(Reading(log, roles, given, gamma, tuple(policy_columns), horizon), columns.layout)
    if log is table:
        return reading, reading.columns
    settled = {role: value for role, value in reading.columns if value != getattr(before, role)}
    return reading, columns.model_copy(
        update={role: settled[role] for role in settled.keys() - {"state", "categorical"}}
    )


def steps_of(reading: Reading, notes: Notes) -> Steps:
    reason = {"reset": "is the dummy step of a reset", "padding": "comes after the end of its episode"}
    notes.leave_out(np.flatnonzero(reading.skipped), f"The row {reason.get(reading.columns.after_end or '')}.")
    return log_steps(reading, notes) if reading.is_log else pair_steps(reading, notes)


def stored_reading(table: Table, columns: Columns) -> Reading:
    """Any table under a model's stored roles, as a log or pairs, with no check. `steps_of` gives its ordered steps.

    Its running episodes are those whose last rows, `order.rows[last & ~ends]`, are no endings.
    """
    unneeded = dict.fromkeys(("weight", "count", "propensity", "confirmed"))
    roles = columns.model_dump() | {role: None for role in unneeded if table.find(str(getattr(columns, role))) is None}
    roles = spelled(Header(as_asked(table.info, columns)), roles)
    log, columns = adapted(table, Columns.model_validate(roles))
    return Reading(log, with_ending_column_first(log, columns), columns, gamma=1.0)
