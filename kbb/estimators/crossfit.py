"""The value of a learned policy, from episodes that did not choose it.

A search picks the actions whose rows were lucky, so its own estimate is too high. Here each half of the groups
chooses a policy and the other half evaluates it. Those policies had half the data, so they tend to fall short of the
one that is fitted on every row. Where regret falls as 1 / rows, they do so by a third of the gap between the two
estimates, and the interval reaches further up to allow for it.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from kbb.core.estimates import Estimate
from kbb.core.results import Chooser, Estimator, Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.estimators.bounds import check_bounds
from kbb.functions.shifts import raised
from kbb.report import Caveat

FEWEST_ROWS = 100
UPSIDE = 0.5  # of the gap between the search's own estimate and the cross-fitted one
UNTESTED = Caveat(
    "policy_untested",
    "Half of this log is too little to test the best policy on episodes that did not choose it. Its value comes "
    "from the same rows, so it is too high if they were lucky.",
)


def cross_fitted(data: Transitions, search: Search) -> tuple[Estimate, list[Caveat]]:
    return pooled(data.following(search.target), search.evaluation, search.trial)


def pooled(data: Transitions, result: Evaluation, trial: Callable[[int], Estimate]) -> tuple[Estimate, list[Caveat]]:
    """The mean of the two halves' trials, or else the estimate from the rows that chose the policy."""
    own = result.with_errors(data)
    if np.abs(result.influence).sum() <= 1e-9 * np.abs(data.reward).max():  # no row was lucky
        return own, [UNTESTED] if own.bias_allowance else []
    with suppress(InputError):
        if len(data) >= FEWEST_ROWS:
            one, other = trial(0), trial(1)
            value, allowance = (one.value + other.value) / 2, (one.bias_allowance + other.bias_allowance) / 2
            return Estimate(value, (one.errors + other.errors) / 2, allowance, UPSIDE * max(own.value - value, 0)), []
    return own, [UNTESTED]


Recipe = Callable[[Transitions], Chooser]  # how a policy is chosen from rows


def refitted_trial(recipe: Recipe, estimator: Estimator, data: Transitions, half: int) -> Estimate:
    """A trial in which each half is a log of its own."""
    rows = data.group % 2 != half
    judge, chooser = data.subset(rows), recipe(replace(data.subset(~rows), target=None))
    question = judge.following(chooser.decide(judge.without_history().states, judge.allowed).probabilities)
    return estimator.evaluate(question, Log()).with_errors(question, data.group[rows], data.group[-1] + 1)


def without_luck(data: Transitions, search: Search) -> Search:
    """The search with its values lowered by as much as they exceed the trials'."""
    search = replace(search, trial=cache(search.trial))
    result = check_bounds(data.following(search.target), search.evaluation)
    return replace(search, evaluation=lowered(data, result, cross_fitted(data, search)[0].value))


def lowered(data: Transitions, result: Evaluation, value: float) -> Evaluation:
    """With what is served moved down, where it is higher, to give the policy that `value`."""
    luck, sizes = max(result.estimate - value, 0), np.abs(result.by_step) / (np.abs(result.by_step).sum() or 1.0)
    steps = (
        data.objective.stages if len(data.objective.stages) == len(result.stages) else range(1, len(result.stages) + 1)
    )
    shares = np.array(steps) / (data.objective.horizon or 1)
    stages = [raised(stage, -luck * share) for stage, share in zip(result.stages, shares, strict=True)]
    return replace(
        result, value=raised(result.value, -luck), stages=stages, by_step=(result.by_step - luck * sizes).tolist()
    )
