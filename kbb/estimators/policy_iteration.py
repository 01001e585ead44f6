"""Fitted policy iteration (Antos, Szepesvári and Munos, Figure 1): evaluate the policy, act on its Q, repeat.

A fully greedy step seeks out the fit's errors, and the next evaluation builds on them. So the policies on the way
are the logged one tilted, ever more sharply, towards the mean of the Qs so far; only the last is greedy.

Two searches run side by side, each on half of the episodes, for the cost of one: a row follows its own half's
policy, and the equations are kept by fold anyway. In the end each half evaluates the other's policy, which gives an
estimate free of the search's own luck, and the policy that is served pools both.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from kbb.arrays import Flags, Floats, Ints
from kbb.core.estimates import Estimate
from kbb.core.results import Log, Search
from kbb.estimators.bounds import check_bounds
from kbb.estimators.containment import contained
from kbb.estimators.crossfit import FEWEST_ROWS
from kbb.estimators.inference import conclude, record
from kbb.estimators.krylov import Grow
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import Moments
from kbb.estimators.sample import FOLDS
from kbb.estimators.setup import Setup
from kbb.estimators.start import SmoothStart
from kbb.functions.choosers import Greedy, best_allowed, is_rare, pessimism_penalty

MOST_STEPS = 12
EXPLORING = 0.2  # the share of the first tilted policy that stays as logged; it falls with each step
STABLE = 0.03  # a step that adds no more than this share to the gain over the logged policy is the last
CONTRAST_RIDGE = 30  # times the tuned one, for a fully saturated basis
DRAWS = 12  # combinations of the error draws, which are enough to size the noise in a gain


class PolicyIteration:
    def __init__(self, setup: Setup, start: SmoothStart, grow: Grow, cautious: bool, log: Log) -> None:
        assert setup.behaviour is not None
        self.setup, self.start, self.grow, self.cautious, self.log = setup, start, grow, cautious, log
        self.data, self.behaviour = setup.sample.data, setup.behaviour if cautious else None
        self.logged, self.support = setup.behaviour(self.data.states), setup.behaviour.support(self.data.states)
        self.half = setup.sample.state_fold % 2
        self.prior = _prior(self.support if cautious else np.ones_like(self.logged), self.data.allowed)
        self.steps = 0

    def result(self, rng: np.random.Generator) -> Search:
        tuned, setup = self._start(), self.setup
        fit, thetas, stable = self._search(_with_smoother_contrasts(tuned))
        draws = fit.whole(fit.noise)
        errors = draws @ rng.standard_normal((draws.shape[1], DRAWS)) / np.sqrt(DRAWS)
        q = fit.design.q(thetas)
        if self.cautious:
            q -= pessimism_penalty(self.support, fit.design.q(errors), self.data.allowed)[:, :, None]
        crossed = contained(
            self.start.retuned(contained(tuned.following(self._greedy(self._of_half(q, 1 - self.half)))))
        )
        scores = fit.design.basis.expansion(fit.sample.unit * np.column_stack([thetas[:, 0], errors]))
        chooser = Greedy(scores, self.behaviour)
        choices = chooser.decide(setup.data.states, setup.data.allowed).probabilities
        served = setup.on_all_rows(crossed, setup.data.following(choices), self.log)
        own = conclude(served, "policy_stable" if stable else "iteration_limit", setup.logged, served.held_out_errors)
        return Search(
            check_bounds(setup.data.following(choices), own), chooser, choices, [], partial(self._trial, crossed)
        )

    def _start(self) -> Fit:
        """The basis, grown while the first steps are taken."""
        fit = self.start.first(self.setup.sample.following(self.prior))
        for large in self.start.sizes():
            record(self.log, fit)
            fit = self.start.refine(contained(fit.following(self._tilted(fit.design.q(_thetas(fit))))), large)
        return self.grow(contained(fit), partial(record, self.log))[0]

    def _search(self, fit: Fit) -> tuple[Fit, Floats, bool]:
        """The last fit; the mean coefficients, (size, 3), of all rows and of each half; and whether it is stable."""
        history, before = [], None
        while True:
            record(self.log, fit)
            history.append(_thetas(fit))
            thetas = np.mean(history, axis=0)
            q = fit.design.q(thetas)
            greedy = self._greedy(q[:, :, 0])
            gain = np.vdot(greedy - self.prior, q[:, :, 0])
            stable = before is not None and np.vdot(greedy - before, q[:, :, 0]) <= STABLE * gain
            if stable or self.steps >= MOST_STEPS:
                return fit, thetas, bool(stable)
            fit, before = contained(fit.following(self._tilted(q))), greedy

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

    def _trial(self, crossed: Fit, half: int) -> Estimate:
        fit, group, kept = contained(_on_half(crossed, half)), self.setup.data.group, self.setup.kept
        result = conclude(fit, "solved", self.logged, fit.td_errors)
        return result.with_errors(fit.sample.data, group if kept is None else group[kept], group[-1] + 1)


def _prior(logged: Floats, allowed: Flags | None) -> Floats:
    """The logged policy, kept to the allowed actions that it supports, or else to the least rare of them."""
    prior = np.where(is_rare(logged), 0, logged if allowed is None else logged * allowed)
    usual = np.arange(len(logged)), best_allowed(logged, allowed)
    prior[usual] = logged[usual]
    return prior / prior.sum(1, keepdims=True)


def _with_smoother_contrasts(fit: Fit) -> Fit:
    """A saturated basis's misfit passes for differences between actions, and a search would act on them."""
    return replace(fit, ridges=fit.ridges * np.resize([1, 1 + CONTRAST_RIDGE * fit.saturation**4], len(fit.ridges)))


def _thetas(fit: Fit) -> Floats:
    return np.column_stack([fit.theta, *(_on_half(fit, half).theta for half in range(2))])


def _on_half(fit: Fit, half: int) -> Fit:
    """The fit to the rows and starts of the even or the odd folds."""
    sample, data, folds = fit.sample, fit.sample.data, slice(half, FOLDS, 2)
    mine = sample.fold % 2 == half
    starts = data.start_weight * (mine[data.start_row] | (data.start_row < 0))
    data = replace(data, start_weight=starts / starts.sum()) if starts.any() else data
    moments = Moments(fit.moments.a[folds], fit.moments.b[folds])
    return replace(fit, sample=replace(sample, data=data, weight=sample.weight * mine), moments=moments)
