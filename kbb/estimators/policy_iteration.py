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
from kbb.core.objective import Objective
from kbb.core.results import Chooser, Evaluation, Log, Search
from kbb.estimators.boosting import Grow
from kbb.estimators.containment import contained
from kbb.estimators.crossfit import FEWEST_ROWS
from kbb.estimators.horizon import Induction, Leg, within_horizon
from kbb.estimators.inference import conclude, record
from kbb.estimators.lstd import Fit
from kbb.estimators.sample import FOLDS
from kbb.estimators.setup import Setup
from kbb.estimators.start import SmoothStart
from kbb.estimators.traps import sure_stays, with_traps
from kbb.functions.choosers import Cautious, Greedy, best_allowed, cautious, greedy, is_rare
from kbb.report import StopReason
from kbb.threads import in_parallel

MOST_STEPS = 12
EXPLORING = 0.2  # the share of the first tilted policy that stays as logged; it falls with each step
STABLE = 0.03  # a step that adds no more than this share to the gain over the logged policy is the last
SATURATED = 0.55  # the share of the kernel in use from which the errors are more misfit than noise
CONTRAST_RIDGE = 30  # times the tuned one, for a fully saturated basis
DRAWS = 12  # combinations of the error draws, which are enough to size the noise in a gain


class PolicyIteration:
    def __init__(
        self, setup: Setup, start: SmoothStart, grow: Grow, is_cautious: bool, log: Log, rng: np.random.Generator
    ) -> None:
        assert setup.behaviour is not None
        self.setup, self.start, self.grow, self.is_cautious, self.log, self.rng = (
            setup,
            start,
            grow,
            is_cautious,
            log,
            rng,
        )
        self.data, self.behaviour, self.half = setup.sample.data, setup.behaviour, setup.sample.state_fold % 2
        self.logged, self.support = self.behaviour(self.data.states), self.behaviour.support(self.data.states)
        self.prior = _prior(self.support if is_cautious else np.ones_like(self.logged), self.data.allowed)
        self.steps = 0

    def result(self) -> Search:
        tuned = self._start()
        fit, thetas, stop_reason = self._search(_with_smoother_contrasts(tuned))
        errors, stays = self._error_draws(fit), sure_stays(self.data) & self.setup.tuning.traps
        chooser = self._chooser(fit, thetas[:, 0], errors)
        swapped = self._decided(self._of_half(fit.design.q(thetas), 1 - self.half), fit.design.q(errors))
        crossed = self._judged(tuned, swapped, stays)
        if self.is_cautious and (crossed.sample.data.discount < self.data.discount).any():
            # Drawn into traps, the search's Q is wrong somewhere, and the log's usual action may be safer.
            usual = Cautious(self.behaviour, usual=True)
            plain = self._judged(tuned, usual.decide(self.data.states, self.data.allowed).probabilities, stays)
            if self._at_least(plain) > self._at_least(crossed):
                chooser, crossed = usual, plain
        whole = self.setup.data
        target = chooser.decide(whole.states, whole.allowed).probabilities
        served = self.setup.on_all_rows(crossed, whole.following(target), self.log)
        own = conclude(served, stop_reason, self.setup.logged)
        return Search(own, chooser, target, [], lambda half: self._trial(*self._half(crossed, half)))

    def by_stages(self, objective: Objective) -> Search:
        """With a horizon, backward induction is the search. The policy is renewed as the steps left double."""
        assert objective.horizon
        fit = self._start()
        whole, errors = Induction.of(fit, objective), self._error_draws(fit)
        halves = [replace(whole, folds=slice(half, FOLDS, 2)) for half in range(2)]
        noise, target, swapped = fit.design.q(errors), self.prior, self.prior
        thetas, legs = [list[Floats]()] * 3, list[Leg]()

        def share(steps: int) -> float:  # of the noise, which adds up over the steps
            return float(np.sqrt(steps * (1 - objective.survival)))

        for last in sorted({*(2 ** np.arange(objective.horizon.bit_length())).tolist(), objective.horizon}):
            if legs:
                fit = fit.following(target)
                record(self.log, fit)
            thetas = [
                each.backward(so_far, Leg(last, target, fit.moments))
                for each, so_far in zip([whole, *halves], thetas, strict=True)
            ]
            legs.append(Leg(last, swapped, fit.following(swapped).moments if legs else fit.moments))
            q = fit.design.q(np.column_stack([each[-1] for each in thetas]))
            target, swapped = (
                self._decided(self._of_half(q, half), share(last) * noise) for half in (self.half, 1 - self.half)
            )
        stages = [self._chooser(fit, thetas[0][steps], share(steps) * errors) for steps in objective.stages]
        crossed, data = contained(fit.following(swapped)), self.setup.data
        target = stages[-1].decide(data.states, data.allowed).probabilities
        if self.setup.kept is None:
            own = replace(whole, fit=crossed).evaluation(legs, conclude(crossed, "solved", self.logged))
        else:  # another pass over a large log for every leg would cost too much, so one policy stands for them all
            served = self.setup.on_all_rows(crossed, data.following(target), self.log)
            own = within_horizon(served, conclude(served, "solved", self.setup.logged), objective)

        def trial(half: int) -> Estimate:
            part, endless = self._half(crossed, half)
            return self._trial(part, replace(halves[half], fit=part).evaluation(legs, endless))

        return Search(own, stages[-1], target, stages, trial)

    def _start(self) -> Fit:
        """The basis, grown while the first steps are taken."""
        fit = self.start.first(self.setup.sample.following(self.prior))
        for large in self.start.sizes():
            record(self.log, fit)
            fit = self.start.refine(contained(fit.following(self._tilted(fit.design.q(_thetas(fit))))), large)
        return self.grow(contained(fit), partial(record, self.log))[0]

    def _search(self, fit: Fit) -> tuple[Fit, Floats, StopReason]:
        """The last fit; the mean coefficients, (size, 3), of all rows and of each half; and why it was the last.

        A better policy's actions differ by less. Noise does not swamp that, but a saturated basis's misfit does.
        """
        history, before = [], None
        saturated = fit.sample.tuning.short_search and fit.saturation > SATURATED
        while True:
            record(self.log, fit)
            history.append(_thetas(fit))
            thetas = np.mean(history, axis=0)
            if saturated:
                return fit, thetas, "noise_floor"
            q = fit.design.q(thetas)
            best = self._greedy(q[:, :, 0])
            gain = np.vdot(best - self.prior, q[:, :, 0])
            stable = before is not None and np.vdot(best - before, q[:, :, 0]) <= STABLE * gain
            if stable or self.steps >= MOST_STEPS:
                return fit, thetas, "policy_stable" if stable else "iteration_limit"
            fit, before = contained(fit.following(self._tilted(q))), best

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

    def _error_draws(self, fit: Fit) -> Floats:
        """(size, DRAWS) whose outer products add up to about the covariance of θ's error."""
        return fit.whole(fit.noise) @ self.rng.standard_normal((fit.noise.shape[1], DRAWS)) / np.sqrt(DRAWS)

    def _chooser(self, fit: Fit, theta: Floats, errors: Floats) -> Chooser:
        scores = fit.design.basis.expansion(fit.sample.unit * np.column_stack([theta, errors]))
        return Cautious(self.behaviour, scores) if self.is_cautious else Greedy(scores, None)

    def _decided(self, q: Floats, errors: Floats) -> Floats:
        """(m, n_actions) what such a chooser does at the sample's states."""
        allowed = self.data.allowed
        return (cautious(q, errors, self.support, allowed) if self.is_cautious else greedy(q, allowed)).probabilities

    def _judged(self, fit: Fit, target: Floats, stays: Flags) -> Fit:
        sample = fit.sample.following(target)
        fit = replace(fit, sample=replace(sample, data=with_traps(sample.data, stays)))
        return contained(self.start.retuned(contained(fit.following(target))))

    def _at_least(self, fit: Fit) -> float:
        return conclude(fit, "solved", self.logged, served=False).with_errors(fit.sample.data).interval().low

    def _half(self, crossed: Fit, half: int) -> tuple[Fit, Evaluation]:
        fit = contained(_on_half(crossed, half))
        return fit, conclude(fit, "solved", self.logged, served=False)

    def _trial(self, half: Fit, result: Evaluation) -> Estimate:
        group, kept = self.setup.data.group, self.setup.kept
        return result.with_errors(half.sample.data, group if kept is None else group[kept], group[-1] + 1)


