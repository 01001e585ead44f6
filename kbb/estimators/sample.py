"""Transitions as LSTD(lambda) weighs them: in folds, with weights and traces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.traces import sum_ahead, sum_behind
from kbb.core.transitions import Transitions
from kbb.estimators.innovations import Innovations
from kbb.functions.trees import Trees
from kbb.tuning import DEFAULT, Tuning

LAMBDA = 0.8
ON_POLICY_LAMBDA = 0.6  # with no ratios to cut them, traces would be longer and noisier
FOLDS = 4
CLUSTERS = 64  # sets of groups whose sums stand for independent draws of the noise; each lies in one fold
RUN = 64  # rows of a fold after which every trace is cut, so that many runs can be summed side by side


@dataclass(frozen=True)
class Sample:
    data: Transitions  # with rewards in multiples of `unit`
    unit: float
    clusters: Ints  # (n,)
    weight: Floats  # (n,) with mean 1
    propensity: Floats | None = None  # (n,) of the logged action, given or estimated
    trace: float = LAMBDA
    tuning: Tuning = DEFAULT
    balance: Floats | float = 1.0  # (n,) the factor of `weight` that `balancing_weights` gave
    innovations: Innovations | None = None
    variances: Sequence[Trees] = ()  # see `learn_variances`
    linear_columns: Sequence[int] = ()  # whose innovations may serve as a control variate

    @cached_property
    def control_variate(self) -> Floats:
        """(n,) known noise, which is taken off the rewards."""
        return self.innovations.control_variate if self.innovations else np.zeros(len(self.data))

    @cached_property
    def fold(self) -> Ints:
        return self.clusters % FOLDS

    @cached_property
    def state_fold(self) -> Ints:
        """(m,) the fold of the transitions that leave or reach each state."""
        fold = np.zeros(len(self.data.states), np.int8)
        fold[self.data.next_index] = fold[self.data.state_index] = self.fold
        return fold

    @cached_property
    def fold_rows(self) -> list[Ints]:
        return [np.flatnonzero(self.fold == fold) for fold in range(FOLDS)]

    @cached_property
    def trace_coefficient(self) -> Floats:
        """(n,) discount_t * c_{t+1}: how much of the next row's λ-return each row's includes.

        The ratio of the user's weights makes each TD error count with its own row's weight.
        """
        data = self.data
        trace = data.discount * data.continues
        target = None if data.target is None else data.target[data.state_index, data.taken]
        trace[:-1] *= retrace(self.trace, target, self.propensity, len(data))[1:]
        trace[:-1] *= (self.clusters[:-1] == self.clusters[1:]) * data.weight[1:] / data.weight[:-1]
        for rows in self.fold_rows:
            trace[rows[RUN - 1 :: RUN]] = 0
        return trace

    def lambda_returns(self, td_errors: Floats) -> Floats:
        """(n,) G_t = δ_t + discount_t * c_{t+1} * G_{t+1}."""
        return sum_ahead(td_errors, self.trace_coefficient)

    def eligibility_traces(self, amounts: Floats) -> Floats:
        """(n,) z_t = amount_t + discount_{t-1} * c_t * z_{t-1}: the transpose of `lambda_returns`."""
        return sum_behind(amounts, self.trace_coefficient)

    def myopic(self) -> Sample:
        """With no future, A is the Gram matrix."""
        return replace(self, data=replace(self.data, discount=np.zeros(len(self.data))))

    def following(self, target: Floats) -> Sample:
        return replace(self, data=replace(self.data, target=target))

    def policy(self, states: Ints) -> Floats:
        """(len(states), n_actions) the probabilities of the policy being evaluated."""
        return np.ones((len(states), 1)) if self.data.target is None else self.data.target[states]


def retrace(trace: float, target: Floats | None, propensity: Floats | None, rows: int) -> Floats:
    """c_t = λ min(1, π(a_t | s_t) / μ(a_t | s_t)), and λ on-policy (Munos and others, 2016).

    The true Q has TD errors of mean 0 whatever c is, so a poor estimate of μ costs efficiency and adds no bias.
    """
    return np.full(rows, trace) if target is None or propensity is None else trace * np.minimum(target / propensity, 1)


def draw_clusters(data: Transitions, rng: np.random.Generator) -> Ints:
    return (rng.permutation(data.group[-1] + 1) % CLUSTERS).astype(np.int32)[data.group]
