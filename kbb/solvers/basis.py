"""A basis for Q.

Every smooth feature appears once for all actions together, and once for each contrast between actions, so that the
data decide how much the actions share. Learned functions take the action as an input. Coefficients are in that order.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from kbb.arrays import Floats, Ints
from kbb.learners.smooth import Smooth
from kbb.learners.trees import Trees
from kbb.solvers.values import Expansion, Learned


@dataclass(frozen=True)
class Basis:
    smooth: Smooth
    mix: Floats  # (features, p) see `conditioner`
    smooth_blocks: Ints  # (p,)
    n_actions: int
    learned: list[Learned] = field(default_factory=list)  # of one output each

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
        others: list[Learned] = [each for each in self.learned if not isinstance(each, Trees)]
        trees_last = np.argsort([isinstance(each, Trees) for each in self.learned], kind="stable")
        weights = np.tensordot(self.mix.astype(float), self.by_action(theta), 1)
        learned = [*others, Trees.join(trees)] if trees else others
        return Expansion(self.smooth, learned, weights, theta[self.smooth_size :][trees_last])
