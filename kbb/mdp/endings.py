"""Where episodes can stop earning, and how to get there. Without a discount, every value depends on this."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from kbb.arrays import Flags, Floats, Ints
from kbb.core.chain import EndlessReward
from kbb.core.graph import entry_rows, recurrent
from kbb.mdp.bellman import Bellman


def circling(problem: Bellman, candidates: Flags) -> Flags:
    """(A, S) those of the `candidates` that a policy can take again and again for ever, using no others."""
    size, kept = problem.size, (candidates & ~problem.ends).ravel()
    rows, reached = entry_rows(problem.moves), problem.moves.indices
    away = kept[rows] & (rows % size != reached)
    rows, reached = rows[away], reached[away]
    entering = csr_array((np.ones(len(rows), bool), (reached, rows)), (size, len(kept)))
    ways_out = np.bincount(np.unique(rows) % size, minlength=size)
    while True:
        component = connected_components(problem.combine(kept.reshape(-1, size)), connection="strong")[1]
        dropped = np.unique(rows[kept[rows] & (component[rows % size] != component[reached])])
        if not len(dropped):
            return kept.reshape(-1, size)
        while len(dropped):  # a state that is left with no way out is on no cycle, nor is a move into it
            kept[dropped] = False
            states, lost = np.unique(dropped % size, return_counts=True)
            ways_out[states] -= lost
            inward = entering[states[ways_out[states] == 0]].indices
            dropped = np.unique(inward[kept[inward]])


def finite_policy(problem: Bellman) -> Ints:
    """Actions whose undiscounted rewards have a sum: they make for the nearest state that can end or rest.

    They rest wherever that is free, since a search that only takes strict gains would never find that option.
    """
    rests = circling(problem, problem.reward == 0)
    finishes = np.where(rests.any(axis=0), rests, problem.ends)
    arrived = np.logical_or.reduce(finishes)
    distance, rows = problem.distances(arrived), entry_rows(problem.moves)
    closer = np.zeros(finishes.size, bool)
    closer[rows[distance[problem.moves.indices] < distance[rows % problem.size]]] = True
    useful = np.where(arrived, finishes, closer.reshape(finishes.shape))
    remaining = problem.ahead(np.minimum(distance, problem.size)) + ~useful * (problem.size + 1.0)
    actions = np.where(problem.allowed, remaining, np.inf).argmin(axis=0)
    if np.isinf(distance).any():
        refuse_endless(*problem.follow(actions))
    return actions


def refuse_free_rewards(problem: Bellman) -> None:
    """Refuse a cycle of actions that never lose and sometimes gain."""
    gains = circling(problem, problem.reward >= 0) & (problem.reward > 0)
    if gains.any():
        raise EndlessReward(int(gains.any(axis=0).argmax()))


def refuse_endless(chain: csr_array, reward: Floats) -> None:
    earning = recurrent(chain) * np.abs(reward)
    if earning.any():
        raise EndlessReward(int(earning.argmax()))


def without_idle_cycles(problem: Bellman, actions: Ints, improved: Ints, slight: Flags) -> Ints:
    """`improved`, less the changes that close a cycle for a `slight` gain.

    A cycle that real gains close earns for ever. One that rounding closes would throw its states' values away.
    """
    while True:
        circles = recurrent(problem.follow(improved)[0]) & (improved != actions)
        if not (circles & slight).any():
            break
        improved = np.where(circles & slight, actions, improved)
    if circles.any():
        refuse_endless(*problem.follow(improved))
    return improved
