"""Encoded states as points in a plain vector space: no categories, gaps or wild values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.functions.parts import part

INDICATOR = 1.5  # so that two levels are about two standard deviations apart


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
