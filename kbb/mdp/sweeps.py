"""Cheap steps towards the optimal values, for use between two improvements of the policy.

Each `sweep` goes on until the values move by at most `goal`, or for a fixed number of steps.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Floats, Ints
from kbb.core.linear import largest
from kbb.mdp.bellman import Bellman

CHECKS = 8  # of whether the values have settled
SWEEPS = 3  # before each check
BLOCKS = 24
PATCHED = 0.05  # the share of states that may switch before the policy's chain is copied out again


class PolicySweeps:
    """Applies the present policy's Bellman operator."""

    solve_every = 32  # calls, which together cost about as much as one linear solve

    def __init__(self, problem: Bellman) -> None:
        self.problem = problem
        # Where nothing ends, a constant added to the values only shrinks by gamma, so that part is solved for at once.
        self.shifts = not problem.undiscounted and not problem.ends.any()
        self.followed = np.full(problem.size, -1)

    def sweep(self, actions: Ints, values: Floats, goal: float) -> Floats:
        switched = np.flatnonzero(actions != self.followed)
        if len(switched) > PATCHED * len(actions):
            self.followed, (self.chain, self.reward), switched = actions, self.problem.follow(actions), switched[:0]
        patch, patch_reward = self.problem.follow(actions, switched)
        for _ in range(CHECKS):
            for _ in range(SWEEPS):
                before, values = values, self.chain @ values
                values += self.reward
                values[switched] = patch @ before + patch_reward
            change = values - before
            middle = (change.min() + change.max()) / 2 if self.shifts else 0.0
            if largest(change - middle) <= goal:
                break
        gamma = self.problem.gamma
        return values + middle * gamma / (1 - gamma) if self.shifts else values


class OutwardSweeps:
    """Gauss-Seidel value iteration, at the speed of whole arrays, for a discounted task whose endings are far away.

    Values spread from the endings by one move a sweep. Updating the states in blocks, by their `distance` from an
    ending modulo `BLOCKS`, carries them that many moves instead.
    """

    def __init__(self, problem: Bellman, distance: Floats) -> None:
        distance = np.where(np.isfinite(distance), distance, 0)
        self.solve_every = 4 + int(distance.max()) // (2 * CHECKS * SWEEPS)
        block = (distance % BLOCKS).astype(np.uint8)
        self.order = np.argsort(block, kind="stable")
        self.place = np.argsort(self.order).astype(problem.moves.indices.dtype)
        edges = np.append(0, np.cumsum(np.bincount(block)))
        self.blocks = [self._block(problem, slice(*ends)) for ends in pairwise(edges)]

    def _block(self, problem: Bellman, places: slice) -> tuple[slice, csr_array, Floats]:
        """The discounted moves and the rewards of every action in these places of the order."""
        pairs = (np.arange(len(problem.reward))[:, None] * problem.size + self.order[places]).ravel()
        moves = problem.moves[pairs]
        moves.data *= problem.gamma
        moves.indices = self.place.take(moves.indices)
        return places, moves, problem.reward.take(pairs)

    def sweep(self, actions: Ints, values: Floats, goal: float) -> Floats:
        values = values[self.order]
        for _ in range(CHECKS):
            before = values.copy()
            for places, moves, reward in self.blocks * SWEEPS:
                q = moves @ values
                q += reward
                np.maximum.reduce(q.reshape(-1, places.stop - places.start), out=values[places])
            if largest(values - before) <= SWEEPS * goal:
                break
        return values.take(self.place)
