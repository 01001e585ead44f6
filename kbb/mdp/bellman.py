"""The Bellman operators of a finite MDP with S states and A actions.

Arrays over actions and states are (A, S), so that a maximum over actions runs along contiguous rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Flags, Floats, Ints
from kbb.core.graph import LEAK, row_sums, steps_to
from kbb.core.linear import EPSILON


def net(total: Floats, gross: Floats) -> Floats:
    """Sums of rewards, with 0 where gains and losses cancel but for rounding: a fair bet earns nothing."""
    return np.where(np.abs(total) <= 4 * EPSILON * gross, 0.0, total)


@dataclass(frozen=True)
class Bellman:
    moves: csr_array  # (A * S, S) row a * S + s holds the probabilities of going on; what it lacks of 1 ends
    reward: Floats  # (A, S) the expected reward, and -inf for a forbidden action
    gamma: float

    @property
    def size(self) -> int:
        return self.reward.shape[1]

    @cached_property
    def allowed(self) -> Flags:
        return np.isfinite(self.reward)

    @cached_property
    def ends(self) -> Flags:
        """(A, S) the allowed actions that may end the episode."""
        return self.allowed & (row_sums(self.moves) < 1 - LEAK).reshape(self.reward.shape)

    @cached_property
    def absorbing(self) -> Flags:
        """(S,) the states that no action leaves."""
        lone = np.flatnonzero(np.diff(self.moves.indptr) == 1)
        entry = self.moves.indptr[lone]
        stays = np.zeros(self.reward.size, bool)
        stays[lone] = (self.moves.indices[entry] == lone % self.size) & (self.moves.data[entry] > 1 - LEAK)
        return np.logical_and.reduce(stays.reshape(self.reward.shape) | ~self.allowed)

    @cached_property
    def reward_scale(self) -> float:
        return float(np.abs(self.reward[self.allowed]).max())

    @property
    def undiscounted(self) -> bool:
        return self.gamma >= 1 - LEAK

    def distances(self, targets: Flags) -> Floats:
        """(S,) the fewest moves in which each state may reach one of `targets`; infinite where it cannot."""
        return steps_to(self.combine(self.allowed), targets)

    def ahead(self, values: Floats) -> Floats:
        """(A, S) the expectation of `values` at the next state, with 0 for an ending."""
        return (self.moves @ values).reshape(self.reward.shape)

    def q(self, values: Floats) -> Floats:
        """(A, S) the worth of each action when `values` follow."""
        q = self.ahead(self.gamma * values)
        q += self.reward
        return q

    def follow(self, actions: Ints, states: Ints | None = None) -> tuple[csr_array, Floats]:
        """The discounted chain and the rewards of taking `actions`, (S,): all their rows, or those of `states`."""
        rows = actions * self.size + np.arange(self.size) if states is None else actions[states] * self.size + states
        chain = self.moves[rows]
        chain.data *= self.gamma
        return chain, self.reward.ravel()[rows]

    def mix(self, policy: Floats) -> tuple[csr_array, Floats]:
        """The discounted chain and the rewards of acting with the probabilities in `policy`, (A, S)."""
        earned = policy * np.where(self.allowed, self.reward, 0)
        return self.gamma * self.combine(policy), net(earned.sum(axis=0), np.abs(earned).sum(axis=0))

    def combine(self, weights: Floats | Flags) -> csr_array:
        """(S, S) each state's rows of `moves`, added up under `weights`, (A, S)."""
        states, actions = np.nonzero(weights.T)
        index = self.moves.indices.dtype
        rows = (actions * self.size + states).astype(index)
        first = np.append(0, np.cumsum(np.count_nonzero(weights, axis=0))).astype(index)
        picker = csr_array((weights[actions, states].astype(float), rows, first), (self.size, weights.size))
        return picker @ self.moves
