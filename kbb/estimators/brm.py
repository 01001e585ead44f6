"""Bellman-residual minimisation with an auxiliary function (Antos, Szepesvári and Munos, equations 5 to 8).

The loss is sum (f - y)^2 - (h - y)^2 with y = r + discount * f(next), minimised over f at its worst h. The second
term cancels the variance of y, which biases the plain squared TD loss towards flat functions. For h = f + g, with g
in the span of a basis, the worst g is the regression of the TD errors, and the loss is m' (G + ridge)^-1 m, where
m = b - A theta and G is the Gram matrix. That is quadratic in f's coefficients, so each solve is exact.

Boosting makes both classes non-linear. Each round gives h trees that fit the residual, and gives both functions trees
that fit the loss's gradient in f.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.estimators.basis import Versions
from kbb.estimators.boosting import OnFit, boost, grown, learn, level_learners, out_of_fold, tree_columns, tree_learner
from kbb.estimators.design import Design, Stored
from kbb.estimators.lstd import Factorisation, Fit
from kbb.estimators.moments import Moments, extend_moments, moments_of
from kbb.estimators.sample import Sample
from kbb.learners.folds import Learner, TreeLearner
from kbb.report import StopReason

# Multiples of LSTD's ridges. An auxiliary function that is free to fit the noise brings the bias back.
AUXILIARY_RIDGE = 100.0
VALUE_RIDGE = 3e-4


@dataclass(frozen=True)
class Minimax(Fit):
    """The saddle point. h may use the whole basis, and f all but its `auxiliary` functions."""

    gram: Moments
    auxiliary: Flags  # (size,)

    def on(self, sample: Sample, design: Design) -> Self:
        return super().on(paper_sample(sample), design)

    def stretched(self, sample: Sample, design: Design, q: Floats) -> Self:
        return super().stretched(paper_sample(sample), design, q)

    def solver(self, a: Floats) -> Factorisation:
        gram = self.gram.whole[0] * (len(self.sample.data) / self.gram.whole[0][0, 0])
        a = a * ~self.auxiliary
        jitter = replace(self, ridges=0 * self.ridges).ridge
        chosen = self.ridge - jitter
        first = Factorisation.of(gram + np.diag(AUXILIARY_RIDGE * chosen + jitter))(a).T
        return Factorisation.of(first @ a + np.diag(VALUE_RIDGE * chosen + 1e-6 * jitter + self.auxiliary), first)


def loss_terms(f: Floats, h: Floats, y: Floats, weight: Floats) -> Floats:
    """(n,) the terms of equation 7, whose mean is the empirical loss:

        L(f, h) = 1/N Σ_t w_t [(f(s_t, a_t) - y_t)² - (h(s_t, a_t) - y_t)²],     y_t = r_t + discount_t f(s'_t, π)

    In the paper w_t is 1 / (number of actions * μ(a_t | s_t)); see `paper_sample`.
    """
    return weight * ((f - y) ** 2 - (h - y) ** 2)


def paper_sample(sample: Sample) -> Sample:
    """One-step residuals, weighted by inverse propensities where the log has them (equation 7)."""
    weight = sample.weight if sample.data.propensity is None else sample.weight / sample.data.propensity
    return replace(sample, weight=weight / weight.mean(), trace=0.0)


def bellman_residual_minimisation(fit: Fit, on_fit: OnFit, rounds: int, boosted: bool) -> tuple[Fit, StopReason]:
    """The saddle point on the basis of `fit`, which boosting may then grow."""
    sample, design = paper_sample(fit.sample), fit.design
    moments, gram = moments_of(sample, design), moments_of(sample.myopic(), design)
    saddle = Minimax(sample, design, moments, fit.ridges, gram, np.zeros(design.basis.size, bool))
    on_fit(saddle)
    if not boosted:
        return saddle, "solved"
    trees = tree_learner(fit)

    def step(learner: Learner, fit: Minimax) -> Minimax:
        versions, data = learn(learner, sample.weight, fit.td_errors), sample.data
        values = out_of_fold(sample, versions)
        f = fit.q[data.state_index, data.taken]
        h = f + values[data.state_index, data.taken] * np.sqrt(np.mean(fit.td_errors**2))  # `learn` scales its target
        evidence = np.bincount(data.group, loss_terms(f, h, f + fit.td_errors, sample.weight))
        if evidence.sum() <= np.linalg.norm(evidence):  # this h shows no more of a residual than h = f does
            return fit
        fit = _grown(fit, versions, values, auxiliary=learner is trees)
        return _grown(fit, *_descent(fit, values), auxiliary=False) if learner is trees else fit

    return boost(
        saddle, [], [partial(step, each) for each in (*level_learners(sample), trees)], rounds, on_fit, material=-np.inf
    )


def _descent(fit: Fit, residual: Floats) -> tuple[Versions, Floats]:
    """Trees along the loss's negative gradient: the fitted residual where a step leaves, less it where it arrives."""
    sample, data = fit.sample, fit.sample.data
    pull = sample.weight * residual[data.state_index, data.taken]
    onward = (pull * data.discount)[:, None] * sample.policy(data.next_index)
    rows, actions = np.nonzero(onward)
    pairs = np.append(data.state_index, data.next_index[rows]), np.append(data.taken, actions)
    trees = TreeLearner(data, np.append(sample.fold, sample.fold[rows]) % 2, tree_columns(fit), pairs)
    direction = np.append(pull, -onward[rows, actions])
    versions = learn(trees, np.ones(len(direction)), direction)
    return versions, out_of_fold(sample, versions)


def _grown(fit: Minimax, function: Versions, values: Floats, auxiliary: bool) -> Minimax:
    larger = grown(fit, function, values)
    assert isinstance(larger.design, Stored)
    gram = extend_moments(fit.gram, fit.sample.myopic(), larger.design)
    return replace(larger, gram=gram, auxiliary=np.append(fit.auxiliary, auxiliary))
