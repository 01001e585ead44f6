"""Second opinions on a policy's value from the logged propensities.

Both estimators reweight whole episodes, normalised at each step: per-decision weighted importance sampling (Precup,
Sutton and Singh, 2000) and the weighted doubly robust estimator (Thomas and Brunskill, 2016). Where an episode is cut
off, or too few episodes still have weight, the fitted values complete the return.
"""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.estimates import Estimate
from kbb.core.results import Evaluation
from kbb.core.traces import sum_behind
from kbb.core.transitions import Transitions
from kbb.report import Caveat, CrossCheck

ENOUGH_EPISODES = 10  # effective ones, to take another step
LEEWAY = 1.25  # on the joint 95% margin, since two checks get two chances to raise a false alarm
TITLES = {"weighted_importance_sampling": "weighted importance sampling", "doubly_robust": "the doubly robust estimate"}


def cross_checks(data: Transitions, result: Evaluation, fitted: Estimate) -> list[CrossCheck]:
    """Empty without propensities, or without several episodes that begin at the start states."""
    if data.propensity is None or not _starts_are_logged(data):
        return []
    paths = WeightedPaths(data)
    if not paths.horizon:
        return []
    v = data.expect(result.q)
    completion = paths.hands_over * (data.discount * v[data.next_index])[paths.rows]
    sampled = paths.total(data.reward[paths.rows] + completion)
    correction = paths.total(data.td_errors(result.q)[paths.rows])
    start_value = float(data.start_weight @ v[data.start])
    robust = Estimate(
        start_value + correction.value, correction.errors + data.start_weight * (v[data.start] - start_value)
    )
    return [
        CrossCheck(method="weighted_importance_sampling", agrees=_agree(sampled, fitted), **dict(sampled.interval())),
        CrossCheck(method="doubly_robust", agrees=_agree(robust, fitted), **dict(robust.interval())),
    ]


def cross_check_warnings(checks: list[CrossCheck]) -> list[Caveat]:
    opinions = [
        f"{TITLES[check.method]} gives {check.estimate:.4g} ({check.low:.4g} to {check.high:.4g})"
        for check in checks
        if not check.agrees
    ]
    text = (
        f"The cross-checks disagree with the fitted value: {', and '.join(opinions)}. Either the propensities are "
        "wrong, or the state misses something that drove the logged actions."
    )
    return [Caveat("cross_checks_disagree", text)] if opinions else []


class WeightedPaths:
    """The rows that follow each start state without a break, weighted by the target's odds of taking that path."""

    def __init__(self, data: Transitions) -> None:
        assert data.target is not None and data.propensity is not None
        first = _first_rows(data)
        breaks = np.flatnonzero(~data.continues)
        lengths = breaks[np.searchsorted(breaks, first)] - first + 1
        self.path = np.repeat(np.arange(len(first)), lengths)
        self.last = np.cumsum(lengths) - 1  # (paths,)
        self.step = np.arange(len(self.path)) - (self.last - lengths + 1)[self.path]
        self.rows = first[self.path] + self.step
        opens, goes_on = self.step == 0, data.continues[self.rows]

        ratio = data.target[data.state_index[self.rows], data.taken[self.rows]] / data.propensity[self.rows]
        odds = sum_behind(opens * data.start_weight[self.path] * ratio, goes_on * np.roll(ratio, -1))
        self.odds = np.nan_to_num(odds).clip(max=1e100)  # wrong propensities can overflow
        self.discount = sum_behind(opens.astype(float), goes_on * data.discount[self.rows])
        self.mass = self._by_step(self.odds)
        effective = self.mass**2 / self._by_step(self.odds**2).clip(min=1e-300)
        enough = effective >= np.where(np.arange(len(effective)), min(ENOUGH_EPISODES, len(first) / 4), 1.5)
        self.horizon = int(np.append(enough, False).argmin())
        self.hands_over = ~goes_on | (self.step == self.horizon - 1)

    def total(self, terms: Floats) -> Estimate:
        """The discounted sum over steps of the weighted mean of `terms`, with each path's share of its error."""
        scale = np.zeros(len(self.mass))
        scale[: self.horizon] = 1 / self.mass[: self.horizon]
        weight, terms = self.odds * scale[self.step], self.discount * terms
        means = np.bincount(self.step, weight * terms)
        errors = np.bincount(self.path, weight * (terms - means[self.step]))
        later = np.append(np.cumsum((means * scale)[::-1])[::-1], 0)
        return Estimate(float(means.sum()), errors - self.odds[self.last] * later[self.step[self.last] + 1])

    def _by_step(self, weights: Floats) -> Floats:
        """Sums over all paths at each step. A path that is over keeps its last weight, and earns nothing."""
        running = np.bincount(self.step, weights)
        over = np.bincount(self.step[self.last] + 1, weights[self.last])
        return running + np.cumsum(over)[:-1].astype(float)


def _first_rows(data: Transitions) -> Ints:
    return np.searchsorted(data.episode, data.episode[data.start_row])


def _starts_are_logged(data: Transitions) -> bool:
    return (
        len(data.start) > 1
        and data.start_row.min() >= 0
        and np.array_equal(data.state_index[_first_rows(data)], data.start)
    )


def _agree(check: Estimate, fitted: Estimate) -> bool:
    rounding = 1e-6 * abs(fitted.value)
    return bool(abs(check.value - fitted.value) <= LEEWAY * np.hypot(check.margin, fitted.margin) + rounding)
