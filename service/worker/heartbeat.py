"""How workers show that they are alive, and put back every job that no live worker runs or will take."""

from __future__ import annotations

import logging
import time
from collections.abc import Container
from datetime import datetime
from pathlib import Path

from dbos import DBOS
from filelock import FileLock, Timeout
from sqlalchemy import delete, or_, select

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

    def __init__(self, context: Context, worker: str, running: Container[tuple[str, int]]) -> None:
        """`running` holds each (job, attempt) from before this worker claims it until it has settled it."""
        self.context, self.worker, self._running = context, worker, running
        self._stranded: set[tuple[str, int]] = set()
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
        self._requeue_stranded()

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
        """Those of workers that are gone, and those that this one has dropped through an unforeseen error."""
        gone_or_mine = or_(JobRow.worker.not_in(select(WorkerRow.id)), JobRow.worker == self.worker)
        with self.context.database.session() as session:
            rows = session.scalars(select(JobRow).where(JobRow.status == "running", gone_or_mine)).all()
        for row in rows:
            if (row.id, row.attempt) not in self._running:
                Attempt(self.context, row.id, row.attempt, str(row.worker)).give_up(Backlog(), "loss")

    def _requeue_unclaimed(self) -> None:
        """A worker may die between taking an attempt from the queue and marking its job as running."""
        with self.context.database.session() as session:
            gone = self.context.queue.takers(session) - set(session.scalars(select(WorkerRow.id)))
        if gone:
            DBOS.recover_workflows(list(gone))

    def _requeue_stranded(self) -> None:
        """An error may end an entry before its job has started. At worst this delivers a job twice."""
        stranded = self.context.queue.without_entry()
        for job, attempt in stranded & self._stranded:
            log.warning("job queued again, as its place in the queue was lost", extra={"fields": {"job_id": job}})
            self.context.queue.add_again(job, attempt)
        self._stranded = stranded - self._stranded

    def _lock_file(self, worker: str) -> Path:
        return self.context.settings.data_dir / "workers" / f"{worker}.lock"
