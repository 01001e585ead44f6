"""Segments of the episodes, by which the answers are also split."""

from __future__ import annotations

from typing import NamedTuple

from kbb.arrays import Ints
from kbb.data.steps import Steps
from kbb.errors import InputError
from kbb.functions.sources import Labels, Rows

MOST_VALUES = 50


class Segmentation(NamedTuple):
    column: str
    labels: Labels
    codes: Ints  # (k,) of each start


def segmentation(steps: Steps, start: Ints, name: str) -> Segmentation:
    """By a column's value at the `start` states."""
    labels, codes = Rows(steps.states.table, steps.states.rows[start]).labels(name)
    if len(labels) > MOST_VALUES:
        raise InputError(
            "too_many_segments",
            f"`segments` names {name!r}, which has {len(labels):,} values in first rows, and may have {MOST_VALUES}. "
            "Add a column that groups them, and name that.",
        )
    return Segmentation(name, labels, codes)
