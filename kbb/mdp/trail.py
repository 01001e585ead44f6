"""The convergence log of an exact method, thinned so that a long run stays short."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from kbb.report import Iteration

V = TypeVar("V")

OnIteration = Callable[[Iteration], None] | None
# From values, the policy's value and the true error.
Measure = Callable[[V], tuple[float, float]]

QUIET_SECONDS = 1.0  # nobody follows a shorter run, so its rows are only reported once they are complete


class Trail(Generic[V]):
    """Keeps the first `1 / spacing` iterations, then one whenever the count has grown by that share, and the last.

    Iterations are held until `publish`, since their true error may be known only at the end. With `preview`, which
    gives the policy's value, a long run also reports them as they come, without that error.
    """

    def __init__(self, on_iteration: OnIteration, spacing: float, preview: Callable[[V], float] | None = None) -> None:
        self.rows: list[Iteration] = []
        self._on_iteration, self._spacing, self._preview = on_iteration, spacing, preview
        self._held: list[_Step[V]] = []
        self._skipped: list[_Step[V]] = []
        self._count = self._due = self._previewed = 0
        self._started = time.perf_counter()

    def add(self, values: V, residual: float) -> None:
        self._count += 1
        seconds = time.perf_counter() - self._started
        self._skipped = [_Step(self._count, seconds, residual, values)]
        if self._count >= self._due:
            self._held.append(self._skipped.pop())
            self._due = int(self._count * (1 + self._spacing))
        if self._preview and self._on_iteration and seconds >= QUIET_SECONDS:
            for step in self._held[self._previewed :]:
                self._on_iteration(step.row(self._preview(step.values), None))
            self._previewed = len(self._held)

    def publish(self, measure: Measure[V], last: bool = False) -> None:
        for step in self._held + (self._skipped if last else []):
            self.rows.append(step.row(*measure(step.values)))
            if self._on_iteration:
                self._on_iteration(self.rows[-1])
        self._held, self._previewed = [], 0


class _Step(NamedTuple, Generic[V]):
    iteration: int
    seconds: float
    residual: float
    values: V

    def row(self, policy_value: float, true_error: float | None) -> Iteration:
        return Iteration(
            iteration=self.iteration,
            seconds=self.seconds,
            samples=0,
            bellman_residual=self.residual,
            policy_value=policy_value,
            true_error=true_error,
        )
