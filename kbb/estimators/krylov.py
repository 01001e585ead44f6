"""Krylov-Bellman Boosting on one fixed dataset: learn a function, add it to the basis, solve LSTD again.

Without fresh samples a learner memorises noise, and LSTD then trusts it. So each function is learned four times,
without one fold each time, and in the equations a row sees the version that never saw it. A function joins the basis
only if its coefficient is then clearly above 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np

from kbb.arrays import Floats
from kbb.estimators.basis import Versions
from kbb.estimators.design import Stored
from kbb.estimators.leaves import with_lstd_leaves
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import extend_moments
from kbb.estimators.ridge import tuned
from kbb.estimators.sample import FOLDS, Sample
from kbb.functions.trees import Trees, UnderAction
from kbb.functions.values import LearnedFunction
from kbb.learners.folds import Learner, LevelLearner, TreeLearner, last_actions
from kbb.learners.smooth import MOST_LEVELS
from kbb.report import StopReason
from kbb.threads import in_parallel

SIGNIFICANT = 2.5  # standard errors
MATERIAL = 0.01  # a step that takes a smaller share off the squared residuals is not taken again
NEGLIGIBLE = 1e-5  # residuals, as a share of the values: what float32 features leave
TAKEOVER = 2 / 3  # the least weight that may be taken for 1
TREE_COLUMNS = 40
FEW_ACTIONS = 6
FEWEST_ROWS = 20  # in each fold

AnyFit = TypeVar("AnyFit", bound=Fit)
OnFit = Callable[[Fit], None]
Grow = Callable[[Fit, OnFit], tuple[Fit, StopReason]]  # what sets the methods apart, after the smooth start
Step = Callable[[AnyFit], AnyFit]  # returns the fit itself if it finds nothing


def krylov_bellman_boosting(fit: Fit, on_fit: OnFit, rounds: int) -> tuple[Fit, StopReason]:
    sample, tuning, data, trees = fit.sample, fit.sample.tuning, fit.sample.data, tree_learner(fit)
    once: list[Step] = []
    if tuning.reward_trees and np.ptp(data.reward):
        once.append(lambda fit: if_significant(fit, learn(trees, sample, data.reward)))
    if tuning.ending_trees and data.n_actions > 1 and 0 == data.discount.min() < data.discount.max():
        once.append(partial(ending_step, trees))
    if tuning.repeats and data.n_actions > 1:
        once += [partial(if_significant, versions=[each], either_sign=True) for each in last_actions(data)]
    steps: list[Step] = [partial(residual_step, each) for each in level_learners(sample)]
    steps += [partial(value_step, trees)] * tuning.value_trees + [partial(residual_step, trees)] * tuning.residual_trees
    return boost(fit, once, steps, rounds, on_fit)


def boost(
    fit: AnyFit, once: Sequence[Step], steps: Sequence[Step], rounds: int, on_fit: OnFit, material: float = MATERIAL
) -> tuple[AnyFit, StopReason]:
    """Each round takes every step that, in the round before, took a `material` share off the squared residuals."""
    if min(map(len, fit.sample.fold_rows)) < FEWEST_ROWS:
        return fit, "noise_floor"
    for done in range(rounds):
        first, paid = fit, []
        for step in [*([] if done else once), *steps]:
            if is_negligible(fit):
                return fit, "converged"
            before, fit = fit, step(fit)
            if step in steps and fit is not before and _misfit(fit) < (1 - material) * _misfit(before):
                paid.append(step)
        if fit is not first:
            on_fit(fit)
        if not (steps := paid):
            return fit, "noise_floor"
    return fit, "iteration_limit"


def tree_learner(fit: Fit) -> TreeLearner:
    """On all columns or, where there are many, on those that the smooth start ranked highest."""
    columns = fit.design.basis.smooth.inputs.columns
    ranked = columns[np.sort(np.unique(columns, return_index=True)[1])]
    every = np.arange(len(fit.sample.data.levels))
    return TreeLearner(fit.sample.data, fit.sample.fold, every if len(every) <= TREE_COLUMNS else ranked[:TREE_COLUMNS])


def level_learners(sample: Sample) -> Iterator[Learner]:
    """For the categories with too many levels for a smooth feature each."""
    return (LevelLearner(sample.data, sample.fold, int(j)) for j in np.flatnonzero(sample.data.levels > MOST_LEVELS))


def residual_step(learner: Learner, fit: Fit) -> Fit:
    """Fit the Bellman residual, as the paper does, but over several steps: that is nearer to the values' own error."""
    return if_significant(fit, learn(learner, fit.sample, fit.sample.lambda_returns(fit.td_errors)))


