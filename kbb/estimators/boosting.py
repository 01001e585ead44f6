"""Growing a basis on one fixed dataset: the loop that KBB and BRM share.

Without fresh samples a learner memorises noise, and LSTD then trusts it. So each function is learned several times,
without one fold each time, and in the equations a row sees the version that never saw it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.estimates import standard_error
from kbb.estimators.basis import Versions
from kbb.estimators.design import Stored
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import extend_moments
from kbb.estimators.ridge import tuned
from kbb.estimators.sample import FOLDS, Sample
from kbb.learners.folds import Learner, LevelLearner, TreeLearner
from kbb.learners.smooth import MOST_LEVELS
from kbb.report import StopReason
from kbb.threads import in_parallel

SIGNIFICANT = 2.5  # standard errors
MATERIAL = 0.005  # a step that takes a smaller share off the squared residuals is not taken again
RETUNE = 0.3  # after a step that takes a larger share, the ridges are chosen again
NEGLIGIBLE = 1e-5  # residuals, as a share of the values: what float32 features leave
TREE_COLUMNS = 40
FEWEST_ROWS = 20  # in each fold

AnyFit = TypeVar("AnyFit", bound=Fit)
OnFit = Callable[[Fit], None]
Grow = Callable[[Fit, OnFit], tuple[Fit, StopReason]]  # what sets the methods apart, after the smooth start
Step = Callable[[AnyFit], AnyFit]  # returns the fit itself if it finds nothing


def boost(
    fit: AnyFit, once: Sequence[Step], steps: Sequence[Step], rounds: int, on_fit: OnFit, material: float = MATERIAL
) -> tuple[AnyFit, StopReason]:
    """Each round takes every step that, in the round before, took a `material` share off the squared residuals."""
    if min(map(len, fit.sample.fold_rows)) < FEWEST_ROWS:
        return fit, "noise_floor"
    for done in range(rounds):
        first, paying = fit, []
        for step in [*([] if done else once), *steps]:
            if is_negligible(fit):
                return fit, "converged"
            before, fit = fit, step(fit)
            if step in steps and paid(before, fit, material):
                paying.append(step)
        if fit is not first:
            on_fit(fit)
        if not (steps := paying):
            return fit, "noise_floor"
    return fit, "iteration_limit"


def paid(before: Fit, after: Fit, material: float = MATERIAL) -> bool:
    return after is not before and _misfit(after) < (1 - material) * _misfit(before)


def tree_learner(fit: Fit, folds: int = FOLDS) -> TreeLearner:
    return TreeLearner(fit.sample.data, fit.sample.fold % folds, tree_columns(fit))


def tree_columns(fit: Fit) -> Ints:
    """All columns or, where there are many, those that the smooth start ranked highest."""
    columns = fit.design.basis.smooth.inputs.columns
    ranked = columns[np.sort(np.unique(columns, return_index=True)[1])]
    every = np.arange(len(fit.sample.data.levels))
    return every if len(every) <= TREE_COLUMNS else ranked[:TREE_COLUMNS]


def level_learners(sample: Sample) -> Iterator[Learner]:
    """For the categories with too many levels for a smooth feature each."""
    return (LevelLearner(sample.data, sample.fold, int(j)) for j in np.flatnonzero(sample.data.levels > MOST_LEVELS))


def learn(learner: Learner, weight: Floats, y: Floats) -> Versions:
    return in_parallel(partial(learner, y / np.sqrt(np.mean(y**2)), weight), range(learner.fold.max() + 1))


def out_of_fold(sample: Sample, versions: Versions) -> Floats:
    """(m, n_actions) each state's values by the version that never saw it."""
    data, fold = sample.data, sample.state_fold % len(versions)
    values = np.empty((len(data.states), data.n_actions))

    def fill(held: int) -> None:
        values[fold == held] = versions[held].q(data.states[fold == held], data.n_actions)[:, :, 0]

    in_parallel(fill, range(len(versions)))
    return values


def grown(fit: AnyFit, versions: Versions, values: Floats) -> AnyFit:
    assert isinstance(fit.design, Stored)
    design = fit.design.grown(versions, values)
    return replace(fit, design=design, moments=extend_moments(fit.moments, fit.sample, design))


def if_significant(fit: Fit, versions: Versions, either_sign: bool = False) -> Fit:
    """The fit with one more function, if its coefficient is clearly above 0, and with new ridges if it took much."""
    larger = grown(fit, versions, out_of_fold(fit.sample, versions))
    a = larger.moments.whole[0]
    vars(larger)["whole"] = fit.whole.bordered(a[:-1, -1], a[-1, :-1], a[-1, -1] + larger.ridge[-1])  # fills its cache
    newest, data = np.eye(1, len(larger.theta), len(fit.theta))[0], fit.sample.data
    error = standard_error(larger.occupancy(newest) * larger.td_errors * data.narrowing, data.group)
    if (abs(larger.theta[-1]) if either_sign else larger.theta[-1]) <= SIGNIFICANT * error:
        return fit
    return retuned(larger) if _misfit(larger) < (1 - RETUNE) * _misfit(fit) else larger


def retuned(fit: Fit) -> Fit:
    return tuned(fit, fit.ridges) if fit.tunable else fit


def is_negligible(fit: Fit) -> bool:
    size = np.sqrt(np.mean(fit.sample.data.reward**2)) + 0.01 * np.abs(fit.q).mean()
    return bool(np.sqrt(np.mean(fit.td_errors**2)) <= NEGLIGIBLE * size)


def _misfit(fit: Fit) -> float:
    return float(fit.sample.weight @ fit.sample.lambda_returns(fit.td_errors) ** 2)
