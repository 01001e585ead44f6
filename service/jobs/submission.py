"""From a request to a queued job.

A request may be large, and its check reads the whole dataset, so all of this runs in a helper process.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import ValidationError
from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from service.bodies import Unparsed
from service.context import Context, shared_context
from service.jobs import store, tasks
from service.jobs.reruns import Figures, Rerun, RerunOptions
from service.jobs.schemas import JobCheck, JobRequest, ScoreOptions, ScoreRequest
from service.jobs.tables import UNFINISHED, JobRow
from service.jobs.tasks import Inputs
from service.models.tables import ModelRow
from service.problems import Problem, invalid
from service.processes.offload import offload
from service.settings import Settings


@dataclass(frozen=True)
class Submitted:
    id: str
    job: bytes  # as JSON
    ended: bool

    @classmethod
    def of(cls, session: Session, row: JobRow) -> Submitted:
        return cls(row.id, store.JOBS.item(session, row.id), row.status not in UNFINISHED)


async def check(context: Context, request: JobRequest) -> JobCheck:
    """What a job would use, or the refusal that submitting it would get."""
    return await offload(context.settings, _check, context.settings, request)


async def check_as_json(context: Context, body: Unparsed[JobRequest]) -> bytes:
    return await offload(context.settings, _check_as_json, context.settings, body)


async def submit(context: Context, request: JobRequest | Unparsed[JobRequest], key: str | None = None) -> Submitted:
    """Check a fit and queue it. An idempotency key that was used before gives the job that it made then."""
    return await offload(context.settings, _submit_fit, context.settings, request, key)


async def submit_again(context: Context, job: str, changes: dict[str, Any]) -> Submitted:
    """Ask an earlier fit's question with some fields changed, unless a job has done so already."""
    return await offload(context.settings, _submit_again, context.settings, job, changes)


async def submit_rerun(
    context: Context, job: str, body: RerunOptions | Unparsed[RerunOptions], key: str | None = None
) -> Submitted:
    """Ask an earlier fit's question of another dataset."""
    return await offload(context.settings, _submit_rerun, context.settings, job, body, key)


async def submit_scoring(context: Context, model: str, body: Unparsed[ScoreOptions], key: str | None) -> Submitted:
    return await offload(context.settings, _submit_scoring, context.settings, model, body, key)


async def score_once(context: Context, request: ScoreRequest) -> Submitted:
    """Queue the scoring, unless a job has done it already."""
    return await offload(context.settings, _submit_once, context.settings, request)


def _check(settings: Settings, request: JobRequest) -> JobCheck:
    return tasks.check_fit(Inputs.of(shared_context(settings), request), request)


def _check_as_json(settings: Settings, body: Unparsed[JobRequest]) -> bytes:
    return _check(settings, body.parse(settings)).model_dump_json().encode()


def _submit_fit(settings: Settings, request: JobRequest | Unparsed[JobRequest], key: str | None) -> Submitted:
    return _submit(shared_context(settings), request.parse(settings) if isinstance(request, Unparsed) else request, key)


def _submit_again(settings: Settings, job: str, changes: dict[str, Any]) -> Submitted:
    asked = store.get_job(shared_context(settings), job).request
    assert isinstance(asked, JobRequest)
    try:
        return _submit_once(settings, asked.varied(changes))
    except ValidationError as error:
        raise invalid(error) from None


def _submit_once(settings: Settings, request: JobRequest | ScoreRequest) -> Submitted:
    context = shared_context(settings)
    resolved = _check(settings, request).request if isinstance(request, JobRequest) else request
    with context.database.session() as session:
        if row := store.find_same(session, resolved):
            return Submitted.of(session, row)
    return _submit(context, request, None)


def _submit_rerun(
    settings: Settings, id: str, body: RerunOptions | Unparsed[RerunOptions], key: str | None
) -> Submitted:
    dataset = (body.parse(settings) if isinstance(body, Unparsed) else body).dataset
    job = store.get_job(context := shared_context(settings), id)
    if not isinstance(job.request, JobRequest) or job.request.dataset is None or job.model is None:
        detail = f"Job {id} is no finished fit of a dataset, so it has no answers to compare with. POST a new job."
        raise Problem(409, "nothing_to_rerun", detail)
    with context.database.session() as session:
        rerun = Rerun(job=id, before=Figures.of(ModelRow.get(session, job.model).summary))
    return _submit(context, job.request.model_copy(update={"dataset": dataset}), key, rerun)


def _submit_scoring(settings: Settings, model: str, body: Unparsed[ScoreOptions], key: str | None) -> Submitted:
    return _submit(shared_context(settings), ScoreRequest(model=model, **dict(body.parse(settings))), key)


def _submit(
    context: Context, request: JobRequest | ScoreRequest, idempotency_key: str | None, rerun: Rerun | None = None
) -> Submitted:
    asked = request.model_dump(mode="json") | ({"rerun": rerun.job} if rerun else {})
    fingerprint = hashlib.sha256(orjson.dumps(asked, option=orjson.OPT_SORT_KEYS)).hexdigest()
    row = JobRow(
        idempotency_key=idempotency_key, fingerprint=fingerprint, rerun=rerun and rerun.model_dump(mode="json")
    )
    if earlier := _admit(context, row):
        return earlier
    inputs = Inputs.of(context, request)
    if isinstance(request, JobRequest):
        row.kind, request = "fit", tasks.check_fit(inputs, request).request
    else:
        row.kind, request = "score", tasks.check_score(inputs, request)
    row.request = request.model_dump(mode="json")
    return _enqueue(context, row, inputs)


def _admit(context: Context, row: JobRow) -> Submitted | None:
    """Settle what can be settled before the data is read: a repeated request, or a full queue."""
    with context.database.session() as session:
        if earlier := _earlier(session, row):
            return earlier
        _refuse_if_full(context, session)
        return None


def _enqueue(context: Context, row: JobRow, inputs: Inputs) -> Submitted:
    row.id, row.source, row.source_model = JobRow.new_id(), inputs.source.id, inputs.model_id
    row.source_name = inputs.source.name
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
            return Submitted.of(session, row)
    except IntegrityError:
        with context.database.session() as session:
            if earlier := _earlier(session, row):  # another request may have taken the key just now
                return earlier
        raise


def _earlier(session: Session, row: JobRow) -> Submitted | None:
    if row.idempotency_key is None:
        return None
    earlier = session.scalar(select(JobRow).where(JobRow.idempotency_key == row.idempotency_key))
    if earlier and earlier.fingerprint != row.fingerprint:
        used = f"The Idempotency-Key {row.idempotency_key!r} was used with another request."
        raise Problem(409, "idempotency_conflict", f"{used} Use a new key for a new job.")
    return Submitted.of(session, earlier) if earlier else None


def _refuse_if_full(context: Context, session: Session) -> None:
    limit = context.settings.max_queued_jobs
    if session.scalars(select(func.count()).where(JobRow.status == "queued")).one() >= limit:
        detail = f"The queue is at its limit of {limit:,} jobs. Retry later, cancel some, or raise KBB_MAX_QUEUED_JOBS."
        raise Problem(429, "queue_full", detail, {"Retry-After": "10"})