def ending_step(trees: TreeLearner, fit: Fit) -> Fit:
    """Fit the value that endings lose. An action tends to change that in proportion, so each of a few gets a weight."""
    data = fit.sample.data
    if not (lost := -data.expect(fit.q)[data.state_index] * (data.discount == 0)).any():
        return fit
    versions = learn(trees, fit.sample, lost)
    larger = if_significant(fit, versions)
    for action in range(data.n_actions if larger is not fit and data.n_actions <= FEW_ACTIONS else 0):
        larger = if_significant(larger, [UnderAction(cast(Trees, each), action) for each in versions], either_sign=True)
    return larger


def value_step(trees: TreeLearner, fit: Fit) -> Fit:
    """Fit Q itself afresh, since no sum of corrections makes a sharp wall of one that smooth features have blurred.

    LSTD(λ) judges a function by its steps, and so underrates one that is rough but right. This one is first weighed
    against the fit so far by LSTD(1) on held-out episodes. If that weight may well be 1, it is pinned there.
    """
    assert isinstance(fit.design, Stored)
    sample, data, fold_q = fit.sample, fit.sample.data, fit.fold_q
    learned, smooth_size = fit.design.learned, fit.design.basis.smooth_size

    def version(held: int) -> Trees:
        q = fold_q[:, :, held]
        for at, weight in fit.pinned.items():  # the other folds' versions of these have seen this fold
            own = (
                fit.design.basis.learned[at - smooth_size][held].q(data.states, data.n_actions)[:, :, 0]
                if weight
                else 0
            )
            q = q + weight * (own - learned[:, :, at - smooth_size])
        returns = q[data.state_index, data.taken] + sample.lambda_returns(data.td_errors(q) - sample.control_variate)
        function = trees(returns, data.weight, held)
        return with_lstd_leaves(function, sample, held) if sample.tuning.leaf_lstd else function

    versions = cross_fit(sample, version)
    values, whole_returns = out_of_fold(sample, versions), replace(sample, trace=1.0).lambda_returns
    old, new = (whole_returns(data.td_errors(q) - sample.control_variate) for q in (fit.held_out_q, values))
    instrument = sample.weight * (values - fit.held_out_q)[data.state_index, data.taken]
    if (scale := float(instrument @ (old - new))) <= 0:
        return fit
    weight = float(instrument @ old) / scale
    error = float(np.linalg.norm(np.bincount(data.group, instrument * (old + weight * (new - old))))) / scale
    if weight <= SIGNIFICANT * error:
        return fit
    weight = 1.0 if weight > max(TAKEOVER, 1 - SIGNIFICANT * error) else float(weight)
    if weight < 1 and not fit.pinned:
        return if_significant(fit, versions)
    pinned = {at: (1 - weight) * each for at, each in fit.pinned.items()} | {len(fit.theta): weight}
    return retuned(replace(grown(fit, versions, values), pinned=pinned))


def learn(learner: Learner, sample: Sample, y: Floats) -> Versions:
    return cross_fit(sample, partial(learner, y / np.sqrt(np.mean(y**2)), sample.weight))


def cross_fit(sample: Sample, version: Callable[[int], LearnedFunction]) -> Versions:
    return in_parallel(version, range(FOLDS))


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
    larger = grown(fit, versions, out_of_fold(fit.sample, versions))
    newest, data = np.eye(1, len(larger.theta), len(fit.theta))[0], fit.sample.data
    error = np.linalg.norm(np.bincount(data.group, larger.occupancy(newest) * larger.td_errors * data.narrowing))
    if (abs(larger.theta[-1]) if either_sign else larger.theta[-1]) <= SIGNIFICANT * error:
        return fit
    return retuned(larger) if _misfit(larger) < (1 - 5 * MATERIAL) * _misfit(fit) else larger


def retuned(fit: Fit) -> Fit:
    return tuned(fit, fit.ridges) if fit.tunable else fit


def is_negligible(fit: Fit) -> bool:
    size = np.sqrt(np.mean(fit.sample.data.reward**2)) + 0.01 * np.abs(fit.q).mean()
    return bool(np.sqrt(np.mean(fit.td_errors**2)) <= NEGLIGIBLE * size)


def _misfit(fit: Fit) -> float:
    return float(fit.sample.weight @ fit.sample.lambda_returns(fit.held_out_errors) ** 2)
