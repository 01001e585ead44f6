"""Transitions as LSTD(lambda) weighs them: in folds, with weights and traces."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.traces import sum_ahead, sum_behind
from kbb.core.transitions import Transitions
from kbb.estimators.shocks import Shocks

LAMBDA = 0.8
FOLDS = 4
BINS = 64  # sets of groups whose sums stand for independent draws of the noise; each lies in one fold
RUN = 64  # rows of a fold after which every trace is cut, so that many runs can be summed side by side


@dataclass(frozen=True)
class Sample:
    data: Transitions  # with rewards in multiples of `unit`
    unit: float
    bins: Ints  # (n,)
    weight: Floats  # (n,) with mean 1
    propensity: Floats | None = None  # (n,) of the logged action, given or estimated
    trace: float = LAMBDA
    balance: Floats | float = 1.0  # (n,) the factor of `weight` that `balancing_weights` gave
    shocks: Shocks | None = None

    @cached_property
    def luck(self) -> Floats:
        """(n,) known noise, which is taken off the rewards."""
        return self.shocks.luck if self.shocks else np.zeros(len(self.data))

    @cached_property
    def fold(self) -> Ints:
        return self.bins % FOLDS

    @cached_property
    def fold_rows(self) -> list[Ints]:
        return [np.flatnonzero(self.fold == fold) for fold in range(FOLDS)]

    @cached_property
    def carry(self) -> Floats:
        """(n,) how much of the following row's multi-step residual each row's includes.

        Off-policy this is Retrace's truncated ratio. The true Q has TD errors of mean 0 whatever the ratio is, so a
        poor estimate of the propensity costs some efficiency and adds no bias. The ratio of the user's weights
        makes each TD error count with its own row's weight.
        """
        data = self.data
        carry = self.trace * data.discount * data.continues
        if data.target is not None and self.propensity is not None:
            carry[:-1] *= np.minimum(data.target[data.here, data.taken] / self.propensity, 1)[1:]
        carry[:-1] *= (self.bins[:-1] == self.bins[1:]) * data.weight[1:] / data.weight[:-1]
        for rows in self.fold_rows:
            carry[rows[RUN - 1 :: RUN]] = 0
        return carry

    def ahead(self, td_errors: Floats) -> Floats:
        """(n,) multi-step residuals."""
        return sum_ahead(td_errors, self.carry)

    def behind(self, amounts: Floats) -> Floats:
        """(n,) the transpose of `ahead`: eligibility traces."""
        return sum_behind(amounts, self.carry)

    def policy(self, states: Ints) -> Floats:
        """(len(states), n_actions) the probabilities of the policy being evaluated."""
        return np.ones((len(states), 1)) if self.data.target is None else self.data.target[states]


def draw_bins(data: Transitions, rng: np.random.Generator) -> Ints:
    return (rng.permutation(data.group[-1] + 1) % BINS).astype(np.int32)[data.group]
