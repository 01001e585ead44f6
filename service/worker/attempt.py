"""Every change that a worker makes to a job.

Delivery is at least once, and a worker that was given up for lost may come back. So each change is one update on the
condition that the attempt is still the job's current one, and whatever goes with it commits in the same transaction.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from sqlalchemy import ColumnElement, and_, delete, insert, or_, select, update
from sqlalchemy.orm import Session

from kbb.report import Headway, Iteration
from service import files
from service.context import Context
from service.database import now
from service.jobs.changes import announce
from service.jobs.reruns import Rerun
from service.jobs.schemas import JobError, Progress
from service.jobs.tables import IterationRow, JobRow
from service.jobs.tasks import Fitted
from service.models.service import save_model

MAX_CRASHES = 3
MAX_LOSSES = 10  # losing a worker is seldom the job's fault, but a job that takes down each one must stop somewhere

log = logging.getLogger(__name__)


class Backlog:
    """Progress that is not written yet."""

    def __init__(self, latest: Progress | None = None) -> None:
        self.latest = latest or Progress()  # written or not
        self.iterations: dict[int, Iteration] = {}  # a row that is reported again replaces the earlier one
        self.progress: Progress | None = None

    def add(self, report: Iteration | Headway | int) -> None:
        if isinstance(report, Iteration):
            self.iterations[report.iteration] = report
            self.latest = Progress.model_validate(report, from_attributes=True)
        elif isinstance(report, Headway):
            self.latest = self.latest.model_copy(update={"headway": report})
        else:
            self.latest = Progress(rows_scored=report)
        self.progress = self.latest


@dataclass
class Attempt:
    context: Context
    job: str
    number: int
    worker: str

    def claim(self) -> JobRow | None:
        """Mark the job as running, unless it was cancelled or taken. It may be repeated if its answer got lost."""
        free = and_(JobRow.id == self.job, JobRow.attempt == self.number, JobRow.status == "queued")
        with self.context.database.session() as session:
            row = _change(session, or_(free, self._current), status="running", worker=self.worker, started_at=now())
            if row:
                row.progress = {}
                session.execute(delete(IterationRow).where(IterationRow.job_id == self.job))
            return row

    def record(self, backlog: Backlog) -> bool:
        """Write the progress, and tell whether the job is still this attempt's to run."""
        with self.context.database.session() as session:
            if backlog.progress is None:
                return session.scalar(select(JobRow.id).where(self._current)) is not None
            return self._write(session, backlog) is not None

    def succeed(self, backlog: Backlog, fitted: Fitted | None) -> bool:
        """Publish the model, or else the stored table, and tell whether it is this attempt's that stands."""
        with self.context.database.session() as session:
            row = self._write(session, backlog, status="succeeded", finished_at=now())
            if row and fitted:
                row.model = save_model(session, fitted.summary, fitted.artifact, job=self.job).id
                if row.rerun:
                    row.rerun = Rerun.model_validate(row.rerun).finished(fitted.summary).model_dump(mode="json")
            elif row:
                files.adopt(session, row.file_key)
            row = row or session.get(JobRow, self.job)
            return row is not None and (row.status, row.attempt) == ("succeeded", self.number)

    def fail(self, backlog: Backlog, error: JobError) -> None:
        with self.context.database.session() as session:
            self._write(session, backlog, status="failed", finished_at=now(), error=error.model_dump())

    def give_up(self, backlog: Backlog, reason: Literal["shutdown", "crash", "loss"], cause: str = "") -> None:
        """Queue the job again, or fail it if this has happened too often."""
        counts = {"crashes": JobRow.crashes + int(reason == "crash"), "losses": JobRow.losses + int(reason == "loss")}
        with self.context.database.session() as session:
            row = self._write(session, backlog, **counts)
            if row is None:
                return
            if error := _too_often(row, cause):
                row.status, row.finished_at, row.error = "failed", now(), error.model_dump()
            else:
                row.status, row.attempt, row.worker, row.started_at = "queued", row.attempt + 1, None, None
                self.context.queue.add(session, row)
        log.warning("job %s after a %s", row.status, reason, extra={"fields": {"job_id": self.job, "cause": cause}})

    @property
    def _current(self) -> ColumnElement[bool]:
        mine = (JobRow.attempt == self.number, JobRow.worker == self.worker)
        return and_(JobRow.id == self.job, JobRow.status == "running", *mine)

    def _write(self, session: Session, backlog: Backlog, **values: Any) -> JobRow | None:
        if backlog.progress:
            values["progress"] = orjson.loads(backlog.progress.model_dump_json())  # with NaN as null
        row = _change(session, self._current, **values)
        if row and backlog.iterations:
            rows = [{"job_id": self.job, **dict(iteration)} for iteration in backlog.iterations.values()]
            # Some may be there already: reported before, or from a commit whose answer got lost.
            written = (IterationRow.job_id == self.job, IterationRow.iteration.in_(backlog.iterations))
            session.execute(delete(IterationRow).where(*written))
            session.execute(insert(IterationRow), rows)
        return row


def _change(session: Session, condition: ColumnElement[bool], **values: Any) -> JobRow | None:
    row = session.scalar(update(JobRow).where(condition).values(values).returning(JobRow))
    if row:
        announce(session)
    return row


def _too_often(row: JobRow, cause: str) -> JobError | None:
    if row.crashes >= MAX_CRASHES:
        detail = f"The job crashed {row.crashes} times; the last time, {cause}. The worker's log has more."
        return JobError(code="crashed", detail=detail)
    if row.losses >= MAX_LOSSES:
        detail = f"The job's worker was lost {row.losses} times. See whether the machines run out of memory."
        return JobError(code="worker_lost", detail=detail)
    return None
