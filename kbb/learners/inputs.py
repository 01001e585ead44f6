"""Encoded states as points in a plain vector space: no categories, gaps or wild values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.parts import part

MOST_LEVELS = 32  # of one category that get an input each
RAREST_LEVEL = 0.002
INDICATOR = 1.5  # so that two levels are about two standard deviations apart
MARGIN = 0.25  # of a column's range: how far beyond the data values are extrapolated


@part("inputs")
@dataclass(frozen=True)
class Inputs:
    """Standardised numeric columns, then indicators: of a category's common levels, and of a missing number."""

    numeric: Ints  # (u,) columns
    centre: Floats  # (u,)
    scale: Floats  # (u,)
    low: Floats  # (u,) after standardising
    high: Floats  # (u,)
    flagged: Ints  # (v,) columns
    level: Floats  # (v,) the code that sets each indicator; NaN for a missing number

    def __call__(self, states: Floats) -> Floats:
        """(k, u + v) float32."""
        numbers = (states[:, self.numeric] - self.centre) / self.scale
        numbers = np.minimum(np.maximum(numbers, self.low), self.high)
        numbers[np.isnan(numbers)] = 0
        if not len(self.flagged):
            return numbers
        codes = states[:, self.flagged]
        flags = (codes == self.level) | (np.isnan(codes) & np.isnan(self.level))
        return np.concatenate([numbers, flags * np.float32(INDICATOR)], axis=1)

    @property
    def columns(self) -> Ints:
        """(u + v,) the state column behind each input."""
        return np.append(self.numeric, self.flagged)


def choose_inputs(states: Floats, levels: Ints, columns: Ints, limits: Floats) -> Inputs:
    """Inputs for those of `columns` that vary in `states`. None is extrapolated beyond its `limits`, (2, d)."""
    numeric, moments, flagged, level = [], [], [], []
    for column in columns:
        values = states[:, column]
        if levels[column]:
            counts = np.bincount(values.astype(int))
            common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
            codes = list(common[(counts[common] > RAREST_LEVEL * len(values)) & (counts[common] < len(values))])
        else:
            known = values[~np.isnan(values)].astype(float)
            codes = [np.nan] if 0 < len(known) < len(values) else []
            if len(known) and np.ptp(known) > 0:
                numeric.append(column)
                moments.append((known.mean(), known.std(), known.min(), known.max()))
        flagged += [column] * len(codes)
        level += codes
    centre, scale, least, most = np.array(moments, np.float32).reshape(-1, 4).T
    margin = MARGIN * (most - least)
    low, high = (np.clip([least - margin, most + margin], *limits[:, numeric]) - centre) / scale
    return Inputs(np.array(numeric, int), centre, scale, low, high, np.array(flagged, int), np.array(level, np.float32))