def _prior(logged: Floats, allowed: Flags | None) -> Floats:
    """The logged policy, kept to the allowed actions, and to those that are not rare if there are any."""
    prior = logged if allowed is None else logged * allowed
    common = prior * ~is_rare(logged)
    prior = np.where(common.any(1, keepdims=True), common, prior)
    return prior / prior.sum(1, keepdims=True)


def _with_smoother_contrasts(fit: Fit) -> Fit:
    """A saturated basis's misfit passes for differences between actions, and a search would act on them."""
    if not fit.sample.tuning.smoother_contrasts:
        return fit
    return replace(fit, ridges=fit.ridges * np.resize([1, 1 + CONTRAST_RIDGE * fit.saturation**4], len(fit.ridges)))


def _thetas(fit: Fit) -> Floats:
    return np.column_stack([fit.theta, *in_parallel(lambda half: _on_half(fit, half).theta, range(2))])


def _on_half(fit: Fit, half: int) -> Fit:
    """The fit to the rows and starts of the even or the odd folds."""
    sample, data, folds = fit.sample, fit.sample.data, slice(half, FOLDS, 2)
    mine = sample.fold % 2 == half
    starts = data.start_weight * (mine[data.start_row] | (data.start_row < 0))
    data = replace(data, start_weight=starts / starts.sum()) if starts.any() else data
    moments = fit.moments.of_folds(folds)
    return replace(fit, sample=replace(sample, data=data, weight=sample.weight * mine), moments=moments)
