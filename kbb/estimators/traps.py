"""Actions that leave the state exactly as it was, as walking into a wall does.

A policy that always takes such an action stays there for ever. A fitted Q hardly notices, since each step loses so
little, and any blur from the far side of the wall outweighs it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Flags
from kbb.core.transitions import Transitions
from kbb.learners.boosting import Booster, Shape

FEWEST_STAYS = 30
SURE = 0.7  # a chance of staying, as trees estimate it, that is taken for certainty


def sure_stays(data: Transitions) -> Flags:
    """(n,) the steps that stayed put, where others like them do too."""
    stays = (
        (data.states[data.state_index] == data.states[data.next_index]).all(1)
        & (data.discount > 0)
        & (data.discount < 1)
    )
    if np.count_nonzero(stays) < FEWEST_STAYS:
        return np.zeros(len(data), bool)
    trees = Booster.on(data).fit(1.0 * stays, Shape(trees=15, depth=6, rate=0.5))
    stays[stays] = (
        trees.q(data.states[data.state_index[stays]], data.n_actions)[np.arange(stays.sum()), data.taken[stays], 0]
        > SURE
    )
    return stays


def with_traps(data: Transitions, stays: Flags) -> Transitions:
    """Where the target is certain to repeat such a step, it becomes an ending that pays all its repeats at once."""
    assert data.target is not None
    trapped = stays & (data.target[data.state_index, data.taken] == 1)
    reward = data.reward / (1 - trapped * data.discount)
    return replace(data, reward=reward, discount=data.discount * ~trapped)
