"""Regularised LSTD(λ): θ solves (A + diag(ridge)) θ = b, with one ridge for each block of features."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack, lu_factor, lu_solve, solve_triangular

from kbb.arrays import Floats, Ints
from kbb.estimators.design import Design
from kbb.estimators.moments import Moments, moments_of
from kbb.estimators.sample import CLUSTERS, FOLDS, Sample
from kbb.functions.smooth import KERNEL

UNDERSMOOTHING = 10.0  # by which an undersmoothed fit divides the ridges
MOST_UNDERSMOOTHED = 5e-4  # its largest ridge, as a share of a block's sum of squares
MOST_VARIATION = 4.0  # of an occupancy: the sum of its sizes over its sum
PINNING = 1e12  # a ridge, for each row, that leaves the data no say
FOLD_STEPS = 5  # towards the solution without a fold
JITTER = 1e-7  # of a feature's sum of squares, which is what float32 leaves uncertain


@dataclass(frozen=True)
class Fit:
    """A solution of the equations, and what it takes to judge it."""

    sample: Sample
    design: Design
    moments: Moments
    ridges: Floats  # by block
    tunable: bool = field(default=True, kw_only=True)  # false where the user gave the ridge
    pinned: Mapping[int, float] = field(default_factory=dict, kw_only=True)  # coefficients that were set another way

    @cached_property
    def ridge(self) -> Floats:
        """(size,) none on the constant or on learned functions, but for the jitter."""
        basis = self.design.basis
        ridge = np.pad(self.ridges[basis.blocks], (0, len(basis.learned)))
        ridge += JITTER * len(self.sample.data) * self.design.squares
        ridge[0], ridge[list(self.pinned)] = 1e-9, PINNING * len(self.sample.data)
        return ridge

    @cached_property
    def pull(self) -> Floats:
        """(size,) to add to b, so that the ridge draws a pinned coefficient to its value and not to 0."""
        pull = np.zeros(len(self.ridge))
        pull[list(self.pinned)] = list(self.pinned.values())
        return pull * self.ridge

    def on(self, sample: Sample, design: Design) -> Self:
        """The same basis and ridges, solved on other rows."""
        return replace(self, sample=sample, design=design, moments=moments_of(sample, design))

    def stretched(self, sample: Sample, design: Design, q: Floats) -> Self:
        """As `on`, but only the residuals are summed over those rows. `q` is this fit's, at their states."""
        data = sample.data
        amounts = sample.weight * sample.lambda_returns(data.td_errors(q) - sample.control_variate)
        residuals = design.sums(data.state_index, data.taken, amounts, sample.fold, FOLDS).T
        moments = self.moments.stretched(sample.weight.sum() / self.sample.weight.sum(), residuals, self.theta)
        return replace(self, sample=sample, design=design, moments=moments)

    def following(self, target: Floats) -> Self:
        """The same basis and ridges, solved for the policy with probabilities `target`, (m, n_actions)."""
        sample = self.sample.following(target)
        return replace(self, sample=sample, moments=moments_of(sample, self.design), pinned={})

    @property
    def myopic_moments(self) -> Moments:
        """With no future, A is the Gram matrix."""
        return moments_of(self.sample.myopic(), self.design)

    def solver(self, a: Floats) -> Factorisation:
        ridged = np.array(a, order="F")  # as LAPACK holds it, which saves another copy
        ridged[np.diag_indices(len(a))] += self.ridge
        return Factorisation.of(ridged)

    @cached_property
    def whole(self) -> Factorisation:
        return self.solver(self.moments.whole[0])

    @cached_property
    def theta(self) -> Floats:
        return self.whole(self.moments.whole[1] + self.pull)

    @cached_property
    def fold_thetas(self) -> Floats:
        """(size, FOLDS) the solutions without each fold, by fixed-point steps that reuse the whole's factors.

        A step leaves of the error the fold's share of the evidence, which is typically a quarter.
        """
        moments, thetas = self.moments, np.tile(self.theta[:, None], FOLDS)
        others = (moments.whole[1] + self.pull - moments.b).T
        for _ in range(FOLD_STEPS):
            thetas = self.whole(others + (moments.a @ thetas.T[:, :, None])[:, :, 0].T)
        return thetas

    @cached_property
    def q(self) -> Floats:
        """(m, n_actions)."""
        return self.design.q(self.theta[:, None])[:, :, 0]

    @cached_property
    def td_errors(self) -> Floats:
        return self.sample.data.td_errors(self.q) - self.sample.control_variate

    @cached_property
    def fold_q(self) -> Floats:
        """(m, n_actions, FOLDS)."""
        return self.design.q(self.fold_thetas)

    @cached_property
    def held_out_q(self) -> Floats:
        """(m, n_actions) by the fit that did not see each state."""
        return self.fold_q[np.arange(len(self.fold_q)), :, self.sample.state_fold]

    @cached_property
    def held_out_errors(self) -> Floats:
        """(n,) each row's TD error under the fit that did not see it."""
        data, fold = self.sample.data, self.sample.fold
        following = np.einsum("na,na->n", self.fold_q[data.next_index, :, fold], self.sample.policy(data.next_index))
        return (
            data.reward
            - self.sample.control_variate
            + data.discount * following
            - self.fold_q[data.state_index, data.taken, fold]
        )

    @cached_property
    def noise(self) -> Floats:
        """(size, CLUSTERS) draws of the error in the equations, whose outer products add up to its covariance."""
        return self.noise_of(self.held_out_errors)

    def noise_of(self, td_errors: Floats) -> Floats:
        sample = self.sample
        amounts = sample.weight * sample.data.narrowing * sample.lambda_returns(td_errors)
        sums = self.design.sums(sample.data.state_index, sample.data.taken, amounts, sample.clusters, CLUSTERS)
        return sums - sums.sum(1, keepdims=True) * np.bincount(sample.clusters, minlength=CLUSTERS) / len(amounts)

    @cached_property
    def _probed(self) -> tuple[Floats, Floats]:
        """D times the probes, and F / D times them. F = (A + ridge)^-1 A takes the true coefficients to the fitted.

        D is the ridge's square root. It changes no trace, and keeps the entries of D F / D small in any unit.
        """
        probes, scale = self.design.basis.probes, np.sqrt(self.ridge)
        return probes.scaled(scale).toarray(), self.whole(self.moments.whole[0] @ probes.scaled(1 / scale))

    @cached_property
    def degrees_of_freedom(self) -> Floats:
        """By block, Σf: the number of coefficients that the data decide, rather than the ridge."""
        traces = self.design.basis.probes.traces(*self._probed, len(self.ridges))
        return np.clip(traces, 0, self.by_block(np.ones(len(self.ridge))))

    @property
    def undecided(self) -> Floats:
        """By block, Σf(1 - f), which is large where the data and the ridge have an equal say."""
        left, right = self._probed
        shrunk = self.ridge[:, None] * self.whole.transposed(left)  # 1 - F is (A + ridge)^-1 ridge
        return self.design.basis.probes.traces(shrunk, right, len(self.ridges))

    @cached_property
    def undersmoothed(self) -> Fit:
        """With far smaller ridges: noisier, but with little of the bias that an interval must not ignore.

        Off-policy, such equations can be close to singular. That shows in an occupancy that is largely negative.
        """
        data, smaller = self.sample.data, self.ridges / UNDERSMOOTHING
        most = MOST_UNDERSMOOTHED * len(data) * self.by_block(self.design.squares)
        for ridges in (np.minimum(smaller, most), smaller):
            fit = replace(self, ridges=ridges)
            occupancy = (
                np.ones(1) if data.target is None else fit.occupancy(self.mean_basis(data.start, data.start_weight))
            )
            if np.abs(occupancy).sum() < MOST_VARIATION * occupancy.sum():
                return fit
        return self

    @property
    def saturation(self) -> float:
        """The share of the kernel's features that the data put to use. Near 1, more would help."""
        count = np.count_nonzero(self.design.basis.blocks == 2 * KERNEL)
        return float(self.degrees_of_freedom[2 * KERNEL] / count) if count else 0.0

    def by_block(self, values: Floats) -> Floats:
        blocks = self.design.basis.blocks
        return np.bincount(blocks, values[: len(blocks)], len(self.ridges)).astype(float)

    def mean_basis(self, states: Ints, weights: Floats) -> Floats:
        """(size,) its product with theta is the weighted sum of V at those states."""
        amounts = weights[:, None] * self.sample.policy(states)
        return self.design.weighted_sums(states, amounts[:, None])[:, 0]

    def occupancy(self, mean_basis: Floats) -> Floats:
        """(n,) how the function `mean_basis @ theta` moves with each reward."""
        sample, dual = self.sample, self.design.q(self.whole.transposed(mean_basis)[:, None])
        return sample.eligibility_traces(sample.weight * dual[sample.data.state_index, sample.data.taken, 0])


