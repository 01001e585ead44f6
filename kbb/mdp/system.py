"""The paper's three continuous families, which are one system:

    z' = loop z + sqrt(floor + z' growth z) w,    w ~ N(0, noise),    reward = z' cost z.

A regulator has no `growth`. The nonlinear family shows `bend(z)` in place of z. The Bellman operator keeps a
quadratic function quadratic, so the values have a closed form (Xia and Wainwright 2023, appendix A).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from kbb.arrays import Floats
from kbb.functions.specs import QuadraticValue, bend, quadratic
from kbb.mdp.base import Mdp

FORGOTTEN = 1e-2  # burn-in lasts until this share of the first state's shape is left
LONGEST_BURN_IN = 200


def spectral_radius(matrix: Floats) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())


@dataclass(frozen=True, eq=False, repr=False)
class QuadraticSystem(Mdp):
    loop: Floats  # (d, d), as are the other matrices
    cost: Floats
    noise: Floats
    growth: Floats
    floor: float
    bent: bool

    @cached_property
    def feedback(self) -> float:
        """How much variance each unit of the noise's variance goes on to cause. A stable system has less than 1."""
        return float(np.sum(self.growth * self._spread))

    @cached_property
    def covariance(self) -> Floats:
        """(d, d) of z under the stationary distribution."""
        return self._spread * self.floor / (1 - self.feedback)

    @cached_property
    def _spread(self) -> Floats:
        return solve_discrete_lyapunov(self.loop, self.noise)

    def backup(self, value: QuadraticValue, gamma: float) -> QuadraticValue:
        """One step of value iteration."""
        shock = float(np.sum(value.form * self.noise))
        form = self.cost + gamma * (self.loop.T @ value.form @ self.loop + shock * self.growth)
        return QuadraticValue(form, gamma * (value.offset + self.floor * shock), self.bent)

    def solution(self, gamma: float) -> QuadraticValue:
        """The fixed point of `backup`, whose form is linear in its own `shock`."""
        own, fed = (solve_discrete_lyapunov(np.sqrt(gamma) * self.loop.T, term) for term in (self.cost, self.growth))
        shock = float(np.sum(own * self.noise) / (1 - gamma * np.sum(fed * self.noise)))
        return QuadraticValue(own + gamma * shock * fed, gamma * self.floor * shock / (1 - gamma), self.bent)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Independent stationary transitions: states, (count, d), rewards and next states.

        A normal with the right covariance is exact for a regulator. With `growth`, a burn-in gives it its tails.
        """
        z = self._normal(self.covariance, count, rng)
        if self.growth.any():
            memory = max(spectral_radius(self.loop) ** 2, self.feedback, FORGOTTEN)
            for _ in range(min(LONGEST_BURN_IN, int(np.ceil(np.log(FORGOTTEN) / np.log(memory))))):
                z = self._step(z, rng)
        reward, after = quadratic(z, self.cost), self._step(z, rng)
        return (bend(z), reward, bend(after)) if self.bent else (z, reward, after)

    def _step(self, z: Floats, rng: np.random.Generator) -> Floats:
        scale = np.sqrt(self.floor + quadratic(z, self.growth).clip(min=0))
        return z @ self.loop.T + scale[:, None] * self._normal(self.noise, len(z), rng)

    @staticmethod
    def _normal(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
        return rng.multivariate_normal(
            np.zeros(len(covariance)), covariance, count, check_valid="ignore", method="eigh"
        )
