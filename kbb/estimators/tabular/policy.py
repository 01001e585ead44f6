"""Policy iteration on the empirical MDP, wary of gains that noise could explain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from kbb.arrays import Floats
from kbb.estimators.tabular.chain import EmpiricalMdp, Solution
from kbb.estimators.tabular.noise import Noise, measure_noise
from kbb.functions.choosers import best_allowed

CAUTION = 2.0  # standard errors
DAMPING = 1 - 1e-7  # at gamma 1, a policy met on the way may never end, and still needs a finite value
FREE_ROUNDS = 4
TIE = 1e-9  # relative to the largest value


@dataclass(frozen=True)
class Step:
    """A policy that was evaluated, and whether improving it changes nothing."""

    preference: Floats  # (k + 1, n_actions)
    policy: Floats  # (k + 1, n_actions)
    solution: Solution
    noise: Noise
    stable: bool


def improvements(mdp: EmpiricalMdp, cautious: bool) -> Iterator[Step]:
    """Policy iteration from the logged policy, up to and including a stable step.

    The penalty for noise moves with the values, so it could make the search cycle. After `FREE_ROUNDS` a state changes
    its action only if that raises Q too, which must end.
    """
    damping = DAMPING if mdp.data.discount.max() > DAMPING else 1.0
    caution = CAUTION if cautious else 0.0
    solution = mdp.solve(mdp.behaviour, damping)
    preference = _scores(mdp, solution, measure_noise(mdp, solution.v), caution)
    policy = _greedy(mdp, preference)
    for rounds in count(1):
        solution = mdp.solve(policy, damping)
        noise = measure_noise(mdp, solution.v)
        scores = _scores(mdp, solution, noise, caution)
        proposal = _greedy(mdp, scores)
        tie = TIE * np.abs(solution.q).max()
        better = ((proposal - policy) * scores).sum(axis=1) > tie
        if rounds > FREE_ROUNDS:
            better &= ((proposal - policy) * solution.q).sum(axis=1) > tie
        fresh = (better | (proposal == policy).all(axis=1))[:, None]
        preference = np.where(fresh, scores, preference)
        policy = np.where(fresh, proposal, policy)
        yield Step(preference, policy, solution, noise, stable=not better.any())
        if not better.any():
            return


def _scores(mdp: EmpiricalMdp, solution: Solution, noise: Noise, caution: float) -> Floats:
    """Q less `caution` standard errors of each action's gain over the logged policy.

    The action that the log nearly always takes differs little from the logged policy, so it has hardly any penalty and
    is kept unless another is clearly better. Where the log favours no action, neither does the penalty. Actions that a
    state never shows rank last, by how often the whole log takes them.
    """
    logged_part = mdp.behaviour**2 * noise.variance
    others = (logged_part.sum(axis=1, keepdims=True) - logged_part).clip(min=0)
    scores = solution.q - caution * np.sqrt((1 - mdp.behaviour) ** 2 * noise.variance + others)
    popularity = mdp.mass.sum(axis=0) / mdp.mass.sum()
    last = (popularity - 3) * (np.abs(scores).max() or 1.0)
    return np.where(mdp.logged, scores, last)


def _greedy(mdp: EmpiricalMdp, preference: Floats) -> Floats:
    """The policy that takes the most preferred action. It mixes where a state's rows allow different ones."""
    one_hot = np.eye(mdp.shape[1])
    if mdp.data.allowed is None:
        return one_hot[preference.argmax(axis=1)]
    return mdp.by_state(one_hot[best_allowed(preference[mdp.states.code], mdp.data.allowed)])
