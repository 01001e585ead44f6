"""How uncertain the empirical MDP's values are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kbb.arrays import Floats
from kbb.core.graph import recurrent
from kbb.estimators.tabular.chain import EmpiricalMdp, Solution, solve_chain

PRIOR_ROWS = 2  # a pair's variance leans on the pooled one as if that were worth this many rows
DENSE_STATES = 1000
PROBES = 32


@dataclass(frozen=True)
class Noise:
    """The scatter of r + discount * V(next state) within each pair."""

    residuals: Floats  # (n,) each row's outcome less its pair's mean
    counts: Floats  # (k + 1, n_actions) rows
    pooled: float  # the variance of one row; 0 where no pair repeats
    variance: Floats  # (k + 1, n_actions) of each pair's mean, and 0 for a pair that was never logged


@dataclass(frozen=True)
class Guesses:
    """Variances for what the residuals cannot show."""

    single: float  # of a pair that was logged once, whose residual is 0
    action: float  # of the guess at an action that a state never shows
    state: float  # of the guess at a state that was never left


def measure_noise(mdp: EmpiricalMdp, v: Floats) -> Noise:
    outcomes = mdp.outcomes(v)
    residuals = outcomes - mdp.mean(outcomes).ravel()[mdp.pair]
    counts = mdp.total()
    freedom = np.maximum(counts - 1, 0)
    squares = counts * mdp.mean(residuals**2)
    pooled = float(squares.sum() / max(freedom.sum(), 1))
    row_variance = (squares + PRIOR_ROWS * pooled) / (freedom + PRIOR_ROWS)
    return Noise(residuals, counts, pooled, row_variance * mdp.total(mdp.share**2))


def guess_errors(mdp: EmpiricalMdp, solution: Solution, noise: Noise) -> Guesses:
    """A state that is never left may well be an ending, so its guess may be off by all of the average value."""
    mean_square = float(mdp.occupancy @ solution.v**2)
    scatter = float(np.var(mdp.outcomes(solution.v)))
    has_choices = mdp.logged.sum() > mdp.left.sum()
    return Guesses(
        single=noise.pooled if noise.counts.max() > 1 else scatter,
        action=_between_actions(mdp, solution, noise) if has_choices else scatter or mean_square,
        state=mean_square,
    )


def _between_actions(mdp: EmpiricalMdp, solution: Solution, noise: Noise) -> float:
    """How much the actions of one state truly differ in value.

    This is the variance between actions less what noise explains, plus that difference's standard error, since a
    thin log cannot show that actions are alike.
    """
    freedom = int(mdp.logged.sum() - mdp.left.sum())
    rows = noise.counts.sum(axis=1, keepdims=True).clip(min=1)
    centre = (noise.counts * solution.q).sum(axis=1, keepdims=True) / rows
    between = (noise.counts * (solution.q - centre) ** 2).sum()
    excess = max(between - freedom * noise.pooled, 0) + noise.pooled * np.sqrt(2 * freedom)
    return float(excess / (noise.counts * (1 - noise.counts / rows)).sum())


def passing_moves(moves: sparse.csr_array) -> sparse.csr_array:
    """The chain, stopped where it enters a class that it never leaves.

    Such a class is worth 0 (or the solve would have failed), but its visits are infinite.
    """
    return sparse.csr_array(sparse.diags_array(1.0 - recurrent(moves)) @ moves)


def onward_variance(moves: sparse.csr_array, own: Floats, rng: np.random.Generator) -> Floats:
    """(k + 1,) what later steps add to each value's variance, where each state has an independent error of its `own`.

    The whole variance is N² own, entry by entry, with N the inverse of I - P. A large chain is probed with random
    errors instead of being inverted.
    """
    if len(own) <= DENSE_STATES:
        visits = np.linalg.inv(np.eye(len(own)) - moves.toarray())
        return (visits**2 @ own - own).clip(min=0)
    probes = (np.sqrt(own) * rng.choice([-1.0, 1.0], len(own)) for _ in range(PROBES))
    squares = sum((solve_chain(moves, probe, tolerance=1e-3) ** 2 for probe in probes), np.zeros(len(own)))
    return (squares / PROBES - own).clip(min=0)
