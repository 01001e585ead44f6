"""Reading, cancelling and deleting jobs."""

from __future__ import annotations

from typing import Any

import orjson
from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session, undefer

from kbb.report import Iteration
from service import files
from service.answers import View, in_brief
from service.context import Context
from service.database import now
from service.jobs.changes import announce
from service.jobs.schemas import Job, JobRequest, Progress, ScoreRequest
from service.jobs.tables import UNFINISHED, IterationRow, JobRow
from service.models.tables import ModelRow
from service.problems import Problem

RECENT = 50  # of a source's jobs, among which an earlier answer is looked for


def request_of(row: JobRow) -> JobRequest | ScoreRequest:
    return _parse(row, row.request)


def _parse(row: JobRow, request: dict[str, Any]) -> JobRequest | ScoreRequest:
    return JobRequest.model_validate(request) if row.kind == "fit" else ScoreRequest.model_validate(request)


def show(row: JobRow) -> Job:
    return Job.model_validate(_fields(row) | {"request": request_of(row)})


def show_in_brief(session: Session, row: JobRow) -> Job:
    return Job.model_validate(_fields(row) | {"request": _parse(row, in_brief(session, row, "request", "policy"))})


def _show_large(row: JobRow, request: str) -> bytes:
    return orjson.dumps(_fields(row) | {"request": orjson.Fragment(request)}, option=orjson.OPT_UTC_Z)


def _fields(row: JobRow) -> dict[str, Any]:
    """All of a `Job` but its request."""
    made = {
        "result": f"/v1/jobs/{row.id}/result" if row.has_result else None,
        "progress": Progress.model_validate(row.progress).model_dump(),
    }
    return {name: getattr(row, name) for name in Job.model_fields if name not in (*made, "request")} | made


JOBS = View(JobRow, JobRow.request, show, _show_large)


def get_job(context: Context, id: str) -> Job:
    with context.database.session() as session:
        return show(JobRow.get(session, id))


def get_job_in_brief(context: Context, id: str) -> Job:
    with context.database.session() as session:
        return show_in_brief(session, JobRow.get(session, id))


def get_request(context: Context, id: str) -> JobRequest | ScoreRequest | None:
    """None if the job was deleted."""
    with context.database.session() as session:
        row = session.get(JobRow, id, options=[undefer(JobRow.request)])
        return request_of(row) if row else None


def find_same(session: Session, request: JobRequest | ScoreRequest) -> JobRow | None:
    """A job with this resolved request, which has its answer or is on its way to it."""
    has_model = select(ModelRow).where(ModelRow.id == JobRow.model).exists()
    alive = or_(JobRow.status.in_(UNFINISHED), has_model, (JobRow.kind == "score") & (JobRow.status == "succeeded"))
    query = select(JobRow).where(JobRow.source == (request.dataset or getattr(request, "mdp", None)), alive)
    wanted = request.model_dump(mode="json")
    rows = session.scalars(query.order_by(JobRow.id.desc()).limit(RECENT))
    return next((row for row in rows if row.request == wanted), None)


def iterations_after(session: Session, id: str, after: int = 0, limit: int | None = None) -> list[Iteration]:
    query = select(IterationRow).where(IterationRow.job_id == id, IterationRow.iteration > after)
    rows = session.scalars(query.order_by(IterationRow.iteration).limit(limit))
    return [Iteration.model_validate(row, from_attributes=True) for row in rows]


def cancel(session: Session, id: str) -> None:
    """The worker sees the new status and kills the job's process. Cancelling twice is harmless."""
    unfinished = update(JobRow).where(JobRow.id == id, JobRow.status.in_(UNFINISHED))
    session.execute(unfinished.values(status="cancelled", finished_at=now()))
    row = JobRow.get(session, id)
    if row.status != "cancelled":
        raise Problem(409, "job_ended", f"Job {id} has already {row.status}, so there is nothing to cancel.")
    announce(session)


def delete(context: Context, id: str) -> None:
    """Delete a job with its log and its scored table, which also stops it. Its model stays."""
    with context.database.session() as session:
        row = JobRow.hold(session, id)
        session.delete(row)
        announce(session)
        if row.has_result:
            files.release(session, row.file_key)
    if row.has_result:
        files.remove(context, row.file_key)


def refuse_if_needed(session: Session, id: str) -> None:
    """Refuse to delete a dataset, MDP or model that an unfinished job reads. The caller holds its row."""
    reads_it = or_(JobRow.source == id, JobRow.source_model == id)
    if job := session.scalar(select(JobRow.id).where(JobRow.status.in_(UNFINISHED), reads_it).limit(1)):
        raise Problem(409, "in_use", f"Job {job} still needs {id}. Wait for the job to end, or cancel it.")
