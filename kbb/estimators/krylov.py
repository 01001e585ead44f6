"""Krylov-Bellman Boosting on one fixed dataset: fit the Bellman residual, add it to the basis, solve LSTD again.

Without fresh samples a learner memorises noise, and LSTD then trusts it. So each learns from all folds but one. It
joins the basis only if it predicts the residuals of that fold, and only that fold sets its coefficient.

A round fits the one-step residual, which is the less noisy, and then the multi-step one, which is nearer to the
error of the values themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice, product
from typing import TypeVar

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.estimators.design import Stored
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import extend_moments
from kbb.estimators.sample import FOLDS, Sample
from kbb.functions.values import LearnedFunction
from kbb.learners import Learner, residual_learners
from kbb.report import StopReason

SIGNIFICANT = 2.0  # standard errors
PATIENCE = 2  # rounds in a row that find nothing, once some round has found something
WORSENING = 1.01  # LSTD does not minimise the residuals, but a function that raises them more has upset it
NEGLIGIBLE = 1e-5  # residuals, as a share of the values: what float32 features leave

AnyFit = TypeVar("AnyFit", bound=Fit)
OnFit = Callable[[Fit], None]
Grow = Callable[[Fit, OnFit], tuple[Fit, StopReason]]  # what sets the methods apart, after the smooth start


def krylov_bellman_boosting(fit: Fit, on_fit: OnFit, rounds: int) -> tuple[Fit, StopReason]:
    def step(multi_step: bool, learner: Learner, fit: Fit, held: int) -> Fit:
        residuals = fit.sample.lambda_returns(fit.td_errors) if multi_step else fit.td_errors
        found = learn_residual(learner, fit.sample, residuals, fit.sample.fold == held)
        larger = grown(fit, *found, held) if found else fit
        return larger if _misfit(larger) <= WORSENING * _misfit(fit) else fit

    horizons = (False, True) if fit.sample.trace_coefficient.any() else (False,)
    steps = [partial(step, *each) for each in product(horizons, residual_learners(fit.sample.data))]
    return boost(fit, steps, rounds, PATIENCE, on_fit)


def boost(
    fit: AnyFit, steps: Sequence[Callable[[AnyFit, int], AnyFit]], rounds: int, patience: int, on_fit: OnFit
) -> tuple[AnyFit, StopReason]:
    """Each round holds out another fold and takes the `steps`, which return the fit itself if they find nothing."""
    misses = 0
    for held in islice(cycle(range(FOLDS)), rounds):
        before = fit
        for step in steps:
            if is_negligible(fit):
                return fit, "converged"
            fit = step(fit, held)
        misses = misses + 1 if fit is before else 0
        if misses >= (patience if fit.design.basis.learned else 1):
            return fit, "noise_floor"
        if not misses:
            on_fit(fit)
    return fit, "iteration_limit"


def learn_residual(
    learner: Learner, sample: Sample, residuals: Floats, held: Flags
) -> tuple[LearnedFunction, Floats] | None:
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


def grown(fit: AnyFit, function: LearnedFunction, values: Floats, held: int) -> AnyFit:
    assert isinstance(fit.design, Stored)
    design = fit.design.grown(function, values, held)
    return replace(fit, design=design, moments=extend_moments(fit.moments, fit.sample, design))


def is_negligible(fit: Fit) -> bool:
    size = np.sqrt(np.mean(fit.sample.data.reward**2)) + 0.01 * np.abs(fit.q).mean()
    return bool(np.sqrt(np.mean(fit.td_errors**2)) <= NEGLIGIBLE * size)


def _misfit(fit: Fit) -> float:
    return float(fit.sample.weight @ fit.sample.lambda_returns(fit.td_errors) ** 2)
