"""What every estimator returns, and the convergence log that it writes on the way."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.estimates import Estimate
from kbb.core.transitions import Transitions
from kbb.report import Caveat, Iteration, StopReason


class ValueFunction(Protocol):
    """Q at encoded states. V of the logged policy is Q of a single action."""

    def q(self, states: Floats) -> Floats:
        """(k, n_actions) from (k, d). An unknown category is NaN in `states`, and still gets a finite value."""

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        """(k,) standard errors of Q averaged under `probabilities`, (k, n_actions)."""


class Decision(NamedTuple):
    probabilities: Floats  # (k, n_actions)
    keeps_to_log: Flags  # (k,) where the policy does as the log did, for lack of evidence that anything is better


class Chooser(Protocol):
    """A policy that was learned."""

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        """At (k, d) encoded states, among the `allowed` actions, (k, n_actions)."""


@dataclass
class Log:
    """Collects a run's iterations, and hands each to `on_iteration`."""

    on_iteration: Callable[[Iteration], None] | None = None
    true_error: Callable[[ValueFunction], float] | None = None  # for a spec, whose true values are known
    rows: list[Iteration] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)

    def row(self, iteration: int, samples: int, residual: float, policy_value: float | None) -> Iteration:
        seconds = time.perf_counter() - self.started
        return Iteration(
            iteration=iteration, seconds=seconds, samples=samples, bellman_residual=residual, policy_value=policy_value
        )

    def add(self, row: Iteration) -> None:
        self.rows.append(row)
        if self.on_iteration:
            self.on_iteration(row)

    def record(self, value: Callable[[], ValueFunction], data: Transitions, q: Floats, draws: int = 1) -> None:
        """Add the row for Q at the data's states. `value` is called only to measure the true error."""
        residual = float(np.sqrt(np.average(data.td_errors(q) ** 2, weights=data.weight)))
        row = self.row(len(self.rows) + 1, draws * len(data), residual, data.policy_value(q))
        row.true_error = self.true_error(value()) if self.true_error else None
        self.add(row)


@dataclass(frozen=True)
class Evaluation:
    """A policy's fitted value function. To first order, the error of `estimate` is the sum of `influence`."""

    value: ValueFunction
    stop_reason: StopReason
    estimate: float  # the policy's value
    q: Floats  # (m, n_actions) `value` at the data's states
    td_errors: Floats  # (n,)
    occupancy: Floats  # (n,) how far `estimate` moves with each reward: the policy's discounted visits
    influence: Floats  # (n,) occupancy * TD error
    held_out: Floats  # (m,) V at each state by a fit that left its group out; NaN where there is none
    bias_allowance: float  # a standard error for what the data cannot show, such as values where the log is thin
    uncovered: float  # the share of the policy's discounted visits that the log hardly covers
    caveats: list[Caveat]
    settings: dict[str, float]  # what was chosen from the data, such as the ridge
    by_step: list[float]  # with a horizon, each step's expected discounted reward
    stages: list[ValueFunction]  # with a horizon, the values at each of the objective's stages
    # The same rows with another `target`, `reward` or `start_weight`, solved with what this fit has learned.
    again: Callable[[Transitions], Evaluation] | None = field(default=None, kw_only=True, repr=False)
    unseen_bias: float = 0.0  # the part of `bias_allowance` for bias that the noise may hide

    def with_errors(self, data: Transitions, group: Ints | None = None, groups: int = 0) -> Estimate:
        """The policy's value, with the errors of the transitions and of the start states summed by group.

        Where `data` is a part of a log, `group`, (n,), and `groups` place its rows among the whole log's groups.
        """
        group, sampled = data.group if group is None else group, data.start_row >= 0
        errors = np.bincount(group, self.influence * data.narrowing, groups).astype(float)
        starts = data.start_weight * (data.expect(self.q)[data.start] - self.estimate)
        starts *= np.broadcast_to(data.narrowing, len(data))[data.start_row]
        errors += np.bincount(group[data.start_row[sampled]], starts[sampled], len(errors))
        return Estimate(self.estimate, errors, self.bias_allowance)


@dataclass(frozen=True)
class Search:
    """The best policy that was found. Its `evaluation` is on the rows that chose it."""

    evaluation: Evaluation
    chooser: Chooser
    target: Floats  # (m, n_actions) its probabilities at the data's states
    stages: list[Chooser]  # with a horizon, the policy at each of the objective's stages
    trial: Callable[[int], Estimate]  # half 0 or 1 of the groups' estimate of the policy that the other half chose


class Estimator(Protocol):
    """One way through for every method."""

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        """The values of `data.target`, or of the logged policy."""

    def optimise(self, data: Transitions, log: Log) -> Search:
        """The best policy that `data` supports."""
