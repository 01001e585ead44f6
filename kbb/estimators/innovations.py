"""A control variate from columns whose next value is a linear function of the state, plus a random innovation.

Much of a TD error is often the innovation of such a column, a price say. Its law is learned from every row, so its
innovations can be taken out of the TD errors even where rows are few. Off-policy, those few rows carry the answer.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from kbb.arrays import Floats, Ints
from kbb.core.transitions import Transitions

MOST_COLUMNS = 24
ROWS_PER_FEATURE = 10  # of each action, without which a bent law could pass for a linear one
BENT = 4.0  # standard errors
MATERIAL = 0.25  # of the TD errors' variance; less is not worth the risk


@dataclass(frozen=True)
class Innovations:
    """k columns' innovations in n transitions, and how much each moves the TD error."""

    columns: Ints  # (k,)
    sizes: Floats  # (n, k)
    effects: Floats  # (n, k)

    @property
    def control_variate(self) -> Floats:
        """(n,) with mean 0 given the state and the action."""
        return np.einsum("nk,nk->n", self.sizes, self.effects, dtype=float)

    def influence(self, data: Transitions, visits: Floats) -> Floats:
        """(n,) each row's share of an estimate's error by way of the laws, which are estimated too."""
        return np.einsum("nk,nk->n", self.sizes, _linear_fit(data, visits[:, None] * self.effects), dtype=float)


def linear_columns(data: Transitions, features: Floats) -> Ints:
    """The columns whose innovations the smooth `features` of the states, (m, p), cannot predict under any action."""
    columns = np.flatnonzero((data.levels == 0) & ~np.isnan(data.states).any(0))[:MOST_COLUMNS]
    sizes = _sizes(data, columns).astype(float)
    linear = sizes.std(0) > 1e-3
    for rows in _going_by_action(data):
        if len(rows) < ROWS_PER_FEATURE * features.shape[1]:
            return columns[:0]
        phi = features[data.state_index[rows]]
        gram, moments = (phi.T @ phi).astype(float), phi.T @ sizes[rows]
        explained = np.sum(moments * solve(gram + np.diag(1e-5 * gram.diagonal() + 1e-6), moments), axis=0)
        by_chance = len(gram) + BENT * np.sqrt(2 * len(gram))
        linear &= explained <= by_chance * sizes[rows].var(0) + 1e-6
    return columns[linear]


def measure_innovations(data: Transitions, columns: Ints, q: Floats) -> Innovations | None:
    """With effects that are linear in Q, (m, n_actions). None if they explain little."""
    if not len(columns):
        return None
    sizes, errors, level = _sizes(data, columns), data.td_errors(q), q[data.state_index, data.taken]
    level = ((level - level.mean()) / (level.std() or 1.0)).astype(np.float32)[:, None]
    terms = np.hstack([sizes, sizes * level])
    flat, rising = np.split(_regression(terms, errors.astype(np.float32), np.ones(len(data), np.float32)), 2)
    innovations = Innovations(columns, sizes, flat + rising * level)
    return innovations if innovations.control_variate.var() > MATERIAL * errors.var() else None


def _sizes(data: Transitions, columns: Ints) -> Floats:
    reached = data.states[data.next_index[:, None], columns] * (data.discount > 0)[:, None]
    return reached - _linear_fit(data, reached)


def _linear_fit(data: Transitions, y: Floats) -> Floats:
    """(n, k) each action's regression of `y` on the numeric columns, where the episode goes on, and 0 elsewhere."""
    numeric, fitted = np.flatnonzero(data.levels == 0)[:MOST_COLUMNS], np.zeros(y.shape, np.float32)
    for rows in _going_by_action(data):
        x = np.insert(np.nan_to_num(data.states[data.state_index[rows, None], numeric]), 0, 1, axis=1)
        fitted[rows] = x @ _regression(x, y[rows], data.weight[rows].astype(np.float32))
    return fitted


def _regression(x: Floats, y: Floats, weight: Floats) -> Floats:
    weighted = x.T * weight.astype(float)
    return np.linalg.lstsq(weighted @ x, weighted @ y, rcond=1e-9)[0].astype(np.float32)


def _going_by_action(data: Transitions) -> list[Ints]:
    return [np.flatnonzero((data.taken == action) & (data.discount > 0)) for action in range(data.n_actions)]
