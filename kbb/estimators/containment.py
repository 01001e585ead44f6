"""The cure for a fit that leaves what the rewards allow.

Off-policy, LSTD can feed a value back into itself with a gain above 1, and then solves for nonsense. A penalty on
each value's excess over the bounds stops that growth at the bound. It is found by small implicit steps from the
level of the logged rewards, since starting from the diverged solution could settle on the wrong bound.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.estimators.bounds import possible_values
from kbb.estimators.design import Stored
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import Moments
from kbb.estimators.sample import FOLDS

TOLERATED = 0.01  # mean excess, as a share of the range of possible values
PENALTY = 0.3  # beside a weight of 1 on each TD error
STEPS = 80
ROWS = 6000


def contained(fit: Fit) -> Fit:
    """`fit` itself, unless its values stray beyond the bounds."""
    data = fit.sample.data
    if not fit.sample.tuning.containment:
        return fit
    low, high, scale = possible_values(data)
    rows = np.arange(0, len(data), 1 + len(data) // ROWS)
    values = data.expect(fit.q)[data.next_index[rows]]
    if np.mean(np.abs(values - values.clip(low, high))) <= TOLERATED * scale:
        return fit

    stored, (states,) = fit.design.covering(data.next_index[rows])
    phi = _under_policy(stored, states, fit.sample.policy(data.next_index[rows]))
    weight = PENALTY * np.sum(fit.sample.weight) / len(rows)
    a, b = fit.moments.whole[0], fit.moments.whole[1] + fit.pull
    step = fit.solver(a + weight * (phi.T @ phi))
    values = np.full(len(rows), np.clip(data.constant_value, low, high))
    for _ in range(STEPS):
        values = phi @ step(b + weight * (values.clip(low, high).astype(np.float32) @ phi)).astype(np.float32)
    pinned = (values < low) | (values > high)
    phi, bounds = phi[pinned], values[pinned].clip(low, high)
    a, b = weight / FOLDS * (phi.T @ phi), weight / FOLDS * (bounds @ phi)
    return replace(fit, moments=fit.moments + Moments(a, b))


def _under_policy(stored: Stored, states: Ints, policy: Floats) -> Floats:
    """(k, size) float32, whose product with theta is V."""
    copies = (policy @ stored.basis.contrasts).astype(np.float32)
    varying, shared = np.hsplit(stored.smooth[states], [stored.basis.varying])
    copied = (copies[:, :, None] * varying[:, None]).reshape(len(states), -1)
    return np.hstack([copied, shared, np.einsum("ka,kat->kt", policy, stored.learned[states])], dtype=np.float32)
