"""Fitted value functions, as they are saved and served."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats
from kbb.functions.levels import LevelMeans, Repeats
from kbb.functions.parts import part
from kbb.functions.smooth import Smooth
from kbb.functions.trees import Trees, UnderAction
from kbb.threads import chunks

LearnedFunction = Trees | UnderAction | LevelMeans | Repeats
ROWS = 256  # at a time, so that float64 features stay in the processor's cache


@part("expansion")
@dataclass(frozen=True)
class Expansion:
    """c functions of state and action in one basis."""

    smooth: Smooth
    learned: list[LearnedFunction]
    smooth_weights: Floats  # (features, n_actions, c)
    learned_weights: Floats  # (outputs of `learned`, c)

    def __call__(self, states: Floats) -> Floats:
        """(k, n_actions, c)."""
        features, n_actions, count = self.smooth_weights.shape
        weights = self.smooth_weights.reshape(features, -1)
        out = np.empty((len(states), n_actions * count))
        for rows in chunks(len(states), ROWS):
            np.matmul(self.smooth(states[rows]), weights, out=out[rows])
        values = out.reshape(len(states), n_actions, count)
        if self.learned:
            values += np.concatenate([each.q(states, n_actions) for each in self.learned], 2) @ self.learned_weights
        return values


@part("linear_value")
@dataclass(frozen=True)
class LinearValue:
    """Q, kept within what the rewards allow. The squares of the functions in `errors` add up to its variance."""

    mean: Expansion
    errors: Expansion
    bounds: Floats  # (2,)

    def q(self, states: Floats) -> Floats:
        return np.minimum(np.maximum(self.mean(states)[:, :, 0], self.bounds[0]), self.bounds[1])

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        """The weights in `probabilities` may be any, such as the difference of two policies."""
        out = np.empty(len(states))
        for rows in chunks(len(states)):
            out[rows] = np.linalg.norm(np.einsum("ka,kac->kc", probabilities[rows], self.errors(states[rows])), axis=1)
        return out


@part("tree_value")
@dataclass(frozen=True)
class TreeValue:
    """Q as trees. Its errors are those of a `companion` fit, and its distance from that."""

    trees: Trees
    companion: LinearValue
    n_actions: int

    def q(self, states: Floats) -> Floats:
        return self.trees.q(states, self.n_actions)[:, :, 0].clip(*self.companion.bounds)

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        gap = np.einsum("ka,ka->k", probabilities, self.q(states) - self.companion.q(states))
        return np.hypot(self.companion.std_errors(states, probabilities), gap)
