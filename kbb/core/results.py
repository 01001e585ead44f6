"""What every solver returns, and the convergence log that it writes on the way."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from kbb.arrays import Flags, Floats, Ints
from kbb.report import Iteration, StopReason

if TYPE_CHECKING:
    from kbb.trust.intervals import Estimate


class ValueFunction(Protocol):
    """Q at encoded states. V of the logged policy is Q of a single action."""

    def q(self, states: Floats) -> Floats:
        """(k, n_actions) from (k, d). An unknown category is NaN in `states`, and still gets a finite value."""

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        """(k,) standard errors of Q averaged under `probabilities`, (k, n_actions)."""


class Chooser(Protocol):
    """A deterministic policy that was learned."""

    def choose(self, states: Floats, allowed: Flags | None) -> Ints:
        """(k,) action codes at (k, d) encoded states, among the `allowed` ones, (k, n_actions)."""


class Log:
    """Collects a run's iterations, and hands each to `on_iteration` as it is made.

    `true_error` measures a value function against the truth, where that is known.
    """

    def __init__(
        self,
        on_iteration: Callable[[Iteration], None] | None = None,
        true_error: Callable[[ValueFunction], float] | None = None,
    ) -> None:
        self.on_iteration = on_iteration
        self.true_error = true_error
        self.rows: list[Iteration] = []
        self._started = time.perf_counter()

    def record(
        self, value: Callable[[], ValueFunction], samples: int, bellman_residual: float, policy_value: float
    ) -> None:
        """Add a row. `value` builds the current value function, and is called only to measure its true error."""
        row = Iteration(
            iteration=len(self.rows) + 1,
            seconds=time.perf_counter() - self._started,
            samples=samples,
            bellman_residual=bellman_residual,
            policy_value=policy_value,
            true_error=self.true_error(value()) if self.true_error else None,
        )
        self.rows.append(row)
        if self.on_iteration:
            self.on_iteration(row)


@dataclass(frozen=True)
class Result:
    """A fitted value function, why the solver stopped, and what its uncertainty is computed from.

    To first order, the error of `estimate` is the sum of `influence` plus the sampling error of the start states.
    The arrays are None for an exact solution, which has `error_bound` instead.
    """

    value: ValueFunction
    stop_reason: StopReason
    history: list[Iteration]
    estimate: float  # the policy's value
    q: Floats | None = None  # (m, n_actions) `value` at the data's states
    visits: Floats | None = None  # (n,) how far `estimate` moves with each reward: the policy's discounted visits
    influence: Floats | None = None  # (n,) each transition's share of the estimate's error: visits * TD error
    held_out: Floats | None = None  # (m,) V at each state by a fit that left its group out; NaN where there is none
    slack: float = 0.0  # a standard error for what the data cannot show, such as values where the log is thin
    error_bound: float | None = None  # the most by which any state's value is off
    chooser: Chooser | None = None  # the policy, where the solver searched for the best one
    choices: Ints | None = None  # (m,) its action at each of the data's states
    trials: list[Estimate] = field(default_factory=list)  # such a policy's value on episodes that did not choose it
    open_columns: list[int] = field(default_factory=list)  # columns taken not to matter beyond the log's edge
    warnings: list[str] = field(default_factory=list)
    settings: dict[str, float] = field(default_factory=dict)  # what was chosen from the data, such as the ridge
