"""What a saved model has in place of a policy that is a Python function."""

from __future__ import annotations

import numpy as np

from kbb.core.transitions import Transitions
from kbb.estimators.tabular.states import is_finite, number_states
from kbb.functions.policies import Rule, StateTable
from kbb.functions.rules import Imitation
from kbb.functions.trees import Trees
from kbb.learners.boosting import Booster, Shape

MOST_ROWS = 30_000
SHAPE = Shape(trees=12, depth=6, rate=0.6, leaf_rows=1)


def stand_in_for(asked: Transitions) -> Rule:
    """Exact on finite states."""
    assert asked.target is not None
    if is_finite(asked):
        states = number_states(asked)
        return StateTable(states.rows, asked.target[np.unique(states.code, return_index=True)[1][: len(states)]])
    rows = np.random.default_rng(0).permutation(len(asked.states))[:MOST_ROWS]
    booster, target = Booster(asked.states[rows], asked.levels > 0), asked.target[rows]
    return Imitation(
        Trees.join([booster.fit(column, SHAPE) for column in target.T]), bool(np.isin(target, (0, 1)).all())
    )
