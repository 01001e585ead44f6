"""How uncertain the empirical MDP's values are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kbb.arrays import Floats
from kbb.core.graph import recurrent
from kbb.estimators.tabular.chain import EmpiricalMdp, solve_chain

PRIOR_ROWS = 2  # a pair's variance leans on its action's as if that were worth this many rows
ACTION_ROWS = 10  # and an action's on the whole log's
THIN_ROWS = 5  # a pair with fewer rows is hardly covered
DENSE_STATES = 1000
PROBES = 32
NEAR_STEPS, SWEEPS = 5, 60  # a chain that has not faded after the sweeps is solved for instead


@dataclass(frozen=True)
class Noise:
    """The scatter of r + discount * V(next state) within each pair. Tables are (k + 1, n_actions)."""

    pooled: float  # the variance of one row; 0 where no pair repeats
    variance: Floats  # the table of that of each pair's mean, and 0 for a pair that was never logged
    unseen: Floats  # the table of the same where a pair's few rows all had one outcome, and so have no residuals
    action: float  # that of the guess at an action that a state never shows
    own: Floats  # the table of that of Q, guesses included, were the next states' values known

    def by_state(self, policy: Floats) -> Floats:
        """(k + 1,) the variance that each state's own rows put into its value."""
        return (policy**2 * self.own).sum(axis=1)


def measure_noise(mdp: EmpiricalMdp, q: Floats, following: Floats) -> Noise:
    """`following` is the V that `q` counts from the second step on."""
    counts = mdp.counts
    freedom, squares = np.maximum(counts - 1, 0), counts * mdp.scatter(following)
    pooled = float(squares.sum() / max(freedom.sum(), 1))
    by_action = (squares.sum(axis=0) + ACTION_ROWS * pooled) / (freedom.sum(axis=0) + ACTION_ROWS)
    variance = (squares + PRIOR_ROWS * by_action) / (freedom + PRIOR_ROWS) * mdp.noise_share
    centred = q - (counts * q).sum() / counts.sum()
    overall = float((squares + counts * centred**2).sum() / counts.sum())
    if mdp.logged.sum() > mdp.left.sum():
        action = _between_actions(mdp, q, pooled)
    else:
        action = overall or float((counts * q**2).sum() / counts.sum())
    logged = variance if counts.max() > 1 else overall * counts
    unseen = logged * (squares == 0) * (counts < THIN_ROWS)
    guessed = action + (mdp.behaviour**2 * logged).sum(axis=1, keepdims=True)
    return Noise(pooled, variance, unseen, action, np.where(mdp.logged, logged, guessed) * mdp.left[:, None])


def _between_actions(mdp: EmpiricalMdp, q: Floats, pooled: float) -> float:
    """How much the actions of one state truly differ in value.

    This is the variance between actions less what noise explains, plus that difference's standard error, since a
    thin log cannot show that actions are alike.
    """
    freedom = int(mdp.logged.sum() - mdp.left.sum())
    rows = mdp.counts.sum(axis=1, keepdims=True).clip(min=1)
    centre = (mdp.counts * q).sum(axis=1, keepdims=True) / rows
    between = (mdp.counts * (q - centre) ** 2).sum()
    excess = max(between - freedom * pooled, 0) + pooled * np.sqrt(2 * freedom)
    return float(excess / (mdp.counts * (1 - mdp.counts / rows)).sum())


def passing_moves(moves: sparse.csr_array) -> sparse.csr_array:
    """The chain, stopped where it enters a class that it never leaves.

    Such a class is worth 0 (or the solve would have failed), but its visits are infinite.
    """
    return sparse.csr_array(sparse.diags_array(1.0 - recurrent(moves)) @ moves)


def probes(size: int, rng: np.random.Generator) -> Floats:
    """(size, p) columns of errors whose products, summed over the columns, are on average the identity."""
    if size <= 2 * PROBES:
        return np.eye(size)
    return rng.choice([-1.0, 1.0], (size, PROBES)) / np.sqrt(PROBES)


def value_errors(moves: sparse.csr_array, own: Floats, probed: Floats | None, near: bool) -> Floats:
    """(k + 1, p) errors that the values may have together, where each state has an independent one of variance `own`.

    A row's sum of squares is its value's variance. They come from the `probed` errors, or with None from every state's.
    """
    return accumulated(moves, np.diag(np.sqrt(own)) if probed is None else np.sqrt(own)[:, None] * probed, near)


def accumulated(moves: sparse.csr_array, by_state: Floats, near: bool) -> Floats:
    """(k + 1, p) each column's expected sum along the chain, as closely as a standard error needs.

    With `near`, a large chain counts only the next few steps, which is enough to tell a state's actions apart.
    """
    if len(by_state) <= DENSE_STATES:
        return np.linalg.solve(np.eye(len(by_state)) - moves.toarray(), by_state)
    total = ahead = by_state
    for _ in range(NEAR_STEPS if near else SWEEPS):
        ahead = moves @ ahead
        total = total + ahead
        if np.linalg.norm(ahead) <= 1e-4 * np.linalg.norm(total):
            return total
    return total if near else np.column_stack([solve_chain(moves, column, tolerance=1e-3) for column in by_state.T])


def trend_errors(mdp: EmpiricalMdp, policy: Floats, v: Floats) -> Floats:
    """(k + 1,) what each visit to a dead end on the edge may be off by, under a supported policy."""
    if not mdp.edge.trend.nnz:
        return np.zeros(len(v))
    carried = (mdp.successors @ np.ones(len(v))).reshape(mdp.shape)
    earning, lasting = (mdp.edge.trend @ (policy * table).sum(axis=1) for table in (mdp.reward, carried))
    return np.abs(earning + lasting * v)


def dead_end_doubt(mdp: EmpiricalMdp, v: Floats, trends: Floats, stranded: Floats) -> Floats:
    """(k + 1,) the standard error that dead ends add, from the `trend_errors` to come and the chance of being stranded.

    A dead end that is not on the edge may well be an ending, so its guess may be off by all of the average value.
    """
    return trends + stranded * np.sqrt(mdp.occupancy @ v**2)
