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
LEAST = 1e-4  # probability that an estimate gives any action
CAUTION = 0.5  # standard errors by which an action must beat the logged choice


@part("behaviour")
@dataclass(frozen=True)
class Behaviour:
    """An estimate of the logging policy."""

    trees: Trees  # one output for each action
    core: Floats  # (2, d) from these values of a column on, the log has only a handful of rows

    def __call__(self, states: Floats) -> Floats:
        """(k, n_actions) positive probabilities."""
        shares = np.maximum(self.trees(states), LEAST)
        return shares / shares.sum(1, keepdims=True)

    def support(self, states: Floats) -> Floats:
        """(k, n_actions) the probabilities, but so low outside the core that every action there counts as rare."""
        outside = ((states <= self.core[0]) | (states >= self.core[1])).any(1, keepdims=True)
        return self(states) * np.where(outside, 1e-9, 1)


@part("greedy")
@dataclass(frozen=True)
class Greedy:
    """The action with the best score; with a `behaviour`, less a penalty for leaving the log's usual action.

    The first function in `scores` is Q, unless `trees` gives that. The squares of the rest add up to its variance.
    """

    scores: Expansion
    behaviour: Behaviour | None
    trees: Trees | None = None

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        def some(rows: slice) -> Floats:
            scores, mask = self.scores(states[rows]), None if allowed is None else allowed[rows]
            q = (self.trees.q(states[rows], scores.shape[1]) if self.trees else scores)[:, :, 0]
            support = self.behaviour.support(states[rows]) if self.behaviour else None
            return q if support is None else q - pessimism_penalty(support, scores[:, :, 1:], mask)

        return greedy(np.concatenate(in_parallel(some, chunks(max(len(states), 1)))), allowed)


@part("cautious")
@dataclass(frozen=True)
class Cautious:
    """The action that gains most over the logged policy, or that policy itself where none is shown to gain.

    `scores` and `trees` are as in `Greedy`. Without them no action is ever shown to gain.
    """

    behaviour: Behaviour
    scores: Expansion | None = None
    trees: Trees | None = None
    usual: bool = False  # the logged policy takes only its commonest action

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        def some(rows: slice) -> Decision:
            support = self.behaviour.support(states[rows])
            scores = self.scores(states[rows]) if self.scores else np.zeros((*support.shape, 1))
            q = (self.trees.q(states[rows], scores.shape[1]) if self.trees else scores)[:, :, 0]
            mask = None if allowed is None else allowed[rows]
            if self.usual:
                return greedy(support, mask)._replace(keeps_to_log=np.ones(len(q), bool))
            return cautious(q, scores[:, :, 1:], support, mask)

        return Decision(*map(np.concatenate, zip(*in_parallel(some, chunks(max(len(states), 1))), strict=True)))


def cautious(q: Floats, errors: Floats, support: Floats, allowed: Flags | None) -> Decision:
    """From Q, draws of its error, (k, n_actions, c), and `Behaviour.support`."""
    logged = support if allowed is None else support * allowed
    logged = logged / logged.sum(1, keepdims=True)
    gaps = errors - np.einsum("ka,kac->kc", logged, errors)[:, None]
    gain = q - (logged * q).sum(1, keepdims=True) - CAUTION * np.sqrt(np.einsum("kac,kac->ka", gaps, gaps))
    return wary(np.where(is_rare(support), np.finfo(float).min, gain), np.where(logged > 2 * LEAST, logged, 0), allowed)


def wary(gain: Floats, fallback: Floats, allowed: Flags | None) -> Decision:
    """The allowed action with the largest gain, or where that is not above 0, the `fallback` probabilities."""
    best = greedy(gain, allowed).probabilities
    fallback = fallback if allowed is None else fallback * allowed
    total = fallback.sum(axis=1, keepdims=True)
    keeps = ((best * gain).sum(axis=1, keepdims=True) <= 0) & (total > 0)
    return Decision(np.where(keeps, fallback / np.where(keeps, total, 1), best), keeps[:, 0])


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
