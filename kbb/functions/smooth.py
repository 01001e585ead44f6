"""Smooth features of a state: a constant, linear terms, ramps, quadratics and a cubic kernel.

Ramps let each column have a shape of its own. Multiplied by a rough V, they give effects in proportion, as a price
and a lifetime have. The quadratics and the kernel hold other interactions, and live in a learned metric.
The kernel |z - c|^3 is the limit of Matérn 3/2 for long length scales, so it has none to tune.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.functions.inputs import Inputs
from kbb.functions.parts import part

QUADRATIC = 6  # leading directions of the metric

# Features in one block share a ridge. From `FIRST_OWN` on, each leading column has a linear block and one of ramps.
CONSTANT, KERNEL, QUADRATICS, SCALED_INPUTS, SCALED_RAMPS, MINOR_COLUMNS, FIRST_OWN = range(7)


@part("smooth")
@dataclass(frozen=True)
class Smooth:
    inputs: Inputs
    ramped: Ints  # (r,) inputs
    foot: Floats  # (r,) where each ramp leaves 0
    slope: Floats  # (r,)
    metric: Floats  # (inputs, e) to the space of the centres, by falling importance
    centres: Floats  # (c, e)
    level: Floats | None = None  # (1 + inputs + r,) the weights of an additive estimate of V
    scaled: Ints | None = None  # (s,) those of its terms that also appear multiplied by it
    means: Floats | None = None  # (s,) taken off them first

    def __call__(self, states: Floats, dtype: type = np.float64) -> Floats:
        """(k, features)."""
        return self.of_inputs(self.inputs(states).astype(dtype, copy=False))

    def of_inputs(self, u: Floats) -> Floats:
        z = u @ self.metric
        ramps = np.minimum(np.maximum((u[:, self.ramped] - self.foot) * self.slope, 0), 1)
        products = z[:, self._pairs[0]] * z[:, self._pairs[1]]
        additive = np.concatenate([np.ones((len(u), 1), u.dtype), u, ramps], axis=1)
        scaled = (
            additive[:, :0]
            if self.level is None
            else (additive[:, self.scaled] - self.means) * (additive @ self.level)[:, None]
        )
        return np.concatenate([additive, scaled, products, self.kernel(z)], axis=1)

    def kernel(self, z: Floats) -> Floats:
        """(k, c) cubed distances to the centres, by way of one matrix product."""
        lifted = np.concatenate([z, (z * z).sum(1, keepdims=True), np.ones((len(z), 1), z.dtype)], axis=1)
        squares = lifted @ self._lifted_centres.astype(z.dtype, copy=False)
        np.abs(squares, out=squares)
        squares *= np.sqrt(squares)
        return squares

    def blocks(self, leading: Ints) -> Ints:
        """(features,) the block of each feature, given the columns that have blocks of their own."""
        own = {column: FIRST_OWN + 2 * rank for rank, column in enumerate(leading)}
        linear = np.array([own.get(column, MINOR_COLUMNS) for column in self.inputs.columns], int)
        scaled = np.where(
            (linear[:0] if self.scaled is None else self.scaled) <= len(linear), SCALED_INPUTS, SCALED_RAMPS
        )
        rest = np.repeat([QUADRATICS, KERNEL], [len(self._pairs[0]), len(self.centres)])
        return np.concatenate([[CONSTANT], linear, linear[self.ramped] + 1, scaled, rest]).astype(int)

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(min(QUADRATIC, self.metric.shape[1]))

    @cached_property
    def _lifted_centres(self) -> Floats:
        centres = self.centres.astype(float)
        return np.vstack([-2 * centres.T, np.ones(len(centres)), (centres**2).sum(1)])
