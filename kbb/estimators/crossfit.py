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
from kbb.core.results import Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.estimators.bounds import check_bounds
from kbb.estimators.inference import raised
from kbb.report import Caveat

FEWEST_ROWS = 100
UPSIDE = 0.5  # of the gap between the search's own estimate and the cross-fitted one
UNTESTED = Caveat(
    "policy_untested",
    "Half of this log is too little to test the best policy on episodes that did not choose it. Its value comes "
    "from the same rows, so it is too high if they were lucky.",
)


def cross_fitted(data: Transitions, search: Search) -> tuple[Estimate, list[Caveat]]:
    """The mean of the two halves' trials, or else the search's own estimate."""
    own = search.evaluation.with_errors(data.following(search.target))
    if np.abs(search.evaluation.influence).sum() <= 1e-9 * np.abs(data.reward).max():  # no row was lucky
        return own, [UNTESTED] if own.bias_allowance else []
    with suppress(InputError):
        if len(data) >= FEWEST_ROWS:
            one, other = search.trial(0), search.trial(1)
            value, allowance = (one.value + other.value) / 2, (one.bias_allowance + other.bias_allowance) / 2
            return Estimate(value, (one.errors + other.errors) / 2, allowance, UPSIDE * max(own.value - value, 0)), []
    return own, [UNTESTED]


def refitted_trial(
    optimise: Callable[[Transitions, Log], Search],
    evaluate: Callable[[Transitions, Log], Evaluation],
    data: Transitions,
    half: int,
) -> Estimate:
    """A trial in which each half is a log of its own."""
    rows = data.group % 2 != half
    judge, chooser = data.subset(rows), optimise(data.subset(~rows), Log()).chooser
    question = judge.following(chooser.decide(judge.states, judge.allowed).probabilities)
    return evaluate(question, Log()).with_errors(question, data.group[rows], data.group[-1] + 1)


def without_luck(data: Transitions, search: Search) -> Search:
    """A search on states that are not finite, with its values lowered by as much as they exceed the trials'."""
    result, search = search.evaluation, replace(search, trial=cache(search.trial))
    luck = max(result.estimate - cross_fitted(data, search)[0].value, 0)
    sizes = np.abs(result.by_step) / (np.abs(result.by_step).sum() or 1.0)
    shares = sizes[::-1].cumsum()[np.array(data.objective.stages, int) - 1]
    stages = [raised(value, -luck * share) for value, share in zip(result.stages, shares, strict=True)]
    by_step = (result.by_step - luck * sizes).tolist()
    lowered = replace(result, value=raised(result.value, -luck), stages=list(stages), by_step=by_step)
    return replace(search, evaluation=check_bounds(data.following(search.target), lowered))
