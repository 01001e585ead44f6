"""Regularised LSTD(lambda): theta solves (A + diag(ridge)) theta = b, with one ridge for each block of features.

The data choose the ridges by MacKay's fixed point, ridge = noise * freedom / |theta|^2. In a regression the noise
would be the residual variance. Here the Bellman equation amplifies it, and rows of an episode share it, so each
block's noise is measured from how its coefficients move with the held-out residuals of independent bins of episodes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, lu_factor, lu_solve

from kbb.arrays import Floats, Ints
from kbb.estimators.design import Design
from kbb.estimators.sample import BINS, FOLDS, Sample
from kbb.estimators.system import System
from kbb.functions.smooth import KERNEL
from kbb.threads import in_parallel

COLD, WARM = (2, 4), (3,)  # updates of the ridges between measurements of the noise
FIRST_RIDGE = 10.0  # times a block's mean square: as if so many rows had said that it is 0
LARGEST_STEP = 30.0
BOLDNESS = 10.0  # by which a bolder fit divides the ridges
BOLD_RIDGE = 5e-4  # its largest, as a share of a block's sum of squares
JITTER = 1e-7  # of a feature's sum of squares, which is what float32 leaves uncertain


@dataclass(frozen=True)
class Fit:
    """A solution of the equations, and what it takes to judge it."""

    sample: Sample
    design: Design
    system: System
    ridges: Floats  # by block

    @cached_property
    def ridge(self) -> Floats:
        """(size,) none on the constant or on learned functions, but for the jitter."""
        basis = self.design.basis
        ridge = np.pad(self.ridges[basis.blocks], (0, len(basis.learned)))
        ridge += JITTER * len(self.sample.data) * self.design.squares
        ridge[0] = 1e-9
        return ridge

    def solver(self, a: Floats) -> Solver:
        return Solver.of(a + np.diag(self.ridge))

    @cached_property
    def whole(self) -> Solver:
        return self.solver(self.system.whole[0])

    @cached_property
    def theta(self) -> Floats:
        return self.whole(self.system.whole[1])

    @cached_property
    def fold_thetas(self) -> Floats:
        """(size, FOLDS) the solutions without each fold."""
        a, b = self.system.whole

        def without(fold: int) -> Floats:
            return self.solver(a - self.system.a[fold])(b - self.system.b[fold])

        return np.column_stack(in_parallel(without, range(FOLDS)))

    @cached_property
    def q(self) -> Floats:
        """(m, n_actions)."""
        return self.design.q(self.theta[:, None])[:, :, 0]

    @cached_property
    def td_errors(self) -> Floats:
        return self.sample.data.td_errors(self.q) - self.sample.luck

    @cached_property
    def fold_q(self) -> Floats:
        """(m, n_actions, FOLDS)."""
        return self.design.q(self.fold_thetas)

    @cached_property
    def held_out_errors(self) -> Floats:
        """(n,) each row's TD error under the fit that did not see it."""
        data, fold = self.sample.data, self.sample.fold
        following = np.einsum("na,na->n", self.fold_q[data.after, :, fold], self.sample.policy(data.after))
        return data.reward - self.sample.luck + data.discount * following - self.fold_q[data.here, data.taken, fold]

    @cached_property
    def noise(self) -> Floats:
        """(size, BINS) draws of the error in the equations, whose outer products add up to its covariance."""
        return self.noise_of(self.held_out_errors)

    def noise_of(self, td_errors: Floats) -> Floats:
        sample = self.sample
        amounts = sample.weight * sample.ahead(td_errors)
        sums = self.design.sums(sample.data.here, sample.data.taken, amounts, sample.bins, BINS)
        counted = self.design.basis.counted[:, np.arange(BINS) % FOLDS]
        rows = counted * np.bincount(sample.bins, minlength=BINS)
        return sums * counted - (sums * counted).sum(1, keepdims=True) * rows / rows.sum(1, keepdims=True).clip(1)

    @cached_property
    def gain(self) -> Floats:
        """(size, size) how the coefficients move with b."""
        return self.whole.matrix()

    @cached_property
    def freedom(self) -> Floats:
        """(size,) the share of each coefficient that the data decide, rather than the ridge."""
        return np.clip(np.einsum("ij,ji->i", self.gain, self.system.whole[0]), 0, 1)

    @cached_property
    def bolder(self) -> Fit:
        """With far smaller ridges: noisier, but with little of the bias that an interval must not ignore."""
        most = BOLD_RIDGE * len(self.sample.data) * self.by_block(self.design.squares)
        return replace(self, ridges=np.minimum(self.ridges / BOLDNESS, most))

    @property
    def saturation(self) -> float:
        """The share of the kernel's features that the data put to use. Near 1, more would help."""
        kernel = np.flatnonzero(self.design.basis.blocks == 2 * KERNEL)
        return float(self.freedom[kernel].sum() / max(len(kernel), 1))

    def by_block(self, values: Floats) -> Floats:
        blocks = self.design.basis.blocks
        return np.bincount(blocks, values[: len(blocks)], len(self.ridges)).astype(float)

    def mean_basis(self, states: Ints, weights: Floats) -> Floats:
        """(size,) its product with theta is the weighted sum of V at those states."""
        amounts = weights[:, None] * self.sample.policy(states)
        return self.design.mixed_sums(states, amounts, np.zeros(len(states), int), 1)[:, 0]

    def visits(self, mean_basis: Floats) -> Floats:
        """(n,) how the function `mean_basis @ theta` moves with each reward."""
        sample, basis = self.sample, self.design.basis
        dual = self.design.q(self.whole.transposed(mean_basis)[:, None] * (basis.counted if basis.learned else 1))
        return sample.behind(sample.weight * dual[sample.data.here, sample.data.taken, sample.fold % dual.shape[2]])


