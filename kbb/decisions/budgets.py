"""Prices that keep actions within their budgets.

The best policy under a cap on an action's share is the best one without it when each use of the action has a price
(Altman, "Constrained Markov Decision Processes", 1999). The share is that of the policy's own steps, and the policy
changes where episodes go. So prices that clear at fixed visits are only a guess, which evaluations then correct.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.results import Chooser, Evaluation
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.functions.costs import Priced
from kbb.question import RulesPolicy

SWEEPS = 10
SPENT = 0.97  # of a budget, at which the search for its price stops
LUMPY = 0.9  # of a budget: if no price spends this much, a state mixes actions
ROUNDING = 1e-9


@dataclass(frozen=True)
class Candidate:
    """A policy, and its evaluation on the rows that chose it."""

    chooser: Chooser
    asked: Transitions
    evaluation: Evaluation
    shares: Floats  # (n_actions,)
    prices: Floats  # (n_actions,)
    rules: RulesPolicy | None = None

    def is_within(self, budget: Floats) -> bool:
        return bool((self.shares <= budget + ROUNDING).all())

    def spends(self, amounts: Floats) -> bool:
        """Whether each action that has a price takes at least so much."""
        return bool((self.shares >= amounts)[self.prices > 0].all())


def clearing_prices(scores: Floats, visits: Floats, budget: Floats) -> Floats:
    """The least prices at which the best of the `scores`, (m, n_actions), keep to the budget at these `visits`, (m,).

    A forbidden action's score is minus infinity.
    """
    prices, capped = np.zeros(len(budget)), np.flatnonzero(budget < 1)
    margin = ROUNDING * np.abs(scores[np.isfinite(scores)]).max()
    for _ in range(SWEEPS if len(capped) > 1 else 1):
        for action in capped:
            gains = scores[:, action] - np.delete(scores - prices, action, axis=1).max(axis=1)
            order = np.argsort(-gains)
            refused = order[(visits[order].cumsum() > budget[action]) & np.isfinite(gains[order])]
            prices[action] = gains[refused[0]] + margin if len(refused) and gains[refused[0]] >= 0 else 0
    return prices


def calibrated(
    aiming_at: Callable[[Floats], Candidate], evaluated: Callable[[Priced], Candidate], budget: Floats, tries: int
) -> Candidate:
    """The policy that spends the budget and no more. `aiming_at` gives the one whose prices clear for some shares."""
    aim, low, high, seen = budget, np.zeros(len(budget)), np.ones(len(budget)), []
    for _ in range(tries):
        seen.append(last := aiming_at(aim))
        if last.is_within(budget) and last.spends(SPENT * budget):
            return last
        over = last.shares > budget + ROUNDING
        low, high = np.where(over, low, aim), np.where(over, aim, high)
        scaled = aim * np.clip((1 + SPENT) / 2 * budget / last.shares.clip(min=ROUNDING), 0.25, 4)
        between = np.where((scaled > low) & (scaled < high), scaled, (low + high) / 2)
        settled = ~over & ((last.prices == 0) | (last.shares >= SPENT * budget))
        if np.count_nonzero(budget < 1) > 1:  # each price moves the others' shares, so no bracket lasts
            between = np.minimum(np.sqrt(aim * scaled), 1 - ROUNDING)
        aim = np.where(settled, aim, between)
    within = [each for each in seen if each.is_within(budget)] or [aiming_at(np.where(budget < 1, 0.0, 1.0))]
    best = max(within, key=lambda each: each.evaluation.estimate)
    if not best.is_within(budget):
        raise InputError(
            "budget_too_small",
            f"No policy was found that keeps to `budget`: an action is needed on "
            f"{best.shares[(best.shares - budget).argmax()]:.1%} of the steps, where no other is allowed. Raise it.",
        )
    beyond = [each for each in seen if not each.is_within(budget)]
    if not beyond or best.spends(LUMPY * budget) or not isinstance(best.chooser, Priced):
        return best
    nearest = min(beyond, key=lambda each: (each.shares - budget).max())
    return _mixed(best, replace(best.chooser, lower_prices=nearest.prices), evaluated, budget, tries)


def _mixed(
    best: Candidate, between: Priced, evaluated: Callable[[Priced], Candidate], budget: Floats, tries: int
) -> Candidate:
    low, high = 0.0, 1.0
    for _ in range(tries):
        mixed = replace(evaluated(replace(between, mix=(mix := (low + high) / 2))), prices=best.prices)
        low, high, best = (mix, high, mixed) if mixed.is_within(budget) else (low, mix, best)
        if best.spends(SPENT * budget):
            break
    return best
