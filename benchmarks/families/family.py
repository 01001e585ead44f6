"""What the families share."""

import numpy as np

from benchmarks.problems import Problem, mostly


class Family(Problem):
    """A subclass draws its parameters in `draw`, and has two rules of thumb: `habit` is logged, `plan` is the target.

    The log strays from its habit by `slip`, which is what covers the target: a chance of taking any action, or for a
    continuous action the standard deviation of its noise.
    """

    slip = 0.4

    def __init__(self, seed=0):
        self.seed = seed
        self.draw(np.random.default_rng([seed, *type(self).__name__.encode()]))

    def __repr__(self):
        return f"{super().__repr__()}-{self.seed}"

    def draw(self, rng):
        """Set the parameters, if there are any."""

    def logged(self, x):
        return self.straying(self.habit(x), self.slip)

    def target(self, x):
        return self.straying(self.plan(x), 0)

    def straying(self, choice, slip):
        if self.continuous:
            return np.column_stack([choice, np.full(len(choice), slip)])
        return mostly(choice, self.n_actions, slip)


def drift(z, memory, rng):
    """A step of an autoregression that keeps a standard normal so."""
    return memory * z + np.sqrt(1 - memory**2) * rng.normal(0, 1, z.shape)


def heavy(n, tail, rng):
    """Pareto draws with mean 1, whose moments are finite below the order `tail`."""
    return (1 + rng.pareto(tail, n)) * (tail - 1) / tail
