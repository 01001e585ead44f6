"""The moments of LSTD(λ) (Boyan, 2002), fold by fold.

    A = Σ_t z_t (φ_t - discount_t φ'_t)ᵀ      b = Σ_t z_t r_t

φ_t is the basis at a transition's state and action, φ'_t its mean under the policy at the next state, and z_t the
eligibility trace of the weighted φ_t. Both are sums over rows, so the moments of parts of a log add up to the whole's.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.estimators.design import Design, Stored, distinct
from kbb.estimators.sample import FOLDS, RUN, Sample
from kbb.threads import CHUNK, chunks, in_parallel


@dataclass(frozen=True)
class Moments:
    a: Floats  # (FOLDS, size, size)
    b: Floats  # (FOLDS, size)

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.a + other.a, self.b + other.b)

    def of_folds(self, folds: slice) -> Moments:
        return Moments(self.a[folds], self.b[folds])

    def stretched(self, factor: float, residuals: Floats, theta: Floats) -> Moments:
        """For `factor` times as many rows, whose b - A theta are the `residuals`: this A stands for theirs."""
        return Moments(factor * self.a, residuals + factor * self.a @ theta)

    @cached_property
    def whole(self) -> tuple[Floats, Floats]:
        return self.a.sum(0), self.b.sum(0)


def moments_of(sample: Sample, design: Design) -> Moments:
    basis, returns = design.basis, sample.lambda_returns(sample.data.reward - sample.control_variate)

    moments = Moments(np.empty((FOLDS, basis.size, basis.size)), np.empty((FOLDS, basis.size)))

    def fill(fold: int) -> None:
        rows, sums = sample.fold_rows[fold], np.zeros((basis.size, basis.size + 1))
        for chunk in chunks(len(rows), CHUNK * min(basis.n_actions, 2)):
            _add_rows(sample, design, rows[chunk], returns, sums)
        equations = basis.to_contrasts(sums)
        moments.a[fold], moments.b[fold] = basis.to_contrasts(equations[:, :-1].T).T, equations[:, -1]

    in_parallel(fill, range(FOLDS))
    return moments


def _add_rows(sample: Sample, design: Design, rows: Ints, returns: Floats, sums: Floats) -> None:
    """Add to [A b] with features laid out action by action, where a row's z has only its own action's."""
    data, count = sample.data, len(rows)
    stored, (here, after) = design.covering(data.state_index[rows], data.next_index[rows])
    basis, p, taken = stored.basis, stored.basis.varying, data.taken[rows]
    onward = (data.discount[rows, None] * sample.policy(data.next_index[rows])).astype(np.float32)
    now, following, copied = stored.smooth[here], stored.smooth[after], basis.n_actions * p
    common = np.hstack([now[:, p:], stored.learned[here, taken]])  # all that has one coefficient for every action
    acting: list[Any] = (
        [slice(count)] if basis.n_actions == 1 else [np.flatnonzero(taken == a) for a in range(basis.n_actions)]
    )

    padded = np.zeros((count + -count % RUN, basis.size + 1), np.float32)
    d = padded[:count]
    for action, mine in enumerate(acting):
        block = d[:, action * p : (action + 1) * p]
        np.multiply(following[:, :p], -onward[:, action, None], out=block)
        block[mine] += now[mine, :p]
    d[:, copied:-1] = common
    d[:, copied : basis.smooth_size] -= onward.sum(1, keepdims=True) * following[:, p:]
    d[:, basis.smooth_size : -1] -= np.einsum("na,nat->nt", onward, stored.learned[after])
    _sum_runs(padded, sample.trace_coefficient[rows].astype(np.float32))
    d[:, -1] = returns[rows]

    weight = sample.weight[rows, None].astype(np.float32)
    now *= weight
    for action, mine in enumerate(acting):
        sums[action * p : (action + 1) * p] += now[mine, :p].T @ d[mine]
    sums[copied:] += (common * weight).T @ d


def _sum_runs(d: Floats, carry: Floats) -> None:
    """In place, d[i] += carry[i] * d[i + 1] from the last row back, for all runs at once."""
    runs = d.reshape(-1, RUN, d.shape[1])
    carries = np.pad(carry, (0, len(d) - len(carry))).reshape(-1, RUN, 1)
    for step in np.flatnonzero(carries.any(axis=0))[::-1]:
        runs[:, step] += carries[:, step] * runs[:, step + 1]


def extend_moments(moments: Moments, sample: Sample, design: Stored) -> Moments:
    """With a row and a column for the design's newest function, at the cost of one pass over the states."""
    data, values = sample.data, design.learned[:, :, -1].astype(float)
    instrument = sample.weight * values[data.state_index, data.taken]
    differences = sample.weight * sample.lambda_returns(data.reward - data.td_errors(values))
    traces = sample.eligibility_traces(instrument)
    onward = traces * data.discount
    a = np.empty(np.add(moments.a.shape, (0, 1, 1)))
    a[:, :-1, :-1] = moments.a

    def fill(fold: int) -> None:
        rows = sample.fold_rows[fold]
        states, (here, after) = distinct(data.state_index[rows], data.next_index[rows])
        cells, shape = here * data.n_actions + data.taken[rows], (len(states), data.n_actions)
        column, row = (np.bincount(cells, each[rows], np.prod(shape)).reshape(shape) for each in (differences, traces))
        arriving = np.bincount(after, onward[rows], len(states))[:, None] * sample.policy(states)
        a[fold, :, -1], a[fold, -1] = design.weighted_sums(states, np.stack([column, row - arriving], axis=1)).T

    in_parallel(fill, range(FOLDS))
    b = np.bincount(sample.fold, traces * (data.reward - sample.control_variate), FOLDS)
    return Moments(a, np.column_stack([moments.b, b]))
