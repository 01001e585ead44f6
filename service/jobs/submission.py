"""From a request to a queued job. Checks read the whole dataset, so they run in a helper process."""

from __future__ import annotations

import hashlib

import orjson
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from service.context import Context
from service.jobs import store, tasks
from service.jobs.schemas import Job, JobCheck, JobRequest, ScoreRequest
from service.jobs.tables import JobRow
from service.jobs.tasks import Inputs
from service.models.tables import ModelRow
from service.offload import offload
from service.problems import Problem


async def check(context: Context, request: JobRequest) -> JobCheck:
    """What a job would use, or the refusal that submitting it would get."""
    inputs = await run_in_threadpool(Inputs.of, context, request)
    return await offload(context.settings, tasks.check_fit, inputs, request)


async def submit(context: Context, request: JobRequest | ScoreRequest, idempotency_key: str | None = None) -> Job:
    """Check a request and queue it. A key that was used before gives the job that it made then."""
    fingerprint = hashlib.sha256(orjson.dumps(request.model_dump(mode="json"), option=orjson.OPT_SORT_KEYS)).hexdigest()
    row = JobRow(idempotency_key=idempotency_key, fingerprint=fingerprint)
    if earlier := await run_in_threadpool(_admit, context, row):
        return earlier
    inputs = await run_in_threadpool(Inputs.of, context, request)
    if isinstance(request, JobRequest):
        row.kind, request = "fit", (await offload(context.settings, tasks.check_fit, inputs, request)).request
    else:
        row.kind, request = "score", await offload(context.settings, tasks.check_score, inputs, request)
    row.request = request.model_dump(mode="json")
    return await run_in_threadpool(_enqueue, context, row, inputs)


def _admit(context: Context, row: JobRow) -> Job | None:
    """Settle what can be settled before the data is read: a repeated request, or a full queue."""
    with context.database.session() as session:
        if earlier := _earlier(session, row):
            return earlier
        _refuse_if_full(context, session)
        return None


def _enqueue(context: Context, row: JobRow, inputs: Inputs) -> Job:
    row.id, row.source, row.source_model = JobRow.new_id(), inputs.source.id, inputs.model_id
    try:
        with context.database.session() as session:
            inputs.source.hold(session, row.source)
            if row.source_model:
                ModelRow.hold(session, row.source_model)
            if earlier := _earlier(session, row):  # the same request came in while this one was checked
                return earlier
            _refuse_if_full(context, session)
            session.add(row)
            session.flush()
            context.queue.add(session, row)
            return store.show(row)
    except IntegrityError:  # the same request would have waited for the hold, so this is another under the same key
        raise _key_reused(row) from None


def _earlier(session: Session, row: JobRow) -> Job | None:
    if row.idempotency_key is None:
        return None
    earlier = session.scalar(select(JobRow).where(JobRow.idempotency_key == row.idempotency_key))
    if earlier and earlier.fingerprint != row.fingerprint:
        raise _key_reused(row)
    return store.show(earlier) if earlier else None


def _key_reused(row: JobRow) -> Problem:
    detail = f"The Idempotency-Key {row.idempotency_key!r} was used with another request. Use a new key for a new job."
    return Problem(409, "idempotency_conflict", detail)


def _refuse_if_full(context: Context, session: Session) -> None:
    limit = context.settings.max_queued_jobs
    if session.scalars(select(func.count()).where(JobRow.status == "queued")).one() >= limit:
        detail = f"The queue is at its limit of {limit:,} jobs. Retry later, cancel some, or raise KBB_MAX_QUEUED_JOBS."
        raise Problem(429, "queue_full", detail, {"Retry-After": "10"})
