"""What the textbook algorithms fit: a weighted sum of regressions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats
from kbb.functions.parts import part
from kbb.functions.trees import Trees


@part("textbook.averages")
@dataclass(frozen=True)
class Averages:
    """c functions of a single categorical column. The last row serves an unknown category."""

    table: Floats  # (levels + 1, c)

    def __call__(self, states: Floats) -> Floats:
        return self.table[np.nan_to_num(states[:, 0], nan=-1).astype(np.intp)]

    @classmethod
    def join(cls, parts: list[Averages]) -> Averages:
        return cls(np.hstack([each.table for each in parts]))


@part("textbook.combination")
@dataclass(frozen=True)
class Combination:
    """V as the sum of c weighted functions. Its only measure of uncertainty is its distance from a known truth."""

    basis: Trees | Averages
    weights: Floats  # (c,)
    error: float = 0.0

    def q(self, states: Floats) -> Floats:
        return (self.basis(states) @ self.weights)[:, None]

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return np.full(len(states), self.error)
