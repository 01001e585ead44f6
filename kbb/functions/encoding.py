"""How a state's cells become a row of float32, identically in a fit and in a prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.functions.parts import part
from kbb.functions.sources import Labels, Source

SCALING_ROWS = 10_000
LARGEST_CODE = 1e15  # its square still fits in float32
NORMAL_5_TO_95 = 3.29


@part("feature")
@dataclass(frozen=True)
class Feature:
    """One state column: a category if it has `labels`, where None is the missing value, and otherwise a number."""

    name: str
    labels: Labels | None = None
    centre: float = 0.0
    scale: float = 1.0

    @cached_property
    def _code_of(self) -> dict[str | None, int]:
        return {text: code for code, text in enumerate(self.labels or [])}

    def codes(self, distinct: Labels) -> Floats:
        """The code of each label, and NaN for an unknown one."""
        return np.array([self._code_of.get(text, np.nan) for text in distinct], np.float32)

    def decode(self, code: float) -> str | float | None:
        """The cell that a code stands for, to the precision that the code keeps."""
        if np.isnan(code):
            return None
        if self.labels is not None:
            return self.labels[int(code)]
        value = float(code) * self.scale + self.centre
        return round(value, 5 - int(np.floor(np.log10(self.scale))))


@part("encoding")
@dataclass(frozen=True)
class Encoding:
    """A model's state columns and actions.

    Continuous actions have no labels. They are `controls`, whose codes follow the state's in an encoded row.
    """

    features: list[Feature]
    actions: list[str] = field(default_factory=list)
    controls: list[Feature] = field(default_factory=list)

    @classmethod
    def of_labels(cls, name: str, labels: Sequence[str], actions: Sequence[str] = ()) -> Encoding:
        """Finite states, each encoded as its index in `labels`."""
        return cls([Feature(name, list(labels))], list(actions))

    @classmethod
    def of_numbers(cls, names: Sequence[str], actions: Sequence[str] = ()) -> Encoding:
        """Vectors, encoded as they are."""
        return cls([Feature(name) for name in names], list(actions))

    @property
    def names(self) -> list[str]:
        """The name of each column of an encoded row."""
        return [feature.name for feature in self.features + self.controls]

    @cached_property
    def levels(self) -> Ints:
        return np.array([len(feature.labels or []) for feature in self.features + self.controls], np.int64)

    @cached_property
    def _numeric(self) -> tuple[Ints, list[str], Floats, Floats]:
        at = [j for j, feature in enumerate(self.features) if feature.labels is None]
        numeric = [self.features[j] for j in at]
        return np.array(at, np.intp), [feature.name for feature in numeric], *_centres_and_scales(numeric)

    @cached_property
    def _categorical(self) -> list[tuple[int, Feature]]:
        return [(j, feature) for j, feature in enumerate(self.features) if feature.labels is not None]

    def encode(self, source: Source) -> Floats:
        """(k, len(features)) codes, with NaN for a missing number or an unknown category."""
        states = np.empty((len(source), len(self.features)), np.float32)
        at, names, centres, scales = self._numeric
        if names:
            states[:, at] = standardise(source.numbers(names), centres, scales)
        for j, feature in self._categorical:
            distinct, indices = source.labels(feature.name)
            states[:, j] = feature.codes(distinct)[indices]
        return states

    def with_controls(self, states: Floats, controls: Floats) -> Floats:
        """Encoded states beside the codes of the (k, len(controls)) continuous actions that are taken in them."""
        return np.hstack([states, standardise(controls, *_centres_and_scales(self.controls))])

    def describe(self, state: Floats) -> str:
        """An encoded state in the user's terms, for messages."""
        cells = [feature.decode(code) for feature, code in zip(self.features, state, strict=False)]
        texts = [f"{cell:.7g}" if isinstance(cell, float) else repr(cell) for cell in cells]
        if len(texts) == 1:
            return texts[0]
        return "(" + ", ".join(f"{name}={text}" for name, text in zip(self.names, texts, strict=False)) + ")"


def standardise(values: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    """Centre and scale in float64, so that values far from zero stay distinct in float32."""
    with np.errstate(over="ignore"):
        codes = values - centre
        codes /= scale
    np.minimum(codes, LARGEST_CODE, out=codes)
    np.maximum(codes, -LARGEST_CODE, out=codes)
    return codes.astype(np.float32) + np.float32(0)  # -0 becomes 0, so that equal values have equal bytes


def numeric_feature(name: str, values: Floats) -> Feature:
    """Centre on the median, and scale by a spread that outliers cannot stretch."""
    sample = values[:: 1 + len(values) // SCALING_ROWS]
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample):
        sample = np.sort(values[~np.isnan(values)])
    if not len(sample):
        return Feature(name)
    low, centre, high = (sample[int(share * len(sample))] for share in (0.05, 0.5, 0.95))
    scale = (high / NORMAL_5_TO_95 - low / NORMAL_5_TO_95) or np.nanmax(np.abs(values - centre))
    return Feature(name, centre=float(centre), scale=float(scale) or 1.0)


def fit_features(source: Source, names: list[str], categorical: list[str]) -> tuple[list[Feature], Floats]:
    """Learn each column's encoding and apply it, one column at a time so that a large table is never held twice."""
    features, states = [], np.empty((len(source), len(names)), np.float32)
    for j, name in enumerate(names):
        if name in categorical:
            distinct, states[:, j] = source.labels(name)
            features.append(Feature(name, distinct))
        else:
            values = source.numbers([name])[:, 0]
            features.append(feature := numeric_feature(name, values))
            states[:, j] = standardise(values, feature.centre, feature.scale)
    return features, states


def _centres_and_scales(features: list[Feature]) -> tuple[Floats, Floats]:
    return np.array([feature.centre for feature in features]), np.array([feature.scale for feature in features])
