"""A finite MDP, kept as its entries so that it can be both solved and sampled."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Flags, Floats, Ints
from kbb.mdp.base import Mdp
from kbb.mdp.bellman import Bellman, net


def choose(policy: Floats, states: Ints, rng: np.random.Generator) -> Ints:
    """An action for each of `states`, drawn with the probabilities in `policy`, (A, S)."""
    actions, left = np.zeros(len(states), np.intp), rng.random(len(states))
    for action, probabilities in enumerate(policy):
        share = probabilities[states]
        actions[(left >= 0) & (share > 0)] = action
        left -= share
    return actions


@dataclass(frozen=True, eq=False, repr=False)
class FiniteMdp(Mdp):
    """S states, A actions and n entries. Pair `action * S + state` owns the entries from `first[pair]` to the next."""

    states: list[str]
    first: Ints  # (A * S + 1,) a forbidden pair has no entries
    next_state: Ints  # (n,)
    probability: Floats  # (n,) positive, and summing to 1 in each pair
    reward: Floats  # (n,)
    terminal: Flags  # (n,)
    start: Floats  # (S,)
    stationary: Floats | None = None  # (S,) for the paper's families, which are sampled and measured under it

    @cached_property
    def allowed(self) -> Flags:
        """(A, S)"""
        return (np.diff(self.first) > 0).reshape(-1, len(self.states))

    def bellman(self, gamma: float) -> Bellman:
        return Bellman(self._moves, self._expected_reward, gamma)

    @cached_property
    def worthless(self) -> Flags:
        """(S,) the states from which no policy can earn or lose anything."""
        problem = self.bellman(1)
        pays = (self.allowed & (problem.reward != 0)).any(axis=0)
        return np.isinf(problem.distances(pays))

    @cached_property
    def ends_episode(self) -> Flags:
        """(n,) the terminal entries, and those into a worthless state that absorbs or leads only to such."""
        problem = self.bellman(1)
        goes_on = ~(problem.absorbing & self.worthless)
        over = self.worthless & ~problem.ahead(goes_on.astype(float)).any(axis=0)
        return self.terminal | over[self.next_state]

    def draw(self, states: Ints, actions: Ints, rng: np.random.Generator) -> Ints:
        """One entry for each state and its action."""
        pairs = actions * len(self.states) + states
        low, high = self.first[pairs], self.first[pairs + 1]
        marks = self._cumulative[low] + rng.random(len(pairs))
        return (np.searchsorted(self._cumulative, marks, side="right") - 1).clip(low, high - 1)

    @cached_property
    def _cumulative(self) -> Floats:
        return np.append(0, np.cumsum(self.probability))

    @cached_property
    def _moves(self) -> csr_array:
        going_on = (self.probability * ~self.terminal, self.next_state.copy(), self.first.copy())
        moves = csr_array(going_on, shape=(self.allowed.size, len(self.states)))
        moves.sum_duplicates()
        moves.eliminate_zeros()
        return moves

    @cached_property
    def _expected_reward(self) -> Floats:
        earned, starts = self.probability * self.reward, self.first[:-1][self.allowed.ravel()]
        reward = np.full(self.allowed.shape, -np.inf)
        reward[self.allowed] = net(np.add.reduceat(earned, starts), np.add.reduceat(np.abs(earned), starts))
        return reward
