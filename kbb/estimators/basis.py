"""A basis for Q.

Every smooth feature appears once for all actions together, and once for each contrast between actions, so that the
data decide how much the actions share. Learned functions take the action as an input. Coefficients are in that order.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from kbb.arrays import Flags, Floats, Ints
from kbb.estimators.sample import FOLDS
from kbb.functions.smooth import Smooth
from kbb.functions.trees import Trees
from kbb.functions.values import Expansion, LearnedFunction


@dataclass(frozen=True)
class Basis:
    smooth: Smooth
    mix: Floats  # (features, p) see `conditioner`
    smooth_blocks: Ints  # (p,)
    n_actions: int
    learned: list[LearnedFunction] = field(default_factory=list)  # of one output each
    held: list[int] = field(default_factory=list)  # the fold that each learned function never saw

    @property
    def smooth_size(self) -> int:
        return self.n_actions * self.mix.shape[1]

    @property
    def size(self) -> int:
        return self.smooth_size + len(self.learned)

    @cached_property
    def contrasts(self) -> Floats:
        """(n_actions, n_actions) each action's use of the shared copy of a feature, and of the others."""
        return np.column_stack([np.ones(self.n_actions), helmert(self.n_actions).T])

    @cached_property
    def blocks(self) -> Ints:
        """(smooth_size,) even for the shared copies, and odd for the contrasts."""
        return (2 * self.smooth_blocks + (np.arange(self.n_actions) > 0)[:, None]).ravel()

    @cached_property
    def counted(self) -> Flags:
        """(size, FOLDS) the folds whose rows make up each function's equation.

        A learned function knows the noise of the rows that it was fitted to, so those would inflate its coefficient.
        """
        return np.vstack([np.ones((self.smooth_size, FOLDS), bool), np.eye(FOLDS, dtype=bool)[self.held]])

    def mixed(self, features: Floats, out: Floats) -> None:
        """features @ mix, without the work on its zeros."""
        plain, linear = len(self.mix) - len(self.smooth.centres), 1 + len(self.smooth.metric)
        np.multiply(features[:, :plain], self.mix.diagonal()[:plain], out=out[:, :plain])
        out[:, 1:plain] += self.mix[0, 1:plain]
        np.matmul(features[:, plain:], self.mix[plain:, plain:], out=out[:, plain:])
        out[:, plain:] += features[:, :linear] @ self.mix[:linear, plain:]

    def learned_at(self, states: Floats) -> Floats:
        """(k, n_actions, t) float32."""
        values = [each.q(states, self.n_actions) for each in self.learned]
        return np.concatenate([np.empty((len(states), self.n_actions, 0)), *values], axis=2, dtype=np.float32)

    def by_action(self, theta: Floats) -> Floats:
        """(p, n_actions, c) each action's coefficients of the smooth features, from (size, c)."""
        copies = theta[: self.smooth_size].reshape(self.n_actions, -1, theta.shape[1])
        return np.tensordot(self.contrasts, copies, 1).transpose(1, 0, 2)

    def from_actions(self, sums: Floats) -> Floats:
        """The transpose of `by_action`, along the first axis, where the smooth features run action by action."""
        smooth = self.contrasts.T @ sums[: self.smooth_size].reshape(self.n_actions, -1)
        return np.concatenate([smooth.reshape(self.smooth_size, -1), sums[self.smooth_size :]])

    def expansion(self, theta: Floats) -> Expansion:
        """The functions with coefficients (size, c), with all trees joined so that they predict in one pass."""
        trees = [each for each in self.learned if isinstance(each, Trees)]
        others: list[LearnedFunction] = [each for each in self.learned if not isinstance(each, Trees)]
        trees_last = np.argsort([isinstance(each, Trees) for each in self.learned], kind="stable")
        weights = np.tensordot(self.mix.astype(float), self.by_action(theta), 1)
        learned = [*others, Trees.join(trees)] if trees else others
        return Expansion(self.smooth, learned, weights, theta[self.smooth_size :][trees_last])
