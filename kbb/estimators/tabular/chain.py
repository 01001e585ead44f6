"""The empirical MDP of a log with finite states: what followed each state and action, on average.

The log is silent on two things, and neither is taken to be worth 0. An action that a state never shows does what the
state's logged actions do on average. A state that is reached but never left moves for free to those that stand in for
it (see `edge`).
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kbb.arrays import Flags, Floats, Ints
from kbb.core.chain import evaluate_chain
from kbb.core.graph import recurrent
from kbb.core.transitions import Transitions
from kbb.estimators.tabular.edge import find_edge
from kbb.estimators.tabular.states import FiniteStates

TOLERANCE = 1e-9  # relative to the largest reward
ROUNDING = 1e-13  # a smaller variance, relative to the mean square, is none
PROOF_OF_A_LOOP = 100  # rows


@dataclass(frozen=True)
class Solution:
    """A policy's values in the empirical MDP."""

    v: Floats  # (k + 1,)
    q: Floats  # (k + 1, n_actions)
    moves: sparse.csr_array  # (k + 1, k + 1) the policy's chain, with the discount folded in


class EmpiricalMdp:
    """Tables are (k + 1, n_actions), and a pair's number is its place in a flattened table.

    `weight` replaces the transitions' weights; a row of weight 0 is left out, as are the unmatched endings of the
    log's last period.
    """

    def __init__(self, data: Transitions, states: FiniteStates, weight: Floats | None = None) -> None:
        self.data, self.states = data, states
        self.shape = (len(states) + 1, data.n_actions)
        self.pair: Ints = states.code[data.state_index] * data.n_actions + data.taken  # (n,)
        self.reached: Ints = states.code[data.next_index]  # (n,)
        weight = np.asarray(data.weight if weight is None else weight, float)
        if data.unmatched is not None and weight[~data.unmatched].any():
            weight = weight * ~data.unmatched
        self.mass = self.total(weight)
        self.counts = self.total((weight > 0) * (1.0 if data.count is None else data.count))
        self.logged: Flags = self.mass > 0
        self.left: Flags = np.any(self.logged, axis=1)
        self.behaviour = normalised(self.mass)  # the logged policy; 0 where a state was never left
        self.share = weight / np.where(self.logged, self.mass, 1).ravel()[self.pair]  # (n,) a row's part of its pair
        self.occupancy = self.mass.sum(axis=1) / self.mass.sum()
        self.reward = self.mean(data.reward)
        self.successors = self._by_successor(data.discount)
        self.starts = np.bincount(states.code[data.start], data.start_weight, self.shape[0]).astype(float)
        self.arrivals = np.bincount(self.reached, (data.discount > 0) & (weight > 0), self.shape[0]).astype(float)
        self.edge = find_edge(data, states, self.counts.sum(axis=1), self.arrivals)
        self.stand_ins = self._stand_ins()
        if self.edge.holds.any() and data.discount.max() == 1 and not data.objective.horizon:
            # A few rows in which nothing ends do not show that episodes at the edge last for ever.
            self.edge = self.edge.without(recurrent(self._moves(self.behaviour)))
            self.stand_ins = self._stand_ins()

    def asking(self, question: Transitions) -> EmpiricalMdp:
        """A copy for another policy or other start weights, with no loops forgotten."""
        mdp = copy(self)
        mdp.data, mdp.logged = question, self.mass > 0
        mdp.starts = np.bincount(self.states.code[question.start], question.start_weight, self.shape[0]).astype(float)
        return mdp

    @cached_property
    def unknown(self) -> Flags:
        """(k + 1,) the dead ends that are worth the average state, and that state."""
        return ~self.left & ~self.edge.holds

    @cached_property
    def noise_share(self) -> Floats:
        """The table of how much of one row's variance is in its pair's mean."""
        return self.total((self.share * self.data.narrowing) ** 2)

    def total(self, by_row: Floats | None = None) -> Floats:
        """The table of each pair's sum of `by_row`, (n,), or of its number of rows."""
        return np.bincount(self.pair, by_row, self.shape[0] * self.shape[1]).reshape(self.shape).astype(float)

    def mean(self, by_row: Floats) -> Floats:
        """The table of each pair's weighted mean of `by_row`, (n,), and 0 for a pair that was never logged."""
        return self.total(self.share * by_row)

    def outcomes(self, v: Floats) -> Floats:
        """(n,) r + discount * V(next state)."""
        return self.data.reward + self.data.discount * v[self.reached]

    def scatter(self, v: Floats) -> Floats:
        """The table of the variance of each pair's `outcomes`, which takes no pass over the rows."""
        variance, covariance, squares = self._second_moments
        ahead, square = self.successors @ v, squares @ v**2
        scatter = variance + 2 * (covariance @ v) + square - ahead**2
        return np.where(scatter > ROUNDING * (square + self.reward.ravel() ** 2), scatter, 0).reshape(self.shape)

    def backup(self, v: Floats, damping: float = 1.0) -> Floats:
        """Q, when `v` is earned from the second step on. It is 0 at a dead end."""
        q = self.reward + damping * (self.successors @ v).reshape(self.shape)
        return np.where(self.logged, q, (self.behaviour * q).sum(axis=1, keepdims=True))

    def filled(self, values: Floats) -> Floats:
        """`values`, (k + 1, ...), plus at each dead end those of its stand-ins, at most two free moves away."""
        return values + self.stand_ins @ (values + self.stand_ins @ values)

    def by_state(self, probabilities: Floats) -> Floats:
        """A policy's table from its probabilities at the data's states, (m, n_actions), averaged where they differ."""
        sums = [np.bincount(self.states.code, column, self.shape[0]) for column in probabilities.T]
        return normalised(np.column_stack(sums))

    def supported(self, policy: Floats) -> Floats:
        """`policy`, with the probability of actions that were never logged handed to the logged policy."""
        kept = np.where(self.logged, policy, 0)
        return kept + (policy - kept).sum(axis=1, keepdims=True) * self.behaviour

    def solve(self, policy: Floats, damping: float = 1.0) -> Solution:
        """Solve V = r + P V for a policy's table. `damping` is a further discount on every step."""
        policy = self.supported(policy)
        moves = self._moves(damping * policy)
        v = solve_chain(moves, (policy * self.reward).sum(axis=1))
        return Solution(v, np.where(self.left[:, None], self.backup(v, damping), v[:, None]), moves)

    def forget_chance_loops(self, policy: Floats) -> None:
        """Treat as never logged the thin pairs that would trap `policy` for ever where the logged policy gets away.

        If moves are random, an action that was tried twice and stayed put both times has not been shown to stay for
        ever. At gamma 1 taking it at its word would cost the state all of its value, with no sign of doubt.
        """
        if self.data.discount.max() < 1 or not self._has_random_moves():
            return
        doubtful = (self.counts < PROOF_OF_A_LOOP) & (policy > 0) & ~recurrent(self._moves(self.behaviour))[:, None]
        while (loops := doubtful & self.logged & recurrent(self._moves(self.supported(policy)))[:, None]).any():
            self.logged = self.logged & ~loops

    def _has_random_moves(self) -> bool:
        destination = np.where(self.data.discount > 0, self.reached, -1)
        example = np.zeros(self.mass.size, int)
        example[self.pair] = destination
        return bool((example[self.pair] != destination).any())

    def _moves(self, policy: Floats) -> sparse.csr_array:
        return self.steps(policy) + self.stand_ins

    def steps(self, policy: Floats) -> sparse.csr_array:
        """(k + 1, k + 1) the chain of a supported policy, without the free moves from dead ends."""
        state, action = np.nonzero(policy)
        pairs = state * self.shape[1] + action
        choices = sparse.csr_array((policy[state, action], (state, pairs)), shape=self.successors.shape[::-1])
        return choices @ self.successors

    def _by_successor(self, by_row: Floats) -> sparse.csr_array:
        """(pairs, k + 1) each pair's mean of `by_row`, (n,), split by the state that was reached."""
        parts = sparse.csr_array((self.share * by_row, (self.pair, self.reached)), (self.mass.size, self.shape[0]))
        parts.eliminate_zeros()
        return parts

    @cached_property
    def _second_moments(self) -> tuple[Floats, sparse.csr_array, sparse.csr_array]:
        surprise, discount = self.data.reward - self.reward.ravel()[self.pair], self.data.discount.astype(float)
        return self.mean(surprise**2).ravel(), self._by_successor(surprise * discount), self._by_successor(discount**2)

    def _stand_ins(self) -> sparse.csr_array:
        """Free moves from each dead end to its neighbours or to the average state, and from that to the rest."""
        average = len(self.states)
        stuck, left = np.flatnonzero((~self.left & ~self.edge.holds)[:average]), np.flatnonzero(self.left)
        source = np.append(stuck, np.full(len(left), average))
        destination = np.append(np.full(len(stuck), average), left)
        probability = np.append(np.ones(len(stuck)), self.occupancy[left])
        return self.edge.neighbours + sparse.csr_array(
            (probability, (source, destination)), shape=(average + 1, average + 1)
        )


def solve_chain(moves: sparse.csr_array, reward: Floats, tolerance: float = TOLERANCE) -> Floats:
    """Values to a tolerance that is relative, so that the rewards' unit does not matter."""
    return evaluate_chain(moves, reward, tolerance * (float(np.abs(reward).max()) or 1.0)).values


def normalised(table: Floats) -> Floats:
    """Rows scaled to sum to 1. A row of zeros stays."""
    sums = table.sum(axis=1, keepdims=True)
    return table / np.where(sums > 0, sums, 1)
