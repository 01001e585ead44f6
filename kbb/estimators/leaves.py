"""The leaves of trees as a basis of their own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, gmres

from kbb.arrays import Ints
from kbb.core.traces import sum_ahead
from kbb.estimators.sample import Sample
from kbb.functions.trees import Trees
from kbb.threads import chunks

RIDGE = 200.0  # as if so many rows had said that a leaf is right as it is
ITERATIONS = 20


def with_lstd_leaves(trees: Trees, sample: Sample, held: int) -> Trees:
    """The trees with all their leaves corrected at once, by LSTD(λ) on every fold but `held`.

    A regression takes one Bellman step from the fit that gave its targets; this goes on towards the trees' own fixed
    point. One action drawn at each next state stands for the policy, so the cost does not grow with the actions.
    """
    data, rows = sample.data, np.flatnonzero(sample.fold != held)
    chance = np.random.default_rng(held).random((len(rows), 1))
    drawn = (sample.policy(data.next_index[rows]).cumsum(1)[:, :-1] < chance).sum(1)

    def indicators(states: Ints, actions: Ints) -> csr_array:
        x = np.column_stack([data.states[states], actions.astype(np.float32)])
        leaves = np.concatenate([trees.reached(x[some], 1).ravel() for some in chunks(len(x))], dtype=np.int32)
        first = np.arange(0, len(leaves) + 1, len(trees.leaves), dtype=np.int32)
        return csr_array((np.ones(len(leaves), np.float32), leaves, first), (len(x), trees.leaves.size))

    now, following = indicators(data.state_index[rows], data.taken[rows]), indicators(data.next_index[rows], drawn)
    weight, discount, trace = data.weight[rows], data.discount[rows], sample.trace_coefficient[rows]

    def steps(values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32)
        return now @ values - discount * (following @ values)

    def moments(td_errors: np.ndarray) -> np.ndarray:
        return (weight * sum_ahead(td_errors, trace)).astype(np.float32) @ now

    size, scale = trees.leaves.size, 1 / (RIDGE + 0.3 * (weight.astype(np.float32) @ now))
    a = LinearOperator((size, size), lambda values: scale * (moments(steps(values)) + RIDGE * values), dtype=float)
    b = moments((data.reward - sample.control_variate)[rows] - steps(trees.leaves.ravel()))
    correction = gmres(a, scale * b.astype(float), rtol=1e-3, restart=ITERATIONS, maxiter=1)[0]
    return replace(trees, leaves=trees.leaves + correction.reshape(trees.leaves.shape))
