"""How workers show that they are alive, and put back the jobs of those that are not."""

from __future__ import annotations

import logging
import time
from datetime import datetime
from pathlib import Path

from dbos import DBOS
from filelock import FileLock, Timeout
from sqlalchemy import delete, select

from service.context import Context
from service.database import now
from service.jobs.tables import JobRow, WorkerRow
from service.worker.attempt import Attempt, Backlog

BEATS_PER_TIMEOUT = 6

log = logging.getLogger(__name__)


class Heartbeat:
    """A worker is lost when its row has stood still for `worker_lost_seconds`.

    That is timed by the clock of the worker that watches, so the machines' clocks need not agree. Each worker also
    holds a file lock, by which one with the same data folder, such as its successor, knows of its death at once.
    """

    def __init__(self, context: Context, worker: str) -> None:
        self.context, self.worker = context, worker
        self.timeout = context.settings.worker_lost_seconds
        self.interval = self.timeout / BEATS_PER_TIMEOUT
        self._lock = FileLock(self._lock_file(worker))
        self._lock.acquire()
        self._first_seen: dict[tuple[str, datetime], float] = {}  # when each worker's latest beat was first seen
        self._last_look = 0.0

    def beat(self) -> None:
        with self.context.database.session() as session:
            session.merge(WorkerRow(id=self.worker, seen_at=now()))

    def recover(self) -> None:
        for worker in self._lost():
            log.warning("worker %s is lost", worker)
            self._forget(worker)
        self._requeue_running()
        self._requeue_unclaimed()

    def leave(self) -> None:
        self._forget(self.worker)
        self._lock.release()

    def _lost(self) -> list[str]:
        with self.context.database.session() as session:
            others = session.scalars(select(WorkerRow).where(WorkerRow.id != self.worker))
            beats = [(row.id, row.seen_at) for row in others]
        clock = time.monotonic()
        if clock - self._last_look > self.timeout / 2:  # the database was away, so the others could not beat either
            self._first_seen.clear()
        self._last_look = clock
        self._first_seen = {beat: self._first_seen.get(beat, clock) for beat in beats}
        return [id for (id, _), seen in self._first_seen.items() if clock - seen > self.timeout or self._died_here(id)]

    def _died_here(self, worker: str) -> bool:
        if not self._lock_file(worker).exists():
            return False
        try:
            with FileLock(self._lock_file(worker), timeout=0):
                return True
        except Timeout:
            return False

    def _forget(self, worker: str) -> None:
        with self.context.database.session() as session:
            session.execute(delete(WorkerRow).where(WorkerRow.id == worker))
        self._lock_file(worker).unlink(missing_ok=True)

    def _requeue_running(self) -> None:
        orphaned = select(JobRow).where(JobRow.status == "running", JobRow.worker.not_in(select(WorkerRow.id)))
        with self.context.database.session() as session:
            rows = session.scalars(orphaned).all()
        for row in rows:
            Attempt(self.context, row.id, row.attempt, str(row.worker)).give_up(Backlog(), "loss")

    def _requeue_unclaimed(self) -> None:
        """A worker may die between taking an attempt from the queue and marking its job as running."""
        taken = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self.context.database.session() as session:
            alive = set(session.scalars(select(WorkerRow.id)))
        if gone := {workflow.executor_id for workflow in taken if workflow.executor_id} - alive:
            DBOS.recover_workflows(list(gone))

    def _lock_file(self, worker: str) -> Path:
        return self.context.settings.data_dir / "workers" / f"{worker}.lock"
