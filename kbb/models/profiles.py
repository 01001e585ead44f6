"""How value varies with each state column."""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel, Field

from kbb.arrays import Floats
from kbb.functions.encoding import Feature

POINTS = 20


class ProfilePoint(BaseModel):
    at: str | float | None = Field(description="A label, the middle of a band of numbers, or null for missing.")
    value: float = Field(description="The mean value of the states there.")
    share: float = Field(description="The share of states that are there.")


class Profile(BaseModel):
    """The mean value of states, by one column. The other columns vary with it as they do in the data."""

    column: str
    type: str = Field(description="`number` or `category`.")
    points: list[ProfilePoint] = Field(description="Numbers in order, or the commonest labels.")


def profile_of(feature: Feature, codes: Floats, values: Floats) -> Profile:
    """From a sample of the column's codes, and the values of the same states."""
    numeric = feature.labels is None
    places, group, counts = np.unique(_banded(codes) if numeric else codes, return_inverse=True, return_counts=True)
    means = np.bincount(group, values) / counts
    shown = range(len(places)) if numeric else np.sort(np.argsort(-counts, kind="stable")[:POINTS])
    points = [ProfilePoint(at=feature.decode(places[i]), value=means[i], share=counts[i] / len(codes)) for i in shown]
    return Profile(column=feature.name, type="number" if numeric else "category", points=points)


def _banded(codes: Floats) -> Floats:
    """Each number replaced by the median of its band, where bands hold equally many."""
    known = np.sort(codes[~np.isnan(codes)])
    if np.count_nonzero(np.diff(known)) < POINTS:
        return codes
    marks = known[np.arange(1, 2 * POINTS) * len(known) // (2 * POINTS)]
    medians, edges = marks[::2], marks[1::2]
    return np.where(np.isnan(codes), codes, medians[np.searchsorted(edges, codes)])
