"""The optimal values of a finite MDP, by modified policy iteration.

Each iteration sweeps the values towards their solution, or now and then solves for the policy's, then switches every
state that has a better action. With a discount, values whose Bellman residual is at most e are within e / (1 - gamma)
of the optimum. Without one, the factor is the most steps that a policy of near-best actions can take.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.chain import evaluate_chain, rounding_share
from kbb.core.linear import SMALL, largest
from kbb.mdp.bellman import Bellman
from kbb.mdp.endings import circling, finite_policy, without_idle_cycles
from kbb.mdp.sweeps import BLOCKS, OutwardSweeps, PolicySweeps

# Sweeps stop once they have cut the residual to the share of states that last switched, kept within these bounds.
FORCING = (1e-5, 0.1)
STALL = 0.05  # a stable policy whose sweeps leave more of the residual than this is solved for instead
SLIGHT = 1e-9  # a gain, as a share of the largest value, that the error of an evaluation could explain

# Sees each iteration's values and largest Bellman residual.
Watch = Callable[[Floats, float], None]


@dataclass(frozen=True)
class Optimum:
    values: Floats  # (S,)
    actions: Ints  # (S,)
    error_bound: float
    finished: bool


def optimise(problem: Bellman, tolerance: float, rounds: int, watch: Watch | None = None) -> Optimum:
    """Raises `EndlessReward` where the best policy has no finite value."""
    target = 0.0 if problem.undiscounted else 0.5 * tolerance * (1 - problem.gamma)
    values, actions, residual, finished = _iterate(problem, target, rounds, watch)
    if not problem.undiscounted:
        bound = residual / (1 - problem.gamma)
    elif finished:
        own = evaluate_chain(*problem.follow(actions), 0, guess=values)
        bound = largest(values - own.values) + own.error_bound + _shortfall(problem, values, residual, rounds)
    else:
        bound = np.inf
    return Optimum(values, actions, bound, finished)


def _iterate(problem: Bellman, target: float, rounds: int, watch: Watch | None) -> tuple[Floats, Ints, float, bool]:
    """Values, actions, a bound on the Bellman residual, and whether that is as small as it need or can be."""
    values, actions, sweeper = _start(problem)
    rounding, residual, switched, stalled = rounding_share(problem.moves), problem.reward_scale, 1.0, False
    for iteration in range(1, rounds + 1):
        solved = problem.size <= SMALL or stalled or iteration % sweeper.solve_every == 0
        if solved:
            accuracy = target / (1 - problem.gamma) if problem.size > SMALL and not problem.undiscounted else 0
            values = evaluate_chain(*problem.follow(actions), accuracy, guess=values).values
        else:
            values = sweeper.sweep(actions, values, max(np.clip(switched, *FORCING) * residual, target / 2))
        q = problem.q(values)
        best = q.max(axis=0)
        before, residual = residual, largest(best - values)
        noise = rounding * (problem.reward_scale + largest(values))
        if watch:
            watch(values, residual)
        improved = _improve(problem, actions, q, best, max(target, noise) / 2)
        switched = np.count_nonzero(improved != actions) / problem.size
        if residual <= max(target, noise) or (solved and not switched):
            return values, improved, residual + noise, True
        actions, stalled = improved, not switched and residual > STALL * before
    return values, actions, residual + noise, False


def _start(problem: Bellman) -> tuple[Floats, Ints, PolicySweeps | OutwardSweeps]:
    """Values from which sweeps can only rise, the first actions, and the kind of sweep that suits the problem."""
    if problem.undiscounted:
        actions = finite_policy(problem)
        return evaluate_chain(*problem.follow(actions), 0).values, actions, PolicySweeps(problem)
    greedy = problem.reward.max(axis=0)
    values = np.where(problem.absorbing, greedy, min(0, greedy.min())) / (1 - problem.gamma)
    actions, endings = problem.reward.argmax(axis=0), problem.absorbing | problem.ends.any(axis=0)
    if problem.size > SMALL and endings.any():
        distance = problem.distances(endings)
        if distance[np.isfinite(distance)].max() > BLOCKS:
            return values, actions, OutwardSweeps(problem, distance)
    return values, actions, PolicySweeps(problem)


def _improve(problem: Bellman, actions: Ints, q: Floats, best: Floats, threshold: float) -> Ints:
    """The best actions, keeping the present one unless another gains more than `threshold`."""
    gain = best - q.ravel()[actions * problem.size + np.arange(problem.size)]
    switch = np.flatnonzero(gain > threshold)
    improved = actions.copy()
    improved[switch] = q[:, switch].argmax(axis=0)
    if problem.undiscounted:
        return without_idle_cycles(problem, actions, improved, gain <= SLIGHT * largest(best))
    return improved


def _shortfall(problem: Bellman, values: Floats, residual: float, rounds: int) -> float:
    """The most by which an undiscounted policy can beat `values`.

    It gains at most `residual` a step on them. An action that loses more than those gains add up to cannot be part
    of a better policy, so only the steps of the other actions count.
    """
    loss, margin = values - problem.q(values), SLIGHT * (problem.reward_scale + largest(values))
    while (bound := residual * _most_steps(problem, loss <= max(margin, residual), rounds)) > margin:
        if not ((loss > margin) & (loss <= bound) & problem.allowed).any():
            break
        margin = 2 * bound
    return bound


def _most_steps(problem: Bellman, tied: Flags, rounds: int) -> float:
    """The most steps that a policy of `tied` actions can expect, not counting rounds of a cycle that earns nothing."""
    tied = tied & problem.allowed
    counter = Bellman(problem.moves, np.where(tied, 1.0 - circling(problem, tied), -np.inf), problem.gamma)
    steps, _, residual, _ = _iterate(counter, 0.25, rounds, None)
    return (1 + largest(steps)) / (1 - residual) if residual < 1 else np.inf
