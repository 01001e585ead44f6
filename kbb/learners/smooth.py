"""Smooth features of a state: a constant, linear terms, ramps, quadratics and a cubic kernel.

Ramps let each column have a shape of its own. The quadratics and the kernel hold the interactions, and live in a
learned metric. The kernel |z - c|^3 is the limit of Matérn 3/2 for long length scales, so it has none to tune.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from kbb.arrays import Floats, Ints
from kbb.learners.inputs import Inputs
from kbb.parts import part

RAMPS = 8  # for each column, between its quantiles
QUADRATIC = 6  # leading directions of the metric
CANDIDATES = 4000  # states among which centres are chosen

# Features in one block share a ridge. From `FIRST_OWN` on, each leading column has a linear block and one of ramps.
CONSTANT, KERNEL, QUADRATICS, MINOR_COLUMNS, FIRST_OWN = range(5)


@part("smooth")
@dataclass(frozen=True)
class Smooth:
    inputs: Inputs
    ramped: Ints  # (r,) inputs
    foot: Floats  # (r,) where each ramp leaves 0
    slope: Floats  # (r,)
    metric: Floats  # (inputs, e) to the space of the centres, by falling importance
    centres: Floats  # (c, e)

    def __call__(self, states: Floats, dtype: type = np.float64) -> Floats:
        """(k, features)."""
        return self.of_inputs(self.inputs(states).astype(dtype, copy=False))

    def of_inputs(self, u: Floats) -> Floats:
        z = u @ self.metric
        ramps = np.minimum(np.maximum((u[:, self.ramped] - self.foot) * self.slope, 0), 1)
        products = z[:, self._pairs[0]] * z[:, self._pairs[1]]
        return np.concatenate([np.ones((len(u), 1), u.dtype), u, ramps, products, self.kernel(z)], axis=1)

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
        rest = np.repeat([QUADRATICS, KERNEL], [len(self._pairs[0]), len(self.centres)])
        return np.concatenate([[CONSTANT], linear, linear[self.ramped] + 1, rest])

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(min(QUADRATIC, self.metric.shape[1]))

    @cached_property
    def _lifted_centres(self) -> Floats:
        centres = self.centres.astype(float)
        return np.vstack([-2 * centres.T, np.ones(len(centres)), (centres**2).sum(1)])


def make_smooth(inputs: Inputs, u: Floats, columns: Ints, metric: Floats, centres: Floats) -> Smooth:
    """With ramps for the numeric ones among `columns`, between the quantiles of the inputs `u`."""
    shares = np.linspace(0, 1, RAMPS + 1).clip(0.002, 0.998)
    ramps = []
    for index in np.flatnonzero(np.isin(inputs.numeric, columns)):
        knots = np.unique(np.sort(u[:, index])[(shares * len(u)).astype(int)])
        if len(knots) > 2:
            ramps += [(index, foot, 1 / width) for foot, width in zip(knots, np.diff(knots), strict=False)]
    ramped, foot, slope = np.array(ramps, np.float32).reshape(-1, 3).T
    return Smooth(inputs, ramped.astype(int), foot, slope, metric.astype(np.float32), centres.astype(np.float32))


def spread_out(z: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Up to `count` distinct rows of `z`, each drawn in proportion to its squared distance from those before it."""
    columns, norms = np.ascontiguousarray(-2 * z.T, float), (z.astype(float) ** 2).sum(1)
    nearest, chosen, index = np.full(len(z), np.inf), [], 0
    for draw in rng.random(count):
        chosen.append(index)
        np.minimum(nearest, z[index] @ columns + (norms + norms[index]), out=nearest)
        cumulative = np.where(nearest > 1e-4, nearest, 0).cumsum()
        if cumulative[-1] == 0:
            break
        index = int(cumulative.searchsorted(draw * cumulative[-1], "right"))
    return z[chosen]


def conditioner(smooth: Smooth, u: Floats) -> Floats:
    """(features, p) mixes the features into p that are centred at the inputs `u` and suit float32.

    The kernel's are combined so that a ridge on them is the spline's roughness penalty, and lose their linear trend,
    which other blocks hold. The rest keep their places.
    """
    centres = smooth.centres.astype(float)
    free = null_space(np.column_stack([np.ones(len(centres)), centres]).T, 1e-6)
    roughness, modes = np.linalg.eigh(free.T @ smooth.kernel(centres) @ free)
    kept = roughness > 1e-9 * roughness.max(initial=0)
    splines = free @ modes[:, kept] / np.sqrt(roughness[kept])

    raw = smooth.of_inputs(u.astype(float))
    plain, linear = raw.shape[1] - len(centres), 1 + u.shape[1]
    mix = np.zeros((raw.shape[1], plain + splines.shape[1]))
    mix[:plain, :plain], mix[plain:, plain:] = np.eye(plain), splines
    products = np.arange(linear + len(smooth.ramped), plain)
    mix[products, products] = (raw[:, products].std(0) + 1e-6) ** -0.5
    z = u @ smooth.metric.astype(float)
    z -= z.mean(0)
    trend = np.linalg.lstsq(z.T @ z, z.T @ raw[:, plain:] @ splines, rcond=1e-8)[0]
    mix[1:linear, plain:] = -smooth.metric @ trend
    mix[0, 1:] = -raw.mean(0) @ mix[:, 1:]
    return mix.astype(np.float32)
