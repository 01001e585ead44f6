"""Where a policy goes and what it does there, from any estimator's occupancy weights."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions
from kbb.estimators.behaviour import fit_behaviour
from kbb.estimators.tabular.noise import THIN_ROWS
from kbb.estimators.tabular.states import is_finite, number_states
from kbb.functions.costs import Tried
from kbb.functions.finite import StateIndex


def state_visits(data: Transitions, result: Evaluation) -> Floats:
    """(m,) each state's share of the policy's discounted steps."""
    return _as_shares(data.steps_by_state(result.occupancy.clip(min=0) * data.discount))


def policy_shares(asked: Transitions, result: Evaluation) -> Floats:
    """(n_actions,) the value of earning each action's probability at every step, over that of earning 1.

    A fitted occupancy blurs the border between two actions, so the steps are counted where they arrive. With a horizon
    that would count one step too many.
    """
    assert asked.target is not None
    if asked.objective.horizon:
        return _as_shares(np.bincount(asked.state_index, result.occupancy, len(asked.states)) @ asked.target)
    return _as_shares(asked.steps_by_state(result.occupancy * asked.discount) @ asked.target)


def taken_shares(taken: Ints, n_actions: int, result: Evaluation) -> Floats:
    """The same from the rows' own actions: for the logged policy, and for one that changes with the steps left."""
    return _as_shares(np.bincount(taken, result.occupancy, n_actions))


def _as_shares(steps: Floats | Ints) -> Floats:
    steps = steps.clip(min=0)
    return steps / (steps.sum() or 1.0)


def find_tried(data: Transitions, rng: np.random.Generator) -> Tried:
    """`data` has bare states."""
    if not is_finite(data):
        return Tried(fit_behaviour(data, rng))
    states = number_states(data)
    pairs = states.code[data.state_index] * data.n_actions + data.taken
    counts = np.bincount(pairs, data.count, (len(states) + 1) * data.n_actions).reshape(-1, data.n_actions)
    counts[-1] = counts.sum(axis=0)
    enough = np.minimum(THIN_ROWS, counts.max(axis=1, keepdims=True))
    return Tried(index=StateIndex(states.rows, data.levels), table=counts >= enough)
