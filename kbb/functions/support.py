"""Whether a state is like those that a model learned from.

A state is in support if the data left each of its categories, each of its numbers is near that column's range,
and its numbers together lie near the cloud of the data. Where states are finite, it must be one of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.functions.lookup import RowIndex
from kbb.functions.parts import part

ANCHORS = 96
CLOUD_ROWS = 4000
COVERED_ROWS = 50_000
FEWEST_CLOUD_ROWS = 100
FEWEST_VALUES = 5
SMALLEST_RADIUS = 1.0


class Support(Protocol):
    def contains(self, states: Floats) -> Flags:
        """(k,) from (k, d) encoded states."""


@part("support.listed")
@dataclass(frozen=True)
class Listed:
    """Exactly these states."""

    states: Floats  # (s, d)

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex(self.states)

    def contains(self, states: Floats) -> Flags:
        return self._index.find(states) >= 0


@part("support.cloud")
@dataclass(frozen=True)
class Cloud:
    """Balls around anchors that are spread over the data, in coordinates where its columns are uncorrelated."""

    columns: Ints  # (c,)
    whitening: Floats  # (c, c)
    anchors: Floats  # (a, c) whitened
    radius: float

    @cached_property
    def _half_norms(self) -> Floats:
        return np.square(self.anchors).sum(axis=1, keepdims=True) / 2

    def squared_distances(self, states: Floats) -> Floats:
        """(k,) to the nearest anchor, and NaN for a state with a missing number."""
        points = self.whitening.T @ states.T[self.columns]
        closeness = self.anchors @ points
        closeness -= self._half_norms
        return np.square(points).sum(axis=0) - 2 * closeness.max(axis=0)


@part("support.region")
@dataclass(frozen=True)
class Region:
    """Each column's range, and the cloud of the numeric ones."""

    low: Floats  # (d,)
    high: Floats  # (d,)
    may_be_missing: Flags  # (d,)
    rare_columns: list[int]  # categorical columns with codes that the data reached but never left
    rare_codes: list[Floats]
    cloud: Cloud | None

    def contains(self, states: Floats) -> Flags:
        fits = (states >= self.low) & (states <= self.high)
        inside = np.ones(len(states), bool)
        if not fits.all():
            inside &= np.all(fits | (np.isnan(states) & self.may_be_missing), axis=1)
            states = np.clip(states, self.low, self.high)  # keeps the distances below finite
        for column, codes in zip(self.rare_columns, self.rare_codes, strict=True):
            inside &= ~np.isin(states[:, column], codes)
        if self.cloud:
            inside &= ~(self.cloud.squared_distances(states) > self.cloud.radius**2)
        return inside


def fit_support(states: Floats, levels: Ints, rows: Ints | None = None) -> Region:
    """The region of `states[rows]`, where `levels` counts each categorical column's codes."""
    rows = np.arange(len(states)) if rows is None else rows
    low, high, missing = _ranges(states, rows)
    margin = np.where((levels == 0) & (high > low), 0.5, 0.0)
    never_left = {
        int(j): np.flatnonzero(np.bincount(states[rows, j].astype(np.intp), minlength=levels[j]) == 0)
        for j in np.flatnonzero(levels)
    }
    rare = {j: codes.astype(np.float32) for j, codes in never_left.items() if len(codes)}
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), COVERED_ROWS), replace=False)
    sample = states.take(rows[chosen], axis=0)
    cloud = _fit_cloud(sample[:CLOUD_ROWS], levels)
    return Region(
        low=(low - margin * (1 + np.abs(low) / 2)).astype(np.float32),
        high=(high + margin * (1 + np.abs(high) / 2)).astype(np.float32),
        may_be_missing=missing,
        rare_columns=list(rare),
        rare_codes=list(rare.values()),
        cloud=_covering(cloud, sample) if cloud else None,
    )


def _ranges(states: Floats, rows: Ints) -> tuple[Floats, Floats, Flags]:
    """Each column's least and greatest value, which are NaN if it has none, and whether any is missing."""
    low = high = np.full(states.shape[1], np.nan)
    missing = np.zeros(states.shape[1], bool)
    for block in np.array_split(rows, 1 + len(rows) // 20_000):
        columns = np.ascontiguousarray(states.take(block, axis=0).T)
        low, high = np.fmin(low, np.fmin.reduce(columns, axis=1)), np.fmax(high, np.fmax.reduce(columns, axis=1))
        missing |= np.isnan(columns).any(axis=1)
    return low, high, missing


def _fit_cloud(sample: Floats, levels: Ints) -> Cloud | None:
    """Anchors come from half of the sample. The other half shows how far from them a typical state may lie."""
    varied = [j for j in np.flatnonzero(levels == 0) if _is_varied(sample[:, j])]
    sample = sample[~np.isnan(sample[:, varied]).any(axis=1)]
    if not varied or len(sample) < max(FEWEST_CLOUD_ROWS, 4 * len(varied)):
        return None
    build, trial = np.array_split(sample, 2)
    whitening = _whitening(build[:, varied].astype(float)).astype(np.float32)
    anchors = _spread_out(build[:, varied] @ whitening)
    squares = Cloud(np.array(varied), whitening, anchors, 0.0).squared_distances(trial)
    radius = 1.3 * np.sqrt(np.quantile(squares, 0.999).clip(min=0))
    return Cloud(np.array(varied), whitening, anchors, max(float(radius), SMALLEST_RADIUS))


def _covering(cloud: Cloud, states: Floats) -> Cloud:
    """The cloud with more anchors, for those of the data's own states that lie outside it."""
    blocks = np.array_split(states, 1 + len(states) // 2000)
    strays = np.vstack([block[cloud.squared_distances(block) > cloud.radius**2] for block in blocks])
    if not len(strays):
        return cloud
    return replace(cloud, anchors=np.vstack([cloud.anchors, _spread_out(strays[:, cloud.columns] @ cloud.whitening)]))


def _is_varied(column: Floats) -> bool:
    """A column with few values, or mostly one, has rare cases that a sample would miss. Its range must do."""
    _, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return bool(len(counts) >= FEWEST_VALUES and counts.sum() - counts.max() > len(column) / 2)


def _whitening(points: Floats) -> Floats:
    """A map to unit variance in every direction, but for those in which the data hardly vary."""
    covariance = np.atleast_2d(np.cov(points, rowvar=False))
    spread = np.sqrt(np.maximum(covariance.diagonal(), 1e-6))
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    return axes / np.sqrt(np.maximum(variances, 0) + 0.01) / spread[:, None]


def _spread_out(points: Floats) -> Floats:
    """Anchors by farthest-point traversal, which covers tails and thin parts as well as the bulk."""
    norms = np.square(points).sum(axis=1)
    chosen, nearest = [int(norms.argmin())], np.full(len(points), np.inf, np.float32)
    while len(chosen) < min(ANCHORS, len(points)):
        np.minimum(nearest, norms - points @ (2 * points[chosen[-1]]) + norms[chosen[-1]], out=nearest)
        chosen.append(int(nearest.argmax()))
    return points[chosen]
