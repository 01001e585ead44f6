"""Bellman-residual minimisation with an auxiliary function (Antos, Szepesvári and Munos, equations 5 to 8).

The loss is sum (f - y)^2 - (h - y)^2 with y = r + discount * f(next), minimised over f at its worst h. The second
term cancels the variance of y, which biases the plain squared TD loss towards flat functions. For h = f + g, with g
in the span of a basis, the worst g is the regression of the TD errors, and the loss is m' (G + ridge)^-1 m, where
m = b - A theta and G is the Gram matrix. That is quadratic in f's coefficients, so each solve is exact.

Boosting makes both classes non-linear. Each round gives h trees that fit the residual, and gives both functions trees
that fit the loss's gradient in f.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.estimators.design import Stored
from kbb.estimators.krylov import SHAPE, grown, is_negligible, learn_residual, residual_learners
from kbb.estimators.lstd import Fit, Solver
from kbb.estimators.sample import FOLDS, Sample
from kbb.estimators.system import System, build_system, extend_system
from kbb.functions.values import Learned
from kbb.learners.boosting import Booster
from kbb.report import StopReason

# Multiples of LSTD's ridges. An auxiliary function that is free to fit the noise brings the bias back.
AUXILIARY_RIDGE = 100.0
VALUE_RIDGE = 3e-4


@dataclass(frozen=True)
class Minimax(Fit):
    """The saddle point. h may use the whole basis, and f all but its `auxiliary` functions."""

    gram: System
    auxiliary: Flags  # (size,)

    def solver(self, a: Floats) -> Solver:
        gram = np.einsum("fij,jf->ij", self.gram.a, self.design.basis.counted)
        gram *= len(self.sample.data) / gram[0, 0]
        a = a * ~self.auxiliary
        jitter = replace(self, ridges=0 * self.ridges).ridge
        chosen = self.ridge - jitter
        first = Solver.of(gram + np.diag(AUXILIARY_RIDGE * chosen + jitter))(a).T
        return Solver.of(first @ a + np.diag(VALUE_RIDGE * chosen + 1e-6 * jitter + self.auxiliary), first)


def paper_sample(sample: Sample) -> Sample:
    """One-step residuals, weighted by inverse propensities where the log has them (equation 7)."""
    weight = sample.weight if sample.data.propensity is None else sample.weight / sample.data.propensity
    return replace(sample, weight=weight / weight.mean(), trace=0.0)


def minimax(fit: Fit) -> Minimax:
    """The saddle point on the basis of `fit`."""
    sample = paper_sample(fit.sample)
    system, gram = build_system(sample, fit.design), build_system(_myopic(sample), fit.design)
    return Minimax(sample, fit.design, system, fit.ridges, gram, np.zeros(fit.design.basis.size, bool))


def boost_both(fit: Minimax, rounds: int, on_fit: Callable[[Fit], None]) -> tuple[Minimax, StopReason]:
    sample, data = fit.sample, fit.sample.data
    *level_learners, trees = residual_learners(data)
    for held in islice(cycle(range(FOLDS)), rounds):
        before = fit
        for learner in (*level_learners, trees):
            if is_negligible(fit):
                return fit, "converged"
            if found := learn_residual(learner, sample, fit.td_errors, sample.fold == held):
                fit = _grown(fit, *found, held, auxiliary=learner is trees)
                if learner is trees:
                    fit = _grown(fit, *_descent(sample, found[1]), held, auxiliary=False)
        if fit is before:
            return fit, "noise_floor"
        on_fit(fit)
    return fit, "iteration_limit"


def _descent(sample: Sample, residual: Floats) -> tuple[Learned, Floats]:
    """Trees along the loss's negative gradient: the fitted residual where a step leaves, less it where it arrives."""
    data = sample.data
    pull = sample.weight * residual[data.here, data.taken, 0]
    onward = (pull * data.discount)[:, None] * sample.policy(data.after)
    rows, actions = np.nonzero(onward)
    states = data.states[np.append(data.here, data.after[rows])]
    booster = Booster.on_pairs(states, data.levels, np.append(data.taken, actions), data.n_actions)
    direction = np.append(pull, -onward[rows, actions])
    function = booster.fit(direction / direction.std(), SHAPE)
    return function, function.q(data.states, data.n_actions)


def _grown(fit: Minimax, function: Learned, values: Floats, held: int, auxiliary: bool) -> Minimax:
    larger = grown(fit, function, values, held)
    assert isinstance(larger.design, Stored)
    gram = extend_system(fit.gram, _myopic(fit.sample), larger.design)
    return replace(larger, gram=gram, auxiliary=np.append(fit.auxiliary, auxiliary))


def _myopic(sample: Sample) -> Sample:
    """With no future, A is the Gram matrix."""
    return replace(sample, data=replace(sample.data, discount=np.zeros(len(sample.data))))
