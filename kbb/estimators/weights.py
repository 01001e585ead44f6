"""Weights that even out the noise of the transitions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.transitions import Transitions
from kbb.estimators.balance import balancing_weights
from kbb.estimators.innovations import measure_innovations
from kbb.estimators.lstd import Fit
from kbb.estimators.sample import Sample
from kbb.functions.trees import Trees, with_action
from kbb.learners.boosting import Booster, Shape
from kbb.threads import in_parallel

SHAPE = Shape(trees=6, depth=3, rate=0.5, leaf_rows=30)
FLOOR = 0.3  # of the mean variance: caps the weight of rows that look noiseless
FEWEST_ROWS = 400
MOST_ROWS = 15_000  # that each half learns from


def noise_inputs(data: Transitions, q: Floats, rows: Ints) -> Floats:
    here, taken = data.state_index[rows], data.taken[rows]
    return np.column_stack([with_action(data.states[here], taken), q[here, taken].astype(np.float32)])


def learn_variances(fit: Fit) -> list[Trees]:
    """For the rows in even and in odd clusters, their variance over a floor, as learned from the others.

    A weight that had seen its own row would discount rare, costly outcomes, and bias the value. The floor
    rises as the fit runs out of features, since its residuals are then misfit, which deserves attention, and not noise.
    """
    sample, data = fit.sample, fit.sample.data
    if data.remembered:  # first steps, with no history yet, are the noisiest, and the policy's value rests on them
        return []
    if len(data) < FEWEST_ROWS or not sample.tuning.variance_weights:
        return []
    squares = sample.lambda_returns(fit.td_errors) ** 2
    squares /= squares.mean() or 1.0
    floor = FLOOR / max(1 - fit.saturation**2, 0.01) ** 2
    categorical = np.append(data.levels > 0, [True, False])

    def learn(half: int) -> Trees:
        rows = np.flatnonzero(sample.clusters % 2 != half)
        rows = rows[:: 1 + len(rows) // MOST_ROWS]
        return Booster(noise_inputs(data, fit.q, rows), categorical).fit(squares[rows] / floor, SHAPE)

    return in_parallel(learn, range(2)) if squares.any() else []


def reweighted(sample: Sample, q: Floats) -> Sample:
    """With the user's weights over the floored variance, and both control variates, from an earlier fit's `q`."""
    data = sample.data
    balance = balancing_weights(data, data.expect(q)) if sample.tuning.balanced_pairs else 1.0
    weight = data.weight * balance
    for half, trees in enumerate(sample.variances):
        for rows in np.array_split(np.flatnonzero(sample.clusters % 2 == half), 1 + len(data) // 100_000):
            weight[rows] /= np.maximum(trees(noise_inputs(data, q, rows))[:, 0], 0) + 1
    return replace(
        sample,
        weight=weight / weight.mean(),
        balance=balance,
        innovations=measure_innovations(data, np.array(sample.linear_columns, int), q),
    )
