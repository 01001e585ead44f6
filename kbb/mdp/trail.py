"""The convergence log of an exact method, thinned so that a long run stays short."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from kbb.core.results import Log
from kbb.report import Iteration

V = TypeVar("V")

# From values, the policy's value and the true error.
Measure = Callable[[V], tuple[float, float]]

QUIET_SECONDS = 1.0  # nobody follows a shorter run, so its rows are only reported once they are complete


class Trail(Generic[V]):
    """Keeps the first `1 / spacing` iterations, then one whenever the count has grown by that share, and the last.

    Iterations are held until `publish`, since their true error may be known only at the end. With `preview`, which
    gives the policy's value, a long run also reports them as they come, without that error.
    """

    def __init__(self, log: Log, spacing: float, preview: Callable[[V], float] | None = None) -> None:
        self._log, self._spacing, self._preview = log, spacing, preview
        self._held: list[tuple[Iteration, V]] = []
        self._skipped: list[tuple[Iteration, V]] = []
        self._count = self._due = self._previewed = 0

    def add(self, values: V, residual: float) -> None:
        self._count += 1
        newest = self._log.row(self._count, 0, residual, None)
        self._skipped = [(newest, values)]
        if self._count >= self._due:
            self._held.append(self._skipped.pop())
            self._due = int(self._count * (1 + self._spacing))
        if self._preview and self._log.on_iteration and newest.seconds >= QUIET_SECONDS:
            for row, held in self._held[self._previewed :]:
                self._log.on_iteration(row.model_copy(update={"policy_value": self._preview(held)}))
            self._previewed = len(self._held)

    def publish(self, measure: Measure[V], last: bool = False) -> None:
        for row, values in self._held + (self._skipped if last else []):
            row.policy_value, row.true_error = measure(values)
            self._log.add(row)
        self._held, self._previewed = [], 0
