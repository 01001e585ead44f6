"""A basis at the data's states: stored, or for data too large for that, evaluated a chunk at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Floats, Ints
from kbb.estimators.basis import Basis, Versions
from kbb.threads import CHUNK, chunks, in_parallel

SMALL_CHUNK, LARGE_CHUNK = CHUNK // 8, 8 * CHUNK  # rows whose features stay in a core's cache, and a thread's share


@dataclass(frozen=True)
class Design(ABC):
    basis: Basis

    @abstractmethod
    def q(self, theta: Floats) -> Floats:
        """(m, n_actions, c) from coefficients (size, c)."""

    @abstractmethod
    def sums(self, states: Ints, actions: Ints, amounts: Floats, bins: Ints, n_bins: int) -> Floats:
        """(size, n_bins) the sums of `amounts` times the basis at those states and actions, by bin."""

    @abstractmethod
    def covering(self, *states: Ints) -> tuple[Stored, list[Ints]]:
        """A stored design that holds those states, and their places in it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of states."""

    def _laid_out(self, smooth: Floats, learned: Floats) -> Floats:
        """In the order of the coefficients, from sums by bin and action, (n_bins * n_actions, p), and (n_bins, t)."""
        smooth, varying = smooth.reshape(len(learned), self.basis.n_actions, -1), self.basis.varying
        parts = [smooth[:, :, :varying].reshape(len(learned), -1), smooth[:, :, varying:].sum(1), learned]
        return self.basis.to_contrasts(np.hstack(parts, dtype=float).T)

    def mixed_sums(self, states: Ints, amounts: Floats, bins: Ints, n_bins: int) -> Floats:
        """As `sums`, with an amount for every action, (len(states), n_actions)."""
        rows, actions = np.nonzero(amounts)
        return self.sums(states[rows], actions, amounts[rows, actions], bins[rows], n_bins)

    def weighted_sums(self, states: Ints, amounts: Floats) -> Floats:
        """(size, c) as `mixed_sums` in one bin, for c sets of amounts, (len(states), c, n_actions)."""
        bins = np.zeros(len(states), int)
        return np.hstack([self.mixed_sums(states, each, bins, 1) for each in amounts.swapaxes(0, 1)])

    @cached_property
    def squares(self) -> Floats:
        """(size,) about each feature's mean square."""
        stored, (some,) = self.covering(np.arange(0, self.size, max(1, self.size // 2000)))
        smooth = np.mean(stored.smooth[some] ** 2, axis=0, dtype=float)
        learned = np.mean(stored.learned[some] ** 2, axis=(0, 1), dtype=float)
        return np.append(self.basis.by_coefficient(smooth), learned) + 1e-12


@dataclass(frozen=True)
class Stored(Design):
    smooth: Floats  # (m, p) float32
    learned: Floats  # (m, n_actions, t) float32

    @property
    def size(self) -> int:
        return len(self.smooth)

    def q(self, theta: Floats) -> Floats:
        weights = self.basis.by_action(theta).astype(np.float32).reshape(self.smooth.shape[1], -1)
        parts = in_parallel(lambda rows: self.smooth[rows] @ weights, chunks(self.size, LARGE_CHUNK))
        values = np.concatenate(parts, dtype=float).reshape(self.size, self.basis.n_actions, -1)
        if self.basis.learned:
            values += np.tensordot(self.learned, theta[self.basis.smooth_size :].astype(np.float32), 1)
        return values

    def sums(self, states: Ints, actions: Ints, amounts: Floats, bins: Ints, n_bins: int) -> Floats:
        keys, shape = bins * self.basis.n_actions + actions, (n_bins * self.basis.n_actions, self.size)
        smooth = csr_array((amounts.astype(np.float32), (keys, states)), shape) @ self.smooth
        return self._laid_out(smooth, _learned_sums(self.learned, states, actions, amounts, bins, n_bins))

    def weighted_sums(self, states: Ints, amounts: Floats) -> Floats:
        flat = amounts.reshape(len(states), amounts.shape[1] * amounts.shape[2]).astype(np.float32)
        smooth = np.zeros((flat.shape[1], self.smooth.shape[1]))
        for rows in chunks(len(states), SMALL_CHUNK):
            smooth += flat[rows].T @ self.smooth[states[rows]]
        return self._laid_out(smooth, np.tensordot(amounts, self.learned[states], ([0, 2], [0, 1])))

    def covering(self, *states: Ints) -> tuple[Stored, list[Ints]]:
        return self, list(states)

    def grown(self, function: Versions, values: Floats) -> Stored:
        """With one more learned function. Its `values`, (m, n_actions), are those of versions that never saw them."""
        basis, values = replace(self.basis, learned=[*self.basis.learned, function]), values[:, :, None]
        return Stored(basis, self.smooth, np.concatenate([self.learned, values], axis=2, dtype=np.float32))


@dataclass(frozen=True)
class Streamed(Design):
    """The conditioning `mix` is applied to coefficients and sums, which costs far less than applying it to rows."""

    states: Floats

    @property
    def size(self) -> int:
        return len(self.states)

    @cached_property
    def _learned(self) -> Floats:
        parts = in_parallel(lambda rows: self.basis.learned_at(self.states[rows]), chunks(self.size, LARGE_CHUNK))
        return np.concatenate(parts)

    @cached_property
    def _mix(self) -> Floats:
        return self.basis.mix[:, self.basis.order].astype(float)

    def q(self, theta: Floats) -> Floats:
        basis, out = self.basis, np.tensordot(self._learned, theta[self.basis.smooth_size :], 1)
        weights = np.tensordot(self._mix, basis.by_action(theta), 1).astype(np.float32).reshape(len(self._mix), -1)

        def add(rows: slice) -> None:
            states, values = self.states[rows], out[rows]
            smooth = [basis.smooth(states[few], np.float32) @ weights for few in chunks(len(states), SMALL_CHUNK)]
            values += np.vstack(smooth).reshape(values.shape)

        in_parallel(add, chunks(self.size, LARGE_CHUNK))
        return out

    def sums(self, states: Ints, actions: Ints, amounts: Floats, bins: Ints, n_bins: int) -> Floats:
        """Rows are taken bin by bin and action by action, so that each chunk adds to one sum."""
        basis, keys = self.basis, bins.astype(np.intp) * self.basis.n_actions + actions
        ends = np.bincount(keys, minlength=n_bins * basis.n_actions).cumsum()

        def total(members: Ints) -> Floats:
            smooth = np.zeros(len(self._mix))
            for rows in (members[few] for few in chunks(len(members), SMALL_CHUNK)):
                smooth += amounts[rows].astype(np.float32) @ basis.smooth(self.states[states[rows]], np.float32)
            return smooth

        smooth = np.array(in_parallel(total, np.split(np.argsort(keys, kind="stable"), ends[:-1])))
        return self._laid_out(smooth @ self._mix, _learned_sums(self._learned, states, actions, amounts, bins, n_bins))

    def covering(self, *states: Ints) -> tuple[Stored, list[Ints]]:
        held, places = distinct(*states)
        return store(self.basis, self.states[held]), places


def distinct(*states: Ints) -> tuple[Ints, list[Ints]]:
    """The states that occur in arrays of one length, and each array's places among them."""
    found, places = np.unique(states, return_inverse=True)
    return found, list(places.reshape(len(states), -1))


def store(basis: Basis, states: Floats) -> Stored:
    smooth = np.empty((len(states), basis.mix.shape[1]), np.float32)

    def fill(rows: slice) -> None:
        smooth[rows] = basis.smooth_at(states[rows])

    in_parallel(fill, chunks(len(states), CHUNK // 2))
    return Stored(basis, smooth, basis.learned_at(states))


def _learned_sums(learned: Floats, states: Ints, actions: Ints, amounts: Floats, bins: Ints, n_bins: int) -> Floats:
    """(n_bins, t) from the learned functions' values, (m, n_actions, t)."""
    by_bin = [np.bincount(bins, amounts * each[actions, states], n_bins) for each in learned.T]
    return np.array(by_bin, float).reshape(-1, n_bins).T
