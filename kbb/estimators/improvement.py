"""Fitted policy iteration (Antos, Szepesvári and Munos, Figure 1): evaluate the policy, act on its Q, repeat.

A fully greedy step seeks out the fit's errors, and the next evaluation builds on them. So the policies on the way
are the logged one tilted, ever more sharply, towards the mean of the Qs so far; only the last is greedy.

Two searches run side by side, each on half of the episodes, for the cost of one: a row follows its own half's
policy, and the equations are kept by fold anyway. In the end each half evaluates the other's policy, which gives an
estimate free of the search's own luck, and the policy that is served pools both.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Result
from kbb.estimators.conclusion import outcome
from kbb.estimators.containment import contained
from kbb.estimators.lstd import Fit
from kbb.estimators.run import Run
from kbb.estimators.sample import FOLDS, Sample
from kbb.estimators.system import System, build_system
from kbb.functions.choosers import Greedy, best_allowed, hesitation, is_rare
from kbb.trust.crossfit import FEWEST_ROWS
from kbb.trust.intervals import Estimate, policy_estimate

MOST_STEPS = 12
EXPLORING = 0.2  # the share of the first tilted policy that stays as logged; it falls with each step
STABLE = 0.03  # a step that adds no more than this share to the gain over the logged policy is the last
CONTRAST_RIDGE = 30  # times the tuned one, for a fully saturated basis
DRAWS = 12  # combinations of the error draws, which are enough to size the noise in a gain


class PolicyIteration:
    def __init__(self, run: Run) -> None:
        assert run.behaviour is not None
        self.run, self.data, self.cautious = run, run.sample.data, run.options.cautious
        self.behaviour = run.behaviour if self.cautious else None
        self.logged, self.support = run.behaviour(self.data.states), run.behaviour.support(self.data.states)
        self.half = np.zeros(len(self.data.states), int)  # of each state's episode
        self.half[self.data.after] = self.half[self.data.here] = run.sample.fold % 2
        self.prior = _prior(self.support if self.cautious else np.ones_like(self.logged), self.data.allowed)
        self.steps = 0

    def result(self) -> Result:
        tuned = self._start()
        fit, thetas, stable = self._search(_with_smoother_contrasts(tuned))
        rng, basis = self.run.rng, fit.design.basis
        draws = fit.whole(fit.noise)
        errors = draws @ rng.standard_normal((draws.shape[1], DRAWS)) / np.sqrt(DRAWS)
        q = fit.design.q(thetas)
        if self.cautious:
            q -= hesitation(self.support, fit.design.q(errors), self.data.allowed)[:, :, None]
        swapped = self._greedy(self._of_half(q, 1 - self.half))
        crossed = contained(self.run.start.retuned(self._evaluate(tuned, swapped)))
        chooser = Greedy(basis.expansion(fit.sample.unit * np.column_stack([thetas[:, 0], errors])), self.behaviour)
        choices = chooser.choose(self.run.data.states, self.run.data.allowed)
        served = self.run.on_all_rows(crossed, self.run.data.following(choices))
        result = self.run.result(served, "policy_stable" if stable else "iteration_limit")
        return replace(result, chooser=chooser, choices=choices, trials=self._trials(crossed))

    def _start(self) -> Fit:
        """The basis, grown while the first steps are taken."""
        run = self.run
        fit = run.start.first(_following(run.sample, self.prior))
        for large in run.start.sizes():
            run.record(fit)
            fit = run.start.refine(self._evaluate(fit, self._tilted(fit.design.q(_thetas(fit)))), large)
        return run.grow(contained(fit))[0]

    def _search(self, fit: Fit) -> tuple[Fit, Floats, bool]:
        """The last fit; the mean coefficients, (size, 3), of all rows and of each half; and whether it is stable."""
        history, before = [], None
        while True:
            self.run.record(fit)
            history.append(_thetas(fit))
            thetas = np.mean(history, axis=0)
            q = fit.design.q(thetas)
            greedy = self._greedy(q[:, :, 0])
            gain = np.vdot(greedy - self.prior, q[:, :, 0])
            stable = before is not None and np.vdot(greedy - before, q[:, :, 0]) <= STABLE * gain
            if stable or self.steps >= MOST_STEPS:
                return fit, thetas, bool(stable)
            fit, before = self._evaluate(fit, self._tilted(q)), greedy

    def _evaluate(self, fit: Fit, target: Floats) -> Fit:
        sample = _following(fit.sample, target)
        return contained(replace(fit, sample=sample, system=build_system(sample, fit.design)))

    def _tilted(self, q: Floats) -> Floats:
        """The next policy, from Q of all rows and of each half, (m, n_actions, 3)."""
        self.steps += 1
        q, prior = self._of_half(q, self.half), self.prior
        advantage = q - (q * prior).sum(1, keepdims=True)
        spread = np.sqrt((advantage**2 * prior).sum(1, keepdims=True))
        logits = 2 * self.steps * advantage / (spread + np.median(spread) + 1e-300)
        tilted = softmax(np.log(prior, where=prior > 0, out=np.full(prior.shape, -np.inf)) + logits, axis=1)
        return tilted + EXPLORING / self.steps * (prior - tilted)

    def _greedy(self, q: Floats) -> Floats:
        return np.eye(self.data.n_actions)[best_allowed(q, self.prior > 0)]

    def _of_half(self, q: Floats, half: Ints) -> Floats:
        return q[np.arange(len(q)), :, 1 + half if len(self.data) >= FEWEST_ROWS else 0]

    def _trials(self, crossed: Fit) -> list[Estimate]:
        """Each half's estimate of the other's policy."""
        if len(self.data) < FEWEST_ROWS:
            return []
        whole = self.run.data.group
        group = whole if self.run.kept is None else whole[self.run.kept]
        trials = []
        for half in range(2):
            fit = contained(_on_half(crossed, half))
            result = self.run.with_coverage(outcome(fit, fit.td_errors), fit.sample.data, self.logged)
            trials.append(policy_estimate(fit.sample.data, result, group, whole[-1] + 1))
        return trials


def _prior(logged: Floats, allowed: Flags | None) -> Floats:
    """The logged policy, kept to the allowed actions that it supports, or else to the least rare of them."""
    prior = np.where(is_rare(logged), 0, logged if allowed is None else logged * allowed)
    usual = np.arange(len(logged)), best_allowed(logged, allowed)
    prior[usual] = logged[usual]
    return prior / prior.sum(1, keepdims=True)


def _with_smoother_contrasts(fit: Fit) -> Fit:
    """A saturated basis's misfit passes for differences between actions, and a search would act on them."""
    return replace(fit, ridges=fit.ridges * np.resize([1, 1 + CONTRAST_RIDGE * fit.saturation**4], len(fit.ridges)))


def _following(sample: Sample, target: Floats) -> Sample:
    return replace(sample, data=replace(sample.data, target=target))


def _thetas(fit: Fit) -> Floats:
    return np.column_stack([fit.theta, *(_on_half(fit, half).theta for half in range(2))])


def _on_half(fit: Fit, half: int) -> Fit:
    """The fit to the rows and starts of the even or the odd folds."""
    sample, data, folds = fit.sample, fit.sample.data, slice(half, FOLDS, 2)
    mine = sample.fold % 2 == half
    starts = data.start_weight * (mine[data.start_row] | (data.start_row < 0))
    data = replace(data, start_weight=starts / starts.sum()) if starts.any() else data
    system = System(fit.system.a[folds], fit.system.b[folds])
    return replace(fit, sample=replace(sample, data=data, weight=sample.weight * mine), system=system)
