"""Learned policies, as they are saved and served."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Decision
from kbb.functions.parts import part
from kbb.functions.trees import Trees
from kbb.functions.values import Expansion
from kbb.threads import chunks, in_parallel

RARE = 0.03  # of a uniform policy's probability: the log hardly tries such an action
CAUTION = 0.5  # standard errors by which an action must beat the logged choice


@part("behaviour")
@dataclass(frozen=True)
class Behaviour:
    """An estimate of the logging policy."""

    trees: Trees  # one output for each action
    core: Floats  # (2, d) from these values of a column on, the log has only a handful of rows

    def __call__(self, states: Floats) -> Floats:
        """(k, n_actions) positive probabilities."""
        shares = np.maximum(self.trees(states), 1e-4)
        return shares / shares.sum(1, keepdims=True)

    def support(self, states: Floats) -> Floats:
        """(k, n_actions) the probabilities, but so low outside the core that every action there counts as rare."""
        outside = ((states <= self.core[0]) | (states >= self.core[1])).any(1, keepdims=True)
        return self(states) * np.where(outside, 1e-9, 1)


@part("greedy")
@dataclass(frozen=True)
class Greedy:
    """The action with the best score; with a `behaviour`, the cautious choice.

    The first function in `scores` is Q, unless `trees` gives that. The squares of the rest add up to its variance.
    """

    scores: Expansion
    behaviour: Behaviour | None
    trees: Trees | None = None

    def penalty(self, states: Floats, scores: Floats, allowed: Flags | None) -> Floats | float:
        return pessimism_penalty(self.behaviour.support(states), scores[:, :, 1:], allowed) if self.behaviour else 0.0

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        def some(rows: slice) -> Floats:
            scores, mask = self.scores(states[rows]), None if allowed is None else allowed[rows]
            q = (self.trees.q(states[rows], scores.shape[1]) if self.trees else scores)[:, :, 0]
            return q - self.penalty(states[rows], scores, mask)

        return greedy(np.concatenate(in_parallel(some, chunks(max(len(states), 1)))), allowed)


def is_rare(logged: Floats) -> Flags:
    return logged < RARE / logged.shape[1]


def best_allowed(scores: Floats, allowed: Flags | None) -> Ints:
    return (scores if allowed is None else np.where(allowed, scores, -np.inf)).argmax(1)


def certain(actions: Ints, n_actions: int) -> Decision:
    return Decision((actions[:, None] == np.arange(n_actions)).astype(float), np.zeros(len(actions), bool))


def greedy(scores: Floats, allowed: Flags | None) -> Decision:
    return certain(best_allowed(scores, allowed), scores.shape[1])


def pessimism_penalty(logged: Floats, errors: Floats, allowed: Flags | None) -> Floats:
    """(k, n_actions) to take off Q: the noise in each action's gain over the log's usual one, or all if it is rare."""
    usual = np.arange(len(logged)), best_allowed(logged, allowed)
    gaps = errors - errors[usual][:, None]
    penalty = np.where(is_rare(logged), np.inf, CAUTION * np.sqrt(np.einsum("kac,kac->ka", gaps, gaps)))
    penalty[usual] = 0
    return penalty
