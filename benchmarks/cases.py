"""A drawn problem's log and true values, each worked out once."""

from benchmarks.cache import cached
from benchmarks.simulation import Truth, simulate


@cached
def log_of(problem, rows):
    return simulate(problem, rows, seed=7)


@cached
def truth_of(problem, policy):
    return Truth(problem, policy, *problem.rollouts)
