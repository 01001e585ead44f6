"""Solve v = r + P v for a large sparse P >= 0 with spectral radius below 1.

No one method suits every chain, so each is tried for as long as it makes good progress, cheapest first:

| Method | Suits |
| --- | --- |
| Sweeps v <- r + P v, with the constant part of the error extrapolated | chains that mix quickly |
| BiCGSTAB | chains that diffuse |
| Sparse LU | slow chains with narrow cuts, such as paths and grids; on a random graph it would fill in |
| LGMRES with Gauss-Seidel as its preconditioner | the rest |
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array, tril
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, bicgstab, lgmres, splu

from kbb.arrays import Floats
from kbb.core.graph import LEAK, entry_rows, row_sums

EPSILON = float(np.finfo(float).eps)
SMALL = 400  # states up to which factorising beats iterating, however dense the chain
SLOW = 0.999  # from this discount on, a chain with the cuts of a grid is factorised without trying BiCGSTAB
LARGE = 300_000  # states from which factors are kept in float32 to save memory; repeated corrections restore the rest
WELL_CONDITIONED = 0.99999  # the largest discount at which those corrections converge quickly
WIDEST_CUT = 3000  # states in a cut, which the factors hold as a dense block

# From a residual and the size to bring it to, a correction to the values.
Corrector = Callable[[Floats, float], Floats]


def largest(vector: Floats) -> float:
    """The maximum norm."""
    return float(max(vector.max(initial=0), -vector.min(initial=0)))


def rounding_floor(reward: Floats, values: Floats) -> float:
    """The residual below which float64 can make no further progress."""
    return 4 * EPSILON * (largest(reward) + largest(values))


class System:
    """I - P, with whatever factors its solves have needed so far."""

    def __init__(self, chain: csr_array) -> None:
        self.chain = chain
        self.size = chain.shape[0]
        sums = row_sums(chain)
        self.contraction = float(sums.max(initial=0))
        # Where every row has the same sum, the constant vector is the slowest mode, and can be solved for at once.
        self.uniform = self.contraction < 1 - LEAK and self.contraction - sums.min(initial=1) < LEAK

    def residual(self, reward: Floats, values: Floats) -> Floats:
        residual = self.chain @ values
        residual += reward
        residual -= values
        return residual

    def solve(self, reward: Floats, target: float, guess: Floats | None = None) -> tuple[Floats, float]:
        """Values and their largest residual, which is at most `target` unless no method can bring it there."""
        values = np.zeros(self.size) if guess is None else guess
        residual = reward if guess is None else self.residual(reward, values)
        size = largest(residual)
        for correct, worthwhile in self._correctors():
            while size > (goal := max(target, rounding_floor(reward, values))):
                with np.errstate(all="ignore"):  # a Krylov method that breaks down is judged by its residual
                    trial = values + correct(residual, goal)
                    trial_residual = self.residual(reward, trial)
                before, after = size, largest(trial_residual)
                if after < before:
                    values, residual, size = trial, trial_residual, after
                if not after < worthwhile * before:
                    break
            if size <= max(target, 8 * rounding_floor(reward, values)):
                break
        return values, size

    def _correctors(self) -> Iterator[tuple[Corrector, float]]:
        """Each method in turn, with the factor by which one call must shrink the residual to earn another."""
        if self.size > SMALL and "_factors" not in vars(self):
            yield self._sweeps, 1e-3
            if self.contraction < SLOW or self._widest_cut > 2 * np.sqrt(self.size):
                yield self._bicgstab, 0.02
        if self._factors:
            yield self._factors, 0.5
        else:
            yield self._lgmres, 0.99

    def _sweeps(self, residual: Floats, goal: float) -> Floats:
        """The series of P^k residual, for as long as its terms shrink quickly."""
        total, term, sizes = np.zeros(self.size), residual, [np.inf] * 3
        while True:
            low, high = term.min(), term.max()
            middle = (low + high) / 2 if self.uniform else 0.0
            size = max(high - middle, middle - low)
            if size <= 0.9 * goal or not size < 0.6 * sizes[-3]:
                return total + middle / (1 - self.contraction) if self.uniform else total
            sizes.append(size)
            total += term
            term = self.chain @ term

    def _bicgstab(self, residual: Floats, goal: float) -> Floats:
        scale = largest(residual)
        return scale * bicgstab(self._matrix, residual / scale, rtol=max(goal / scale / 2, 1e-13), maxiter=40)[0]

    def _lgmres(self, residual: Floats, goal: float) -> Floats:
        share = max(goal / largest(residual) / 2, 1e-13)
        return lgmres(self._matrix, residual, rtol=share, M=self._gauss_seidel, maxiter=20, inner_m=20)[0]

    @cached_property
    def _matrix(self) -> csr_array:
        return eye_array(self.size, format="csr") - self.chain

    @cached_property
    def _factors(self) -> Corrector | None:
        """A solve by sparse LU, or None where the factors would fill in."""
        if self.size > WIDEST_CUT and self._widest_cut > WIDEST_CUT:
            return None
        single = self.size > LARGE and self.contraction <= WELL_CONDITIONED
        precision = np.float32 if single else np.float64
        solve = _factorise(self._matrix.astype(precision, copy=False), "MMD_AT_PLUS_A")

        def correct(residual: Floats, _goal: float) -> Floats:
            scale = largest(residual)
            return scale * solve((residual / scale).astype(precision)).astype(float)

        return correct

    @cached_property
    def _widest_cut(self) -> int:
        """The most states that an elimination in breadth-first order holds at once."""
        position = np.argsort(reverse_cuthill_mckee(self.chain))
        ends = position[entry_rows(self.chain)], position[self.chain.indices]
        first_use = np.arange(self.size)
        np.minimum.at(first_use, np.maximum(*ends), np.minimum(*ends))
        return int(np.cumsum(np.bincount(first_use, minlength=self.size) - 1).max())

    @cached_property
    def _gauss_seidel(self) -> LinearOperator:
        """One sweep that visits each class of states after those that it leads to: exact where there are no cycles."""
        order = np.argsort(connected_components(self.chain, connection="strong")[1], kind="stable")
        back = np.argsort(order)
        solve = _factorise(tril(self._matrix[order][:, order], format="csr"), "NATURAL")
        return LinearOperator(self._matrix.shape, lambda vector: solve(vector[order])[back], dtype=float)


def _factorise(matrix: csr_array, ordering: str) -> Callable[[Floats], Floats]:
    """I - P is an M-matrix, so it needs no pivoting, which would only spoil the ordering."""
    factors = splu(matrix.T, ordering, diag_pivot_thresh=0, relax=1, panel_size=1, options={"SymmetricMode": True})
    return lambda vector: factors.solve(vector, "T")
