"""Krylov-Bellman Boosting on one fixed dataset: fit the Bellman residual, add it to the basis, solve LSTD again.

Without fresh samples a learner memorises noise, and LSTD then trusts it. So each learns from all folds but one. It
joins the basis only if it predicts the residuals of that fold, and only that fold sets its coefficient.

A round fits the one-step residual, which is the less noisy, and then the multi-step one, which is nearer to the
error of the values themselves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice, product
from typing import TypeVar

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.core.transitions import Transitions
from kbb.estimators.design import Stored
from kbb.estimators.lstd import Fit
from kbb.estimators.sample import FOLDS, Sample
from kbb.estimators.system import extend_system
from kbb.functions.values import Learned
from kbb.learners.boosting import Booster, Shape
from kbb.learners.levels import fit_level_means
from kbb.learners.smooth import MOST_LEVELS
from kbb.report import StopReason

SHAPE = Shape(trees=12, depth=6, rate=0.4)
SIGNIFICANT = 2.0  # standard errors
PATIENCE = 2  # rounds in a row that find nothing, once some round has found something
WORSENING = 1.01  # LSTD does not minimise the residuals, but a function that raises them more has upset it
NEGLIGIBLE = 1e-5  # residuals, as a share of the values: what float32 features leave

AnyFit = TypeVar("AnyFit", bound=Fit)
Learner = Callable[[Floats, Floats], Learned]  # from residuals and weights


def boost(fit: Fit, rounds: int, on_fit: Callable[[Fit], None]) -> tuple[Fit, StopReason]:
    sample, misses = fit.sample, 0
    horizons = (False, True) if sample.carry.any() else (False,)
    attempts = list(product(horizons, residual_learners(sample.data)))
    for held in islice(cycle(range(FOLDS)), rounds):
        before = fit
        for multi_step, learner in attempts:
            if is_negligible(fit):
                return fit, "converged"
            residuals = sample.ahead(fit.td_errors) if multi_step else fit.td_errors
            if found := learn_residual(learner, sample, residuals, sample.fold == held):
                larger = grown(fit, *found, held)
                fit = larger if _misfit(larger) <= WORSENING * _misfit(fit) else fit
        misses = misses + 1 if fit is before else 0
        if misses >= (PATIENCE if fit.design.basis.learned else 1):
            return fit, "noise_floor"
        if not misses:
            on_fit(fit)
    return fit, "iteration_limit"


def residual_learners(data: Transitions) -> list[Learner]:
    """Means by level for each large category, and small trees."""
    booster = Booster.on(data)

    def level_means(column: int) -> Learner:
        codes = data.states[data.here, column].astype(int)
        return lambda y, weight: fit_level_means(column, codes, data.levels[column], y, weight)

    large = [level_means(int(column)) for column in np.flatnonzero(data.levels > MOST_LEVELS)]
    return [*large, lambda y, weight: booster.fit(y, SHAPE, weight)]


def learn_residual(learner: Learner, sample: Sample, residuals: Floats, held: Flags) -> tuple[Learned, Floats] | None:
    """A function and its values at the states, if it predicts the residuals of the `held` rows, which it never saw."""
    data = sample.data
    if held.all():
        return None
    function = learner(residuals / np.sqrt(np.mean(residuals**2)), sample.weight * ~held)
    values = function.q(data.states, data.n_actions)
    predicted = values[data.here, data.taken, 0]
    predicted -= np.average(predicted, weights=sample.weight)
    evidence = np.bincount(data.group[held], (sample.weight * predicted * residuals)[held])
    return (function, values) if evidence.sum() > SIGNIFICANT * np.linalg.norm(evidence) else None


def grown(fit: AnyFit, function: Learned, values: Floats, held: int) -> AnyFit:
    assert isinstance(fit.design, Stored)
    design = fit.design.grown(function, values, held)
    return replace(fit, design=design, system=extend_system(fit.system, fit.sample, design))


def is_negligible(fit: Fit) -> bool:
    size = np.sqrt(np.mean(fit.sample.data.reward**2)) + 0.01 * np.abs(fit.q).mean()
    return bool(np.sqrt(np.mean(fit.td_errors**2)) <= NEGLIGIBLE * size)


def _misfit(fit: Fit) -> float:
    return float(fit.sample.weight @ fit.sample.ahead(fit.td_errors) ** 2)
