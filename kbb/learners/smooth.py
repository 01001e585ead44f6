"""Building smooth features for a log."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from kbb.arrays import Floats, Ints
from kbb.functions.inputs import Inputs
from kbb.functions.smooth import Smooth

RAMPS = 8  # for each column, between its quantiles
CANDIDATES = 4000  # states among which centres are chosen
FEW_LEVELS = 32  # in a category with more, a level has one effect under all actions
MOST_LEVELS = 300  # of all the large categories together that get an input each
RAREST_LEVEL = 10  # rows
MARGIN = 0.25  # of a column's range: how far beyond the data values are extrapolated


def choose_inputs(states: Floats, levels: Ints, columns: Ints, limits: Floats) -> Inputs:
    """Inputs for those of `columns` that vary in `states`. None is extrapolated beyond its `limits`, (2, d)."""
    numeric, moments, flagged, level = [], [], [], []
    for column in columns:
        values = states[:, column]
        if levels[column]:
            counts = np.bincount(values.astype(int))
            common = np.argsort(-counts, kind="stable")[
                : max(FEW_LEVELS, MOST_LEVELS // (int(np.sum(levels[columns] > FEW_LEVELS)) or 1))
            ]
            codes = list(
                common[(counts[common] >= min(RAREST_LEVEL, len(values) / 500)) & (counts[common] < len(values))]
            )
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


def with_products(smooth: Smooth, u: Floats, v: Floats, terms: Ints) -> Smooth:
    """With the `terms` among the inputs, and every ramp, multiplied by an additive fit to `v` at the inputs `u`."""
    additive = smooth.of_inputs(u.astype(float))[:, : 1 + u.shape[1] + len(smooth.ramped)]
    gram = additive.T @ additive
    level = np.linalg.solve(gram + 1e-4 * len(u) * np.eye(len(gram)), additive.T @ (v - v.mean()) / (v.std() or 1.0))
    scaled = np.append(1 + terms, np.arange(1 + u.shape[1], len(gram)))
    return replace(
        smooth, level=level.astype(np.float32), scaled=scaled, means=additive.mean(0)[scaled].astype(np.float32)
    )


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
    products = np.arange(linear + len(smooth.ramped) + (0 if smooth.scaled is None else len(smooth.scaled)), plain)
    mix[products, products] = (raw[:, products].std(0) + 1e-6) ** -0.5
    z = u @ smooth.metric.astype(float)
    z -= z.mean(0)
    trend = np.linalg.lstsq(z.T @ z, z.T @ raw[:, plain:] @ splines, rcond=1e-8)[0]
    mix[1:linear, plain:] = -smooth.metric @ trend
    mix[0, 1:] = -raw.mean(0) @ mix[:, 1:]
    return mix.astype(np.float32)
