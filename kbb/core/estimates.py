"""95% intervals from each independent group's share of an estimate's error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from kbb.arrays import Floats, Ints
from kbb.report import Interval

Z = 1.959964


def standard_error(terms: Floats, group: Ints) -> float:
    """Of the sum of `terms`, (n,), which have mean 0, where only groups are independent."""
    return float(np.linalg.norm(np.bincount(group, terms)))


@dataclass(frozen=True)
class Estimate:
    """A value whose error is, to first order, the sum of `errors`, and some bias that the data cannot show."""

    value: float
    errors: Floats  # (groups,) independent, with mean 0
    bias_allowance: float = 0.0
    upside: float = 0.0  # how much too low the value may be by construction
    downside: float = 0.0  # how much too high

    def __neg__(self) -> Estimate:
        return Estimate(0 - self.value, -self.errors, self.bias_allowance, self.downside, self.upside)

    def __sub__(self, other: Estimate) -> Estimate:
        """The paired difference: noise that both estimates had in a group cancels."""
        bias_allowance = float(np.hypot(self.bias_allowance, other.bias_allowance))
        sides = self.upside + other.downside, self.downside + other.upside
        return Estimate(self.value - other.value, self.errors - other.errors, bias_allowance, *sides)

    @property
    def margin(self) -> float:
        """Half the interval's width, by Student's t.

        The degrees of freedom are Satterthwaite's, so they fall where a few groups hold most of the error.
        """
        groups, size = max(len(self.errors), 2), float(np.linalg.norm(self.errors))
        if size == 0:
            return Z * self.bias_allowance
        unevenness = float(np.sum((self.errors / size) ** 4)) - 1 / groups
        freedom = 2 / max(unevenness, 2 / (groups - 1))
        return float(np.hypot(stdtrit(freedom, 0.975) * size * np.sqrt(groups / (groups - 1)), Z * self.bias_allowance))

    def interval(self) -> Interval:
        margin = self.margin
        return Interval(
            estimate=self.value, low=self.value - margin - self.downside, high=self.value + margin + self.upside
        )
