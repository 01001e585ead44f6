"""The values of a finite Markov reward process, with a bound on their error.

The values solve v = r + P v, with the discount folded into P. If w is the expected number of discounted steps,
w = 1 + P w, then any v whose residual is at most e everywhere is within e * max(w) of the solution.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Floats
from kbb.core.graph import LEAK, recurrent, steps_to
from kbb.core.linear import EPSILON, System, largest


class EndlessReward(Exception):
    """The undiscounted chain returns to `state` for ever and keeps earning, so its rewards have no sum."""

    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.state = state


class ChainValues(NamedTuple):
    values: Floats  # (n,)
    error_bound: float  # the most by which any value is off, rounding included


def evaluate_chain(
    chain: csr_array, reward: Floats, tolerance: float = 1e-8, guess: Floats | None = None
) -> ChainValues:
    """Solve v = reward + chain v to within `tolerance`, or as closely as float64 allows.

    `chain` is (n, n) and non-negative, and either its rows or its columns sum to at most 1. A state from which no
    reward can be reached is worth 0, even if the chain stays there for ever.
    """
    reward = np.asarray(reward, float)
    system = System(csr_array(chain, dtype=float))
    if system.contraction < 1 - LEAK:
        return _solve(system, reward, 1 / (1 - system.contraction), tolerance, guess)

    chain = _tidied(chain)
    earning = np.isfinite(steps_to(chain, reward != 0))
    endless = recurrent(chain) & earning
    if endless.any():
        raise EndlessReward(int(np.argmax(endless * (1 + np.abs(reward)))))
    system = System(chain[earning][:, earning])
    part = _solve(system, reward[earning], _most_steps(system), tolerance, None if guess is None else guess[earning])
    values = np.zeros(len(reward))
    values[earning] = part.values
    return ChainValues(values, part.error_bound)


def rounding_share(chain: csr_array) -> float:
    """The most that rounding can hide of a computed residual, as a share of the largest reward plus value."""
    return (int(np.diff(chain.indptr).max(initial=0)) + 3) * EPSILON


def _tidied(chain: csr_array) -> csr_array:
    """A copy whose pattern is its graph."""
    chain = csr_array(chain, dtype=float, copy=True)
    chain.sum_duplicates()
    chain.eliminate_zeros()
    return chain


def _solve(system: System, reward: Floats, steps: float, tolerance: float, guess: Floats | None) -> ChainValues:
    values, residual = system.solve(reward, 0.5 * tolerance / steps, guess)
    hidden = rounding_share(system.chain) * (largest(reward) + largest(values))
    return ChainValues(values, steps * (residual + hidden))


def _most_steps(system: System) -> float:
    """An upper bound on the expected steps from any state. If w >= c + P w, the true steps are at most w / c."""
    ones = np.ones(system.size)
    steps, residual = system.solve(ones, 0.1)
    margin = 1 - residual - rounding_share(system.chain) * (1 + largest(steps))
    return max(1.0, largest(steps)) / margin if margin > 0 else np.inf
