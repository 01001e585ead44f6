"""Which state columns the value depends on."""

from __future__ import annotations

import numpy as np

from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions

EVALUATIONS = 3000
FEWEST_STATES = 4
MOST_STATES = 500


def importance(data: Transitions, result: Evaluation, columns: list[str], rng: np.random.Generator) -> dict[str, float]:
    """Each column's share of the mean squared change in V when it alone is taken from another logged state.

    The policy's probabilities stay as they were at the original state. The history counts as one column.
    """
    width = len(columns) - data.remembered
    columns = columns[:width] + ["(history)"] * bool(data.remembered)
    size = int(np.clip(EVALUATIONS // (len(columns) + 1), FEWEST_STATES, MOST_STATES))
    sample, donors = data.state_index[rng.integers(len(data), size=(2, size))]
    variants = np.tile(data.states[sample], (len(columns) + 1, 1, 1))  # the last one stays as it is
    for column, values in enumerate(data.states[donors].T):
        variants[min(column, width), :, column] = values
    q = result.value.q(variants.reshape(-1, len(data.levels))).reshape(len(variants), size, -1)
    v = q[..., 0] if data.target is None else (q * data.target[sample]).sum(axis=2)
    change = np.mean((v[:-1].astype(float) - v[-1]) ** 2, axis=1)
    constant = change.sum() <= 1e-14 * np.mean(v.astype(float) ** 2)
    shares = np.zeros(len(columns)) if constant else change / change.sum()
    return {columns[column]: float(shares[column]) for column in np.argsort(-shares, kind="stable")}