@dataclass(frozen=True)
class Factorisation:
    """The linear map from b to the coefficients: apply `first`, if there is one, then solve a factorised moments."""

    factors: tuple[Floats, Ints]
    first: Floats | None

    @classmethod
    def of(cls, matrix: Floats, first: Floats | None = None) -> Factorisation:
        return cls(lu_factor(matrix, overwrite_a=True, check_finite=False), first)

    def __call__(self, b: Floats) -> Floats:
        return lu_solve(self.factors, b if self.first is None else self.first @ b, check_finite=False)

    def transposed(self, b: Floats) -> Floats:
        solved = lu_solve(self.factors, b, trans=1, check_finite=False)
        return solved if self.first is None else self.first.T @ solved

    def bordered(self, column: Floats, row: Floats, corner: float) -> Factorisation:
        """Of the matrix with one more column and row, at the cost of a solve."""
        (lu, pivots), size = self.factors, len(row)
        larger, swapped = np.empty((size + 1, size + 1), order="F"), lapack.dlaswp(column[:, None], pivots)[:, 0]
        larger[:size, :size] = lu
        larger[:size, size] = solve_triangular(lu, swapped, lower=True, unit_diagonal=True, check_finite=False)
        larger[size, :size] = solve_triangular(lu, row, trans=1, check_finite=False)
        larger[size, size] = corner - larger[size, :size] @ larger[:size, size]
        return Factorisation((larger, np.append(pivots, np.int32(size))), None)
