"""The policy that produced the log, estimated from it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.transitions import Transitions
from kbb.estimators.edges import core_limits
from kbb.functions.choosers import Behaviour, is_rare
from kbb.functions.trees import Trees
from kbb.learners.boosting import Booster, Shape

ROWS_PER_ACTION = 40  # in a leaf, so that an action is not taken for rare by chance
MOST_ROWS = 20_000
LEAST_VARIANCE = 0.025
LEAST_PROPENSITY = 0.1  # of a uniform policy's, below which an estimate is not believed


def fit_behaviour(data: Transitions, rng: np.random.Generator) -> Behaviour:
    rows = rng.permutation(len(data))[:MOST_ROWS]
    states = data.states[data.state_index[rows]]
    booster, leaf_rows = Booster(states, data.levels > 0), min(ROWS_PER_ACTION * data.n_actions, len(rows) / 8)
    shape = Shape(trees=4 + 12 // data.n_actions, depth=4, rate=0.7, leaf_rows=leaf_rows)

    def chance(taken: Floats) -> Trees:
        """Weighted by a first fit's precision, so that noise does not spill into states where an action is untried."""
        rough = booster.fit(taken, replace(shape, trees=2, rate=1.0))(states)[:, 0].clip(0, 1)
        precision = 1 / (rough * (1 - rough) + LEAST_VARIANCE)
        return booster.fit(taken, shape, precision / precision.mean())

    trees = Trees.join([chance(1.0 * (data.taken[rows] == action)) for action in range(data.n_actions)])
    return Behaviour(trees, core_limits(data))


def coverage(data: Transitions, logged: Floats, occupancy: Floats, q: Floats) -> tuple[float, float]:
    """The share of the target's visits that take actions which are rare there, and a standard error for that.

    `logged` and `q` are (m, n_actions). The log cannot follow the target beyond such a step, so all that remains of
    that episode is uncovered too, and unknown within the spread of Q. Each such step may also be off by all that
    sets its action apart where the log does show it.
    """
    assert data.target is not None
    rare, arrivals = data.target * is_rare(logged), np.maximum(occupancy, 0) * data.discount
    # All the starts' weight ends or is discounted away in time. A fit that was held at its bounds loses track of some.
    arrivals /= min(float(np.maximum(occupancy, 0) @ (1 - data.discount)), 1) or 1.0
    steps = data.steps_by_state(arrivals) @ rare
    share = float(steps.sum() / (1 + steps.sum() * arrivals.sum() / (1 + arrivals.sum())))
    taken, rows = q[data.state_index, data.taken], np.bincount(data.taken, minlength=data.n_actions).clip(min=1)
    advantages = data.td_errors(q) + taken - (logged * q).sum(1)[data.state_index]
    apart = [np.abs(np.bincount(data.taken, y - y.mean(), data.n_actions)) / rows for y in (data.reward, advantages)]
    return share, float(np.hypot(share * taken.std(), np.linalg.norm(steps * np.maximum(*apart))))


def exact_ratio_weights(data: Transitions, propensity: Floats, occupancy: Floats) -> Floats:
    """(n,) the weight that arrives at each row, times π / μ of its action. A lone pair keeps its `occupancy`."""
    assert data.target is not None
    ratio = data.target[data.state_index, data.taken] / np.maximum(propensity, LEAST_PROPENSITY / data.n_actions)
    arriving = np.bincount(data.start, data.start_weight, len(data.states))[data.state_index].astype(float)
    arriving[1:] += (occupancy * data.discount * data.continues)[:-1]
    linked = data.continues | np.roll(data.continues, 1)
    weights = np.where(linked, ratio * arriving, occupancy)
    return weights * occupancy.sum() / weights.sum() if weights.sum() > 0 else occupancy
