"""The ridges that the data choose."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.estimators.lstd import Fit

FROM_SCRATCH, FROM_EARLIER = (2, 4), (3,)  # updates of the ridges between measurements of the noise
FIRST_RIDGE = 10.0  # times a block's mean square: as if so many rows had said that it is 0
LARGEST_STEP = 30.0


def tuned(fit: Fit, earlier: Floats | None = None) -> Fit:
    """The fit at MacKay's fixed point, starting from the ridges of an `earlier` basis."""
    squares = fit.by_block(fit.design.squares)
    ridges, most = FIRST_RIDGE * squares, 100 * len(fit.sample.data) * squares
    if earlier is not None:
        known = np.flatnonzero(earlier[: len(ridges)] > 0)
        ridges[known] = np.minimum(earlier[known], most[known] / 100)
    fit = replace(fit, ridges=ridges)
    for updates in FROM_SCRATCH if earlier is None else FROM_EARLIER:
        noise = fit.noise
        for _ in range(updates):
            fit = replace(fit, ridges=np.minimum(mackay_update(fit, noise), most))
    return fit


def mackay_update(fit: Fit, noise: Floats) -> Floats:
    """Each block's ridge = σ² Σf / |θ|², with f its degrees of freedom (MacKay, "Bayesian interpolation", 1992).

    In a regression σ² is the residual variance, and θ's sampling variance is σ² Σf(1 - f) / ridge. The Bellman
    equation amplifies noise, so here that variance is measured, from the draws in `noise`, and σ² is read off it.
    """
    variance = fit.by_block((fit.whole(noise) ** 2).sum(1))
    step = variance / np.maximum(fit.undecided, 1e-6) * np.maximum(fit.degrees_of_freedom, 1e-6)
    return fit.ridges * np.clip(step / (fit.by_block(fit.theta**2) + 1e-300), 1 / LARGEST_STEP, LARGEST_STEP)
