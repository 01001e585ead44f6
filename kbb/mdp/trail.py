"""The convergence log of an exact method, thinned so that a long run stays short."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from kbb.report import Iteration

V = TypeVar("V")

# From values, the policy's value and the true error.
Measure = Callable[[V], tuple[float, float]]


class Trail(Generic[V]):
    """Keeps the first `1 / spacing` iterations, then one whenever the count has grown by that share, and the last.

    Iterations are held until `publish`, since their true error may be known only at the end.
    """

    def __init__(self, on_iteration: Callable[[Iteration], None] | None, spacing: float) -> None:
        self.rows: list[Iteration] = []
        self._on_iteration, self._spacing = on_iteration, spacing
        self._held: list[tuple[int, float, float, V]] = []
        self._skipped: list[tuple[int, float, float, V]] = []
        self._count = self._due = 0
        self._started = time.perf_counter()

    def add(self, values: V, residual: float) -> None:
        self._count += 1
        self._skipped = [(self._count, time.perf_counter() - self._started, residual, values)]
        if self._count >= self._due:
            self._held.append(self._skipped.pop())
            self._due = int(self._count * (1 + self._spacing))

    def publish(self, measure: Measure[V], last: bool = False) -> None:
        for iteration, seconds, residual, values in self._held + (self._skipped if last else []):
            policy_value, true_error = measure(values)
            row = Iteration(
                iteration=iteration,
                seconds=seconds,
                samples=0,
                bellman_residual=residual,
                policy_value=policy_value,
                true_error=true_error,
            )
            self.rows.append(row)
            if self._on_iteration:
                self._on_iteration(row)
        self._held = []
