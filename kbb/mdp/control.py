"""The optimal values of a finite MDP, by modified policy iteration.

Each iteration sweeps the current policy's values towards their solution, then switches every state that has a
better action. With a discount, values whose Bellman residual is at most e are within e / (1 - gamma) of the optimum.
Without one, the factor is the most steps that a policy of near-best actions can take.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.mdp.bellman import Bellman
from kbb.mdp.chain import evaluate_chain, rounding_share
from kbb.mdp.endings import circling, finite_policy, head_for, without_idle_cycles
from kbb.mdp.linear import SMALL, largest

SWEEPS = 24  # between two improvements
FORCING = 0.03  # sweeps stop once they have cut the Bellman residual to this share
SOLVE_EVERY = 24  # iterations, which together cost about as much as one linear solve
BLOCKS = 16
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
    else:
        bound = _undiscounted_bound(problem, values, residual, rounds) if finished else np.inf
    return Optimum(values, actions, bound, finished)


def _iterate(problem: Bellman, target: float, rounds: int, watch: Watch | None) -> tuple[Floats, Ints, float, bool]:
    """Values, actions, a bound on the Bellman residual, and whether that is as small as it need or can be."""
    values, actions, blocks = _start(problem)
    rounding, residual, stable = rounding_share(problem.moves), problem.reward_scale, False
    for iteration in range(1, rounds + 1):
        solved = problem.size <= SMALL or stable or iteration % SOLVE_EVERY == 0
        if solved:
            accuracy = target / (1 - problem.gamma) if problem.size > SMALL and not problem.undiscounted else 0
            values = evaluate_chain(*problem.follow(actions), accuracy, guess=values).values
        else:
            values, settled = _sweep(problem, actions, blocks, values, max(FORCING * residual, target / 2))
        q = problem.q(values)
        best = q.max(axis=0)
        residual, noise = largest(best - values), rounding * (problem.reward_scale + largest(values))
        if watch:
            watch(values, residual)
        improved = _improve(problem, actions, q, best, max(target, noise) / 2)
        unchanged = np.array_equal(improved, actions)
        if residual <= max(target, noise) or (solved and unchanged):
            return values, improved, residual + noise, True
        actions, stable = improved, unchanged and not settled
    return values, actions, residual + noise, False


def _start(problem: Bellman) -> tuple[Floats, Ints, list[Ints]]:
    """Values from which sweeps can only rise, the first actions, and the blocks of states to sweep in turn.

    Where episodes end, values spread outwards from the endings by one move a sweep. Sweeping in blocks, by the
    distance from an ending modulo `BLOCKS`, carries them that many moves instead.
    """
    if problem.undiscounted:
        actions, distance = finite_policy(problem)
        values = evaluate_chain(*problem.follow(actions), 0).values
    else:
        greedy = problem.reward.max(axis=0)
        values = np.where(problem.absorbing, greedy, min(0, greedy.min())) / (1 - problem.gamma)
        finishes = problem.ends | (problem.absorbing & problem.allowed)
        if not finishes.any():
            return values, problem.reward.argmax(axis=0), [np.arange(problem.size)]
        actions, distance = head_for(problem, finishes)
    block = np.minimum(distance, problem.size).astype(int) % BLOCKS
    return values, actions, [np.flatnonzero(block == k) for k in range(block.max() + 1)]


def _sweep(problem: Bellman, actions: Ints, blocks: list[Ints], values: Floats, goal: float) -> tuple[Floats, bool]:
    """Apply the policy's Bellman operator until values move by at most `goal`, and say whether they did."""
    # With no endings, adding a constant to the values adds gamma times it to the next: that part is solved for.
    shifts = len(blocks) == 1 and not problem.undiscounted and not problem.ends.any()
    parts = [(states if len(blocks) > 1 else slice(None), *problem.follow(actions, states)) for states in blocks]
    values = values.copy()
    for _ in range(SWEEPS // 4):
        for repeat in range(4):
            if repeat == 3:
                before = values.copy()
            for states, chain, reward in parts:
                values[states] = chain @ values + reward
        change = values - before
        middle = (change.max() + change.min()) / 2 if shifts else 0.0
        if settled := largest(change - middle) <= goal:
            break
    return values + middle * problem.gamma / (1 - problem.gamma) if shifts else values, settled


def _improve(problem: Bellman, actions: Ints, q: Floats, best: Floats, threshold: float) -> Ints:
    """The best actions, keeping the present one unless another gains more than `threshold`."""
    gain = best - q.ravel()[actions * problem.size + np.arange(problem.size)]
    switch = np.flatnonzero(gain > threshold)
    improved = actions.copy()
    improved[switch] = q[:, switch].argmax(axis=0)
    if problem.undiscounted:
        return without_idle_cycles(problem, actions, improved, gain <= SLIGHT * largest(best))
    return improved


def _undiscounted_bound(problem: Bellman, values: Floats, residual: float, rounds: int) -> float:
    """A policy gains at most `residual` a step on these values, and an action that loses more than those gains
    add up to cannot be part of a better one. So the bound counts the steps of the other actions."""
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