@dataclass(frozen=True)
class Solver:
    """The linear map from b to the coefficients: apply `first`, if there is one, then solve a factorised system."""

    factors: tuple[Floats, Ints]
    first: Floats | None

    @classmethod
    def of(cls, matrix: Floats, first: Floats | None = None) -> Solver:
        return cls(lu_factor(matrix, overwrite_a=True, check_finite=False), first)

    def __call__(self, b: Floats) -> Floats:
        return lu_solve(self.factors, b if self.first is None else self.first @ b, check_finite=False)

    def transposed(self, b: Floats) -> Floats:
        solved = lu_solve(self.factors, b, trans=1, check_finite=False)
        return solved if self.first is None else self.first.T @ solved

    def matrix(self) -> Floats:
        if self.first is not None:
            return lu_solve(self.factors, self.first, check_finite=False)
        return lapack.dgetri(*self.factors, lwork=64 * len(self.factors[0]))[0]


def tuned_fit(sample: Sample, design: Design, system: System, earlier: Floats | None = None) -> Fit:
    """The fit whose ridges the data choose, starting from those of an `earlier` basis."""
    fit = Fit(sample, design, system, np.zeros(design.basis.blocks.max() + 1))
    squares = fit.by_block(design.squares)
    ridges, most = FIRST_RIDGE * squares, 100 * len(sample.data) * squares
    if earlier is not None:
        shared = min(len(earlier), len(ridges))
        ridges[:shared] = np.where(
            earlier[:shared] > 0, np.minimum(earlier[:shared], most[:shared] / 100), ridges[:shared]
        )
    fit = Fit(sample, design, system, ridges)
    for updates in COLD if earlier is None else WARM:
        noise = fit.noise
        for _ in range(updates):
            fit = Fit(sample, design, system, np.minimum(fit.ridges * _mackay_step(fit, noise), most))
    return fit


def _mackay_step(fit: Fit, noise: Floats) -> Floats:
    """At the best ridge, noise makes up sum f (1 - f) / sum f of a block's |theta|^2, f being the freedoms."""
    shrinkage = fit.gain * fit.ridge
    contested = fit.by_block(np.diag(shrinkage) - np.einsum("ij,ji->i", shrinkage, shrinkage))
    wanted = np.maximum(contested, 1e-6) / np.maximum(fit.by_block(fit.freedom), 1e-6)
    found = fit.by_block(((fit.gain @ noise) ** 2).sum(1)) / (fit.by_block(fit.theta**2) + 1e-300)
    return np.clip(found / wanted, 1 / LARGEST_STEP, LARGEST_STEP)
