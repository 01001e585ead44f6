"""A basis at states that are passed over only twice, where storing and conditioning it would cost far more."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.estimators.design import Streamed
from kbb.threads import chunks

ROWS = 256  # whose features stay in the processor's cache


@dataclass(frozen=True)
class Passing(Streamed):
    """In float32, as a stored design is. The conditioning `mix` is applied to coefficients and sums, not to rows."""

    @cached_property
    def _learned(self) -> Floats:
        return self.basis.learned_at(self.states)

    @cached_property
    def _mix(self) -> Floats:
        return self.basis.mix[:, self.basis.order].astype(float)

    def q(self, theta: Floats) -> Floats:
        basis = self.basis
        weights = np.tensordot(self._mix, basis.by_action(theta), 1).astype(np.float32).reshape(len(self._mix), -1)
        smooth = np.vstack([basis.smooth(self.states[rows], np.float32) @ weights for rows in chunks(self.size, ROWS)])
        return smooth.reshape(self.size, basis.n_actions, -1) + np.tensordot(
            self._learned, theta[basis.smooth_size :], 1
        )

    def sums(self, states: Ints, actions: Ints, amounts: Floats, bins: Ints, n_bins: int) -> Floats:
        """Rows are taken bin by bin, so that each chunk adds one row to the sums."""
        basis, keys = self.basis, bins.astype(np.intp) * self.basis.n_actions + actions
        smooth, order = np.zeros((n_bins * basis.n_actions, len(self._mix))), np.argsort(keys, kind="stable")
        for key, members in enumerate(np.split(order, np.bincount(keys, minlength=len(smooth)).cumsum()[:-1])):
            for rows in (members[chunk] for chunk in chunks(len(members), ROWS)):
                smooth[key] += amounts[rows].astype(np.float32) @ basis.smooth(self.states[states[rows]], np.float32)
        learned = [np.bincount(bins, amounts * each[actions, states], n_bins) for each in self._learned.T]
        return self._laid_out(smooth @ self._mix, np.array(learned, float).reshape(-1, n_bins).T)
