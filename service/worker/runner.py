"""Runs attempts: starts the process, holds it to its limits, passes on its progress, and settles how it ended."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kbb.errors import InputError
from service import files, logs
from service.context import Context
from service.jobs import store, tasks
from service.jobs.schemas import JobError, JobRequest
from service.jobs.tables import JobRow
from service.problems import DATABASE_AWAY, FileGone, is_disk_full
from service.processes.child import Child, Died, Raised, Returned, Task
from service.worker.attempt import Attempt, Backlog

T = TypeVar("T")

WATCH_SECONDS = 0.05  # between looks at a job's memory
RECORD_SECONDS = 0.2  # between writes of its progress, each of which also learns of a cancellation
RETRY_SECONDS = 0.5  # between tries at a database that is away or full
STORAGE_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class Unwanted(Exception):
    """The job was cancelled or deleted, or another worker has taken it over."""


class ShuttingDown(Exception):
    pass


class Runner:
    """One for each worker. DBOS calls `run` from as many threads as there are jobs running."""

    def __init__(self, context: Context, worker: str) -> None:
        self.context, self.worker = context, worker
        self.stopping = threading.Event()
        self.running: list[tuple[str, int]] = []  # each (job, attempt)
        self._computing: set[Run] = set()

    def run(self, job: str, number: int) -> None:
        logs.job_id.set(job)
        attempt = Attempt(self.context, job, number, self.worker)
        self.running.append((job, number))
        try:
            if self.running.count((job, number)) > 1:  # it was delivered twice
                return
            if row := _persist(attempt.claim):
                log.info("job started", extra={"fields": {"attempt": number, "worker": self.worker}})
                Run(self, attempt).settle(row)
            else:
                with suppress(*DATABASE_AWAY):
                    self.context.queue.drop_spent()  # where one job was cancelled, thousands may have been
        finally:
            self.running.remove((job, number))

    @contextmanager
    def sharing_cores(self, run: Run) -> Iterator[None]:
        self._computing.add(run)
        try:
            yield
        finally:
            self._computing.remove(run)

    @property
    def threads_each(self) -> int:
        return max(1, self.context.settings.cores // len(self._computing))


class Run:
    def __init__(self, runner: Runner, attempt: Attempt) -> None:
        self.runner, self.attempt, self.backlog = runner, attempt, Backlog()
        self.context, self.settings = runner.context, runner.context.settings
        self._waited = False  # for the storage

    def settle(self, row: JobRow) -> None:
        """Bad input and a passed limit would only happen again. Anything else is worth another try."""
        try:
            self._execute(row)
            log.info("job succeeded")
        except Unwanted:
            log.info("job dropped: it was cancelled, deleted or taken over")
        except ShuttingDown:
            _persist(self.attempt.give_up, self.backlog, "shutdown")
        except Exception as error:
            if failure := _failure(error):
                _persist(self.attempt.fail, self.backlog, failure)
                log.info("job failed", extra={"fields": {"code": failure.code}})
            else:
                log.exception("job crashed")
                _persist(self.attempt.give_up, self.backlog, "crash", _cause(error))

    def _execute(self, row: JobRow) -> None:
        request = _persist(store.get_request, self.context, row.id)
        if request is None:
            raise Unwanted
        inputs = _persist(tasks.Inputs.of, self.context, request)
        if isinstance(request, JobRequest):
            with self._place_for_shards(row) as scratch:
                fitted = self._with_storage(self._compute, partial(tasks.fit, inputs, request, scratch))
            return self._publish(fitted)
        with self.context.storage.scratch() as folder:
            self._with_storage(self._compute, partial(tasks.score, inputs, request, folder / "result"))
            _persist(files.expect, self.context, row.file_key)
            with files.removed_on_error(self.context, row.file_key):
                self._with_storage(self._store, folder / "result", row.file_key)
                self._publish(None)

    @contextmanager
    def _place_for_shards(self, row: JobRow) -> Iterator[str]:
        """It is cleared from here, as the job's own process may be killed. A cluster reaches only the storage."""
        if not self.settings.dask_scheduler:
            with self.context.storage.scratch() as folder:
                yield str(folder)
            return
        _persist(files.expect, self.context, key := f"shards/{row.id}.{row.attempt}/")
        try:
            yield self.context.storage.location(key)
        finally:
            files.remove(self.context, key)

    def _store(self, file: Path, key: str) -> None:
        if self._waited:
            self.context.storage.delete(key)  # what an earlier try left
        self.context.storage.put(file, key)

    def _with_storage(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call until the storage serves it. Meanwhile the job can be cancelled, and the worker stopped."""
        while True:
            try:
                return function(*arguments)
            except Exception as error:
                if not self.context.storage.is_outage(error):
                    raise
                log.warning("waiting for the storage: %s", error)
            self._waited = True
            if self.runner.stopping.wait(STORAGE_RETRY_SECONDS):
                raise ShuttingDown
            self._record()

    def _publish(self, fitted: tasks.Fitted | None) -> None:
        if not _persist(self.attempt.succeed, self.backlog, fitted):
            raise Unwanted

    def _compute(self, task: Task) -> Any:
        with self.runner.sharing_cores(self), closing(Child(self.runner.threads_each)) as child:
            child.run(task)
            started = watched = recorded = time.monotonic()
            while not isinstance(message := child.receive(WATCH_SECONDS), Returned | Raised):
                if message is not None:
                    self.backlog.add(message)
                if (now := time.monotonic()) - watched >= WATCH_SECONDS:
                    watched = now
                    self._watch(child, now - started)
                if now - recorded >= RECORD_SECONDS:
                    self._record()
                    recorded = time.monotonic()
            return message.result()

    def _watch(self, child: Child, seconds: float) -> None:
        if self.runner.stopping.is_set():
            raise ShuttingDown
        if child.memory() > (limit := self.settings.max_job_memory_bytes):
            raise InputError(
                "memory_limit",
                f"The job passed its memory limit of {limit:,} bytes. "
                "Use fewer rows or columns, or raise KBB_MAX_JOB_MEMORY_BYTES.",
            )
        if seconds > self.settings.max_job_seconds:
            raise InputError(
                "time_limit",
                f"The job passed its time limit of {self.settings.max_job_seconds:g} seconds. "
                "Use fewer rows or iterations, or raise KBB_MAX_JOB_SECONDS.",
            )
        child.set_threads(self.runner.threads_each)

    def _record(self) -> None:
        with suppress(*DATABASE_AWAY):  # the job goes on, and its progress is written later
            if not self.attempt.record(self.backlog):
                raise Unwanted
            self.backlog = Backlog(self.backlog.latest)


def _failure(error: Exception) -> JobError | None:
    if isinstance(error, InputError):
        return JobError(code=error.code, detail=error.detail)
    if isinstance(error, MemoryError):
        return JobError(code="memory_limit", detail="The machine has too little memory. Use fewer rows or columns.")
    if is_disk_full(error):
        return JobError(code="disk_full", detail="The disk is full. Free space and submit the job again.")
    return None


def _cause(crash: Exception) -> str:
    if isinstance(crash, FileGone):
        return f"the storage lacked {crash}, so check the worker's KBB_STORAGE_URL"
    return str(crash) if isinstance(crash, Died) else f"it raised {type(crash).__name__}"


def _persist(function: Callable[..., T], *arguments: Any) -> T:
    """Call until the database takes it. Finished work is kept through an outage or a full disk."""
    while True:
        try:
            return function(*arguments)
        except DATABASE_AWAY as error:
            log.warning("waiting for the database: %s", error)
            time.sleep(RETRY_SECONDS)
