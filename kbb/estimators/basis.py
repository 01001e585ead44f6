"""A basis for Q.

A smooth feature appears once for all actions together and, unless it is `shared`, once more for each contrast between
actions, so that the data decide how much the actions have in common. Learned functions take the action as an input.
The coefficients are in that order: the copies of the features that vary by action, the shared ones, the learned ones.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from kbb.arrays import Flags, Floats, Ints
from kbb.estimators.probes import Probes
from kbb.functions.smooth import Smooth
from kbb.functions.trees import Trees
from kbb.functions.values import Expansion, LearnedFunction

Versions = list[LearnedFunction]  # of one function, each fitted without one fold. The function is their mean.


@dataclass(frozen=True)
class Basis:
    smooth: Smooth
    mix: Floats  # (features, p) see `conditioner`
    smooth_blocks: Ints  # (p,)
    shared: Flags  # (p,)
    n_actions: int
    learned: list[Versions] = field(default_factory=list)

    @cached_property
    def order(self) -> Ints:
        """(p,) the smooth features as a design holds them, with the shared ones last."""
        return np.argsort(self.shared, kind="stable")

    @cached_property
    def varying(self) -> int:
        return int(np.count_nonzero(~self.shared))

    @property
    def smooth_size(self) -> int:
        return len(self.order) + (self.n_actions - 1) * self.varying

    @property
    def size(self) -> int:
        return self.smooth_size + len(self.learned)

    @cached_property
    def contrasts(self) -> Floats:
        """(n_actions, n_actions) each action's use of the common copy of a feature, and of the others."""
        return np.column_stack([np.ones(self.n_actions), helmert(self.n_actions).T])

    @cached_property
    def blocks(self) -> Ints:
        """(smooth_size,) even for what the actions have in common, and odd for the contrasts."""
        blocks = self.by_coefficient(2 * self.smooth_blocks[self.order])
        blocks[self.varying : self.n_actions * self.varying] += 1
        return blocks

    @cached_property
    def probes(self) -> Probes:
        return Probes(self.blocks, self.size)

    def by_coefficient(self, by_feature: Floats | Ints) -> np.ndarray:
        """(smooth_size,) from a number for each of a design's smooth features, (p,)."""
        return np.append(np.tile(by_feature[: self.varying], self.n_actions), by_feature[self.varying :])

    def smooth_at(self, states: Floats) -> Floats:
        """(k, p) float32: the features times `mix`, without the work on its zeros."""
        features = self.smooth(states, np.float32)
        plain, linear = len(self.mix) - len(self.smooth.centres), 1 + len(self.smooth.metric)
        out = np.empty((len(states), len(self.order)), np.float32)
        np.multiply(features[:, :plain], self.mix.diagonal()[:plain], out=out[:, :plain])
        out[:, 1:plain] += self.mix[0, 1:plain]
        np.matmul(features[:, plain:], self.mix[plain:, plain:], out=out[:, plain:])
        out[:, plain:] += features[:, :linear] @ self.mix[:linear, plain:]
        return out.take(self.order, axis=1) if self.shared.any() else out

    def learned_at(self, states: Floats) -> Floats:
        """(k, n_actions, t) float32."""
        values = np.zeros((len(states), self.n_actions, len(self.learned)), np.float32)
        for at, versions in enumerate(self.learned):
            values[:, :, at] = sum(each.q(states, self.n_actions)[:, :, 0] for each in versions) / len(versions)
        return values

    def by_action(self, theta: Floats) -> Floats:
        """(p, n_actions, c) each action's coefficients of a design's smooth features, from (size, c)."""
        copied = self.n_actions * self.varying
        varying = np.tensordot(self.contrasts, theta[:copied].reshape(self.n_actions, self.varying, -1), 1)
        return np.vstack([varying.transpose(1, 0, 2), theta[copied : self.smooth_size, None].repeat(self.n_actions, 1)])

    def to_contrasts(self, sums: Floats) -> Floats:
        """Sums in the order of the coefficients, (size, c), from those whose copies run action by action."""
        copied = self.n_actions * self.varying
        return np.vstack(
            [(self.contrasts.T @ sums[:copied].reshape(self.n_actions, -1)).reshape(copied, -1), sums[copied:]]
        )

    def expansion(self, theta: Floats, tilts: list[Floats] | None = None) -> Expansion:
        """The functions with coefficients (size, c), with all trees joined so that they predict in one pass.

        `tilts` has a (versions, c) for each learned function, which adds to the weights of its versions.
        """
        functions, weights = [], [np.zeros((0, theta.shape[1]))]
        for at in sorted(range(len(self.learned)), key=lambda at: isinstance(self.learned[at][0], Trees)):
            versions = self.learned[at]
            shares = np.tile(theta[self.smooth_size + at] / len(versions), (len(versions), 1))
            shares += 0 if tilts is None else tilts[at]
            if shares.any():
                functions += versions
                weights.append(shares)
        trees = [each for each in functions if isinstance(each, Trees)]
        learned = [*functions[: -len(trees)], Trees.join(trees)] if trees else functions
        smooth_weights = np.tensordot(self.mix[:, self.order].astype(float), self.by_action(theta), 1)
        return Expansion(self.smooth, learned, smooth_weights, np.vstack(weights))
