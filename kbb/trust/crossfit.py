"""The value of a learned policy, from episodes that did not choose it.

A search picks the actions whose rows were lucky, so its own estimate is too high. Here each half of the groups
chooses a policy and the other half evaluates it. Those policies had half the data, so they tend to fall short of the
one that is fitted on every row. Where regret falls as 1 / rows, they do so by a third of the gap between the two
estimates, and the interval reaches further up to allow for it.
"""

from __future__ import annotations

from typing import Protocol

from kbb.core.results import Log, Result
from kbb.core.transitions import Transitions
from kbb.trust.intervals import Estimate, policy_estimate

FEWEST_ROWS = 100
UPSIDE = 0.5  # of the gap between the search's own estimate and the cross-fitted one


class Solver(Protocol):
    """Evaluates the policy that `data` asks about, or searches for the best one."""

    def solve(self, data: Transitions, log: Log) -> Result: ...

    def optimise(self, data: Transitions, log: Log) -> Result: ...


def cross_fit(data: Transitions, solver: Solver) -> list[Estimate]:
    """Each half's estimate of the other's policy; none where the log is too small to halve."""
    if len(data) < FEWEST_ROWS:
        return []
    odd = data.group % 2 == 1
    halves = data.subset(odd), data.subset(~odd)
    trials = []
    for rows, judge, teacher in ((odd, *halves), (~odd, *halves[::-1])):
        chooser = solver.optimise(teacher, Log()).chooser
        assert chooser is not None
        question = judge.following(chooser.choose(judge.states, judge.allowed))
        result = solver.solve(question, Log())
        trials.append(policy_estimate(question, result, data.group[rows], data.group[-1] + 1))
    return trials


def pooled(one: Estimate, other: Estimate, own_value: float) -> Estimate:
    """`own_value` is the estimate of the search on all rows."""
    value = (one.value + other.value) / 2
    upside = UPSIDE * max(own_value - value, 0)
    return Estimate(value, (one.errors + other.errors) / 2, (one.slack + other.slack) / 2, upside)
