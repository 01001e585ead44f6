"""Krylov-Bellman Boosting: learn a function, add it to the basis, solve LSTD again. These are the functions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from kbb.core.estimates import standard_error
from kbb.estimators.basis import Versions
from kbb.estimators.boosting import (
    SIGNIFICANT,
    OnFit,
    Step,
    boost,
    grown,
    if_significant,
    learn,
    level_learners,
    out_of_fold,
    paid,
    retuned,
    tree_learner,
)
from kbb.estimators.design import Stored
from kbb.estimators.leaves import with_lstd_leaves
from kbb.estimators.lstd import Fit
from kbb.estimators.sample import FOLDS
from kbb.functions.trees import Trees, UnderAction
from kbb.learners.folds import Learner, TreeLearner, last_actions
from kbb.report import StopReason
from kbb.threads import in_parallel

TAKEOVER = 2 / 3  # the least weight that may be taken for 1
FEW_ACTIONS = 6


def krylov_bellman_boosting(fit: Fit, on_fit: OnFit, rounds: int) -> tuple[Fit, StopReason]:
    sample, tuning, data = fit.sample, fit.sample.tuning, fit.sample.data
    trees, quick = tree_learner(fit), tree_learner(fit, folds=2)  # a clear signal shows in half the rows
    once: list[Step] = []
    if tuning.reward_trees and np.ptp(data.reward):
        once.append(lambda fit: if_significant(fit, learn(quick, sample.weight, data.reward)))
    if tuning.ending_trees and data.n_actions > 1 and 0 == data.discount.min() < data.discount.max():
        once.append(partial(ending_step, quick))
    if tuning.repeats and data.n_actions > 1:
        once += [partial(if_significant, versions=[each], either_sign=True) for each in last_actions(data)]
    steps: list[Step] = [partial(residual_step, each) for each in level_learners(sample)]
    return boost(fit, once, [*steps, partial(tree_step, quick, trees)], rounds, on_fit)


def tree_step(quick: TreeLearner, trees: TreeLearner, fit: Fit) -> Fit:
    """Trees on the residual stop at once if there is little to find. Only where they pay are trees given all of Q."""
    corrected = residual_step(quick, fit)
    suits_trees = bool(fit.pinned) or paid(fit, corrected)
    return value_step(trees, corrected) if suits_trees and fit.sample.tuning.value_trees else corrected


def residual_step(learner: Learner, fit: Fit) -> Fit:
    """Fit the Bellman residual, as the paper does, but over several steps: that is nearer to the values' own error."""
    return if_significant(fit, learn(learner, fit.sample.weight, fit.sample.lambda_returns(fit.td_errors)))


def ending_step(trees: TreeLearner, fit: Fit) -> Fit:
    """Fit the value that endings lose. An action tends to change that in proportion, so each of a few gets a weight."""
    data = fit.sample.data
    if not (lost := -data.expect(fit.q)[data.state_index] * (data.discount == 0)).any():
        return fit
    versions = learn(trees, fit.sample.weight, lost)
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
            own = fit.design.basis.learned[at - smooth_size][held].q(data.states, data.n_actions)[:, :, 0]
            q = q + weight * (own - learned[:, :, at - smooth_size])
        returns = q[data.state_index, data.taken] + sample.lambda_returns(data.td_errors(q) - sample.control_variate)
        function = trees(returns, data.weight, held)
        return with_lstd_leaves(function, sample, held) if sample.tuning.leaf_lstd else function

    versions: Versions = in_parallel(version, range(FOLDS))
    values, whole_returns = out_of_fold(sample, versions), replace(sample, trace=1.0).lambda_returns
    old, new = (whole_returns(data.td_errors(q) - sample.control_variate) for q in (fit.held_out_q, values))
    instrument = sample.weight * (values - fit.held_out_q)[data.state_index, data.taken]
    if (scale := float(instrument @ (old - new))) <= 0:
        return fit
    weight = float(instrument @ old) / scale
    error = standard_error(instrument * (old + weight * (new - old)), data.group) / scale
    if weight <= SIGNIFICANT * error:
        return fit
    weight = 1.0 if weight > max(TAKEOVER, 1 - SIGNIFICANT * error) else float(weight)
    if weight < 1 and not fit.pinned:
        return if_significant(fit, versions)
    pinned = {at: (1 - weight) * each for at, each in fit.pinned.items()} | {len(fit.theta): weight}
    return retuned(replace(grown(fit, versions, values), pinned=pinned))
