"""Fitted policy iteration (Antos, Szepesvári and Munos, Figure 1): evaluate the policy, act greedily, repeat.

It starts from the logged policy and moves part of the way each time, since a full step on a fitted Q can leap to
where the fit is poor.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.options import BrmOptions
from kbb.result import Result
from kbb.solvers.brm import minimax
from kbb.solvers.choosers import Greedy, best_allowed, hesitation
from kbb.solvers.conclusion import error_draws, linear_value
from kbb.solvers.lstd import Fit
from kbb.solvers.run import Run
from kbb.solvers.sample import Sample
from kbb.solvers.system import build_system
from kbb.solvers.values import LinearValue
from kbb.transitions import Transitions
from kbb.trust.crossfit import following

STEP = 0.7
SMALL_STEPS, LARGE_STEPS = 2, 6  # the most improvements on each small basis, and on the last
STABLE = 0.25  # a gain of at most this share of its own noise is no reason to go on
DRAWS = 12  # combinations of the error draws, which are enough to size the noise in a gain


class PolicyIteration:
    def __init__(self, run: Run) -> None:
        assert run.behaviour is not None
        self.run, self.behaviour = run, run.behaviour
        self.logged = self.behaviour(run.sample.data.states)

    def search(self) -> tuple[Fit, bool]:
        """The last policy's fit, and whether it is stable."""
        start = self.run.start
        fit = start.first(_following(self.run.sample, logged_policy(self.run.sample.data, self.logged)))
        for large in start.sizes():
            fit = start.refine(self._improve(fit, SMALL_STEPS)[0], large)
        return self._improve(fit, LARGE_STEPS)

    def result(self) -> Result:
        run = self.run
        fit, stable = self.search()
        fit, _ = run.grow(fit)
        data = replace(run.data, target=fit.sample.data.target)
        if run.kept is not None:
            data = following(run.data, self.chooser(fit))
        fit = run.on_all_rows(fit, data)
        result = run.result(fit, "policy_stable" if stable else "iteration_limit")
        return replace(result, chooser=self.chooser(fit, result.value))

    def chooser(self, fit: Fit, value: LinearValue | None = None) -> Greedy:
        errors = self._errors(fit)
        value = value or linear_value(fit, errors)
        return Greedy(value, fit.design.basis.expansion(errors), self.behaviour if self.run.options.cautious else None)

    def _errors(self, fit: Fit) -> Floats:
        draws = error_draws(fit, self.run.rng)
        return draws @ self.run.rng.standard_normal((draws.shape[1], DRAWS)) / np.sqrt(DRAWS)

    def _improve(self, fit: Fit, steps: int) -> tuple[Fit, bool]:
        data = fit.sample.data
        doubt = hesitation(self.logged, fit.design.q(self._errors(fit)), data.allowed)
        for _ in range(steps):
            self.run.record(fit)
            target = fit.sample.policy(np.arange(len(data.states)))
            scores = fit.q - doubt if self.run.options.cautious else fit.q
            greedy = np.eye(data.n_actions)[best_allowed(scores, data.allowed)]
            gain = np.einsum("ma,ma->", greedy - target, fit.q)
            noise = np.einsum("ma,ma->", np.abs(greedy - target), np.where(np.isfinite(doubt), doubt, 0))
            if gain <= STABLE * noise:
                return fit, True
            fit = self._evaluate(fit, target + STEP * (greedy - target))
        self.run.record(fit)
        return fit, False

    def _evaluate(self, fit: Fit, target: Floats) -> Fit:
        sample = _following(fit.sample, target)
        return Fit(sample, fit.design, build_system(sample, fit.design), fit.ridges)


def logged_policy(data: Transitions, logged: Floats) -> Floats:
    policy = logged if data.allowed is None else logged * data.allowed
    return policy / policy.sum(1, keepdims=True)


def _following(sample: Sample, target: Floats) -> Sample:
    return replace(sample, data=replace(sample.data, target=target))
