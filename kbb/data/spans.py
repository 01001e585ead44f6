"""The time between rows."""

from __future__ import annotations

import re

import numpy as np

from kbb.arrays import Floats
from kbb.errors import InputError
from kbb.tables import Table

DAY = 86_400.0
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY, "mo": 365.25 * DAY / 12, "y": 365.25 * DAY}
SLACK = 1.25  # a gap within this factor of the usual one is as long, as months are
EPOCH = 1e8  # numbers above this count seconds, or less, since 1970


def is_dated(table: Table, name: str) -> bool:
    """Whether a column holds dates, and not counts or a time of day."""
    return bool(np.nanmax(np.abs(table.times(name))) > (2 * DAY if table.holds_dates(name) else EPOCH))


def stretches(times: Floats, dated: bool) -> Floats:
    """How far each of m steps, from and to the `times`, (2, m), is from the usual length, as a share of it.

    It is 0 for a step that is about as long. A weekend is no gap in a log of working days.
    """
    lapses = times[1] - times[0]
    usual = np.quantile(lapses, 0.5, method="lower")
    if dated and usual == DAY and np.is_busday(days := (times // DAY).astype(np.int64).astype("datetime64[D]")).all():
        lapses = DAY * np.busday_count(days[0], days[1])
    return np.where((lapses > SLACK * usual) | (lapses < usual / SLACK), np.abs(lapses / usual - 1), 0)


def unit_of(table: Table, name: str, period: str | None) -> float:
    """The span of a time column that gamma discounts once: `period`, and by default a day or 1."""
    dated = table.holds_dates(name)
    found = re.fullmatch(r"(\d*\.?\d+)? ?([a-z]*)", (period or ("1d" if dated else "1")).strip().lower())
    if not found or not (found[2] in SECONDS if dated else found[1] and not found[2]) or not float(found[1] or 1):
        wanted = "a length such as 1d, 7d or 1mo" if dated else "a number above 0"
        raise InputError("bad_period", f"`columns.period` is {period!r}. For {name!r}, give {wanted}.")
    return float(found[1] or 1) * SECONDS.get(found[2], 1)
