"""Evaluating or optimising a finite MDP. See `Task` for what each method does."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Floats, Ints
from kbb.core.chain import evaluate_chain, rounding_share
from kbb.core.linear import largest
from kbb.core.results import ValueFunction
from kbb.core.transitions import Transitions
from kbb.functions.encoding import Encoding
from kbb.functions.policies import StateTable
from kbb.functions.predictor import expected
from kbb.functions.specs import StateActions, StateValues
from kbb.mdp.bellman import Bellman
from kbb.mdp.control import Optimum, optimise
from kbb.mdp.endings import finite_policy, refuse_endless, refuse_free_rewards
from kbb.mdp.finite import FiniteMdp, choose
from kbb.mdp.task import Answer, Solution
from kbb.mdp.trail import Trail


@dataclass(eq=False)
class FiniteTask:
    mdp: FiniteMdp
    gamma: float
    policy: Floats | None  # (A, S), or None for the optimal one
    optimum: Optimum | None = None  # what `solve` found for the optimal policy

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.of_labels("state", self.mdp.states, self.mdp.info.actions)

    @property
    def rule(self) -> StateTable | None:
        return StateTable(self.probe[0], self.policy.T) if self.policy is not None and self.mdp.info.actions else None

    @cached_property
    def probe(self) -> tuple[Floats, Floats]:
        size, stationary = len(self.mdp.states), self.mdp.stationary
        return np.arange(size, dtype=np.float32)[:, None], np.full(size, 1 / size) if stationary is None else stationary

    @property
    def cells(self) -> int:
        return self.mdp.allowed.size

    @cached_property
    def _problem(self) -> Bellman:
        return self.mdp.bellman(self.gamma)

    @cached_property
    def _chain(self) -> tuple[csr_array, Floats]:
        assert self.policy is not None
        return self._problem.mix(self.policy)

    def refuse_endless(self) -> None:
        """Raise `EndlessReward` where the graph alone shows a value to be infinite."""
        if self.policy is not None:
            refuse_endless(*self._chain)
        else:
            refuse_free_rewards(self._problem)
            finite_policy(self._problem)

    def solve(self, tolerance: float, rounds: int, trail: Trail[Floats] | None = None) -> Solution[Floats]:
        if self.policy is None:
            best = self.optimum = optimise(self._problem, tolerance, rounds, trail.add if trail else None)
            return Solution(best.values, best.error_bound, best.finished)
        values, bound = evaluate_chain(*self._chain, tolerance)
        if trail:
            trail.add(values, self.distance(self.backup(values), values))
        return Solution(values, bound)

    def first(self, horizon: int | None) -> Floats:
        """Zero, unless a state could then wait for free, and always put off the loss that follows a gain."""
        problem = self._problem
        rewards = problem.reward[problem.allowed]
        if self.policy is None and problem.undiscounted and not horizon and rewards.min() < 0 < rewards.max():
            return evaluate_chain(*problem.follow(finite_policy(problem)), 0).values
        return np.zeros(problem.size)

    def backup(self, values: Floats) -> Floats:
        if self.policy is None:
            return self._problem.q(values).max(axis=0)
        chain, reward = self._chain
        return reward + chain @ values

    def rounding(self, values: Floats) -> float:
        return rounding_share(self._problem.moves) * (self._problem.reward_scale + largest(values))

    def distance(self, values: Floats, others: Floats) -> float:
        return largest(values - others)

    def at_probe(self, values: Floats) -> Floats:
        return values

    def policy_value(self, values: Floats) -> float:
        return float(self.mdp.start @ values)

    def result(self, following: Floats, settled: bool) -> tuple[Answer, Floats]:
        q, chooser = self._problem.q(following).T, None
        if self.policy is None:
            # Without a discount, an action that ties with the best may circle for ever; those of `solve` never do.
            actions = self.optimum.actions if self.optimum and settled and self._problem.undiscounted else q.argmax(1)
            values, chooser = q[np.arange(len(q)), actions], StateActions(actions)
        else:
            values = expected(q, self.policy.T)
        return Answer(StateValues.of(q, values), chooser), values

    def by_step(self, values: list[Floats]) -> list[float]:
        if self.policy is not None:
            return np.diff(list(map(self.policy_value, values))).tolist()
        # The best action depends on the steps left, so the start states are carried forward.
        problem, here, rewards = self._problem, self.mdp.start, []
        onward = problem.moves.T
        for following in values[-2::-1]:
            pairs = problem.q(following).argmax(axis=0) * problem.size + np.arange(problem.size)
            rewards.append(float(here @ problem.reward.ravel()[pairs]))
            here = self.gamma * (onward @ np.bincount(pairs, here, self.cells))
        return rewards

    def sample(self, count: int, rng: np.random.Generator, chain: bool = False) -> Transitions:
        mdp, (states, weights) = self.mdp, self.probe
        here, action = self._pairs(count, weights, rng, chain)
        entry = mdp.draw(here, action, rng)
        acts = bool(mdp.info.actions) and not chain
        starts = np.flatnonzero(mdp.start)
        return Transitions(
            states,
            levels=self.encoding.levels,
            state_index=here,
            next_index=mdp.next_state[entry],
            reward=mdp.reward[entry],
            discount=self.gamma * ~mdp.ends_episode[entry],
            weight=np.ones(count),
            episode=np.arange(count),
            start=starts,
            start_weight=mdp.start[starts],
            start_row=np.full(len(starts), -1),
            action=action if acts else None,
            n_actions=len(mdp.allowed) if acts else 1,
            target=self.policy.T if acts and self.policy is not None else None,
            allowed=mdp.allowed.T if acts and not mdp.allowed.all() else None,
        )

    def _pairs(self, count: int, weights: Floats, rng: np.random.Generator, chain: bool) -> tuple[Ints, Ints]:
        """States and actions to sample. For Q, each allowed pair comes once, and the rest favour the policy."""
        allowed = self.mdp.allowed
        here = rng.choice(len(weights), count, p=weights)
        if chain:
            assert self.policy is not None
            return here, choose(self.policy, here, rng)
        even = allowed / allowed.sum(axis=0)
        action = choose(even if self.policy is None else (even + self.policy) / 2, here, rng)
        places = rng.choice(count, allowed.sum(), replace=False)
        action[places], here[places] = np.nonzero(allowed)
        return here, action

    def estimates(self, value: ValueFunction) -> Floats:
        q = value.q(self.probe[0])
        if q.shape[1] == 1:
            return q[:, 0]
        return np.where(self.mdp.allowed.T, q, -np.inf).max(1) if self.policy is None else expected(q, self.policy.T)

    def adopt(self, answer: Answer) -> Answer:
        states, allowed = self.probe[0], self.mdp.allowed.T
        q, chooser = np.where(allowed, answer.value.q(states), -np.inf), None
        if self.policy is None:
            assert answer.chooser is not None
            chooser = StateActions(answer.chooser.decide(states, allowed).probabilities.argmax(axis=1))
            weights = (chooser.actions[:, None] == np.arange(q.shape[1])).astype(float)
        else:
            weights = self.policy.T
        value = StateValues.of(q, expected(q, weights), answer.value.std_errors(states, weights))
        return Answer(value, chooser)
