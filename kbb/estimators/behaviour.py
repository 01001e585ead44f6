"""The policy that produced the log, estimated from it."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats
from kbb.core.transitions import Transitions
from kbb.estimators.edges import core_limits
from kbb.functions.choosers import Behaviour, is_rare
from kbb.functions.trees import Trees
from kbb.learners.boosting import Booster, Shape

ROWS_PER_ACTION = 40  # in a leaf, so that an action is not taken for rare by chance
MOST_ROWS = 20_000


def fit_behaviour(data: Transitions, rng: np.random.Generator) -> Behaviour:
    rows = rng.permutation(len(data))[:MOST_ROWS]
    booster = Booster(data.states[data.here[rows]], data.levels > 0)
    shape = Shape(trees=6, depth=4, rate=0.6, leaf_rows=min(ROWS_PER_ACTION * data.n_actions, len(rows) / 8))
    trees = Trees.join([booster.fit(1.0 * (data.taken[rows] == a), shape) for a in range(data.n_actions)])
    return Behaviour(trees, core_limits(data))


def uncovered_share(data: Transitions, logged: Floats, occupancy: Floats) -> float:
    """The share of the target's visits that take actions which are rare there under `logged`, (m, n_actions).

    The log cannot follow the target beyond such a step, so all that remains of that episode counts too.
    """
    assert data.target is not None
    rare = (data.target * is_rare(logged)).sum(1)
    arrivals = np.maximum(occupancy, 0) * data.discount
    rare_steps = data.start_weight @ rare[data.start] + arrivals @ rare[data.after]
    return float(rare_steps / (1 + rare_steps * arrivals.sum() / (1 + arrivals.sum())))
