from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any

import pyarrow as pa
from fastapi import Depends, Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from kbb.models import plots
from kbb.report import Iteration
from service.bodies import api_router
from service.context import Context
from service.dependencies import ContextDep, SessionDep
from service.jobs import following, store, submission
from service.jobs.schemas import IterationPage, Job, JobCheck, JobRequest, ScoreOptions, ScoreRequest
from service.jobs.tables import JobRow, Status
from service.offload import offload
from service.openapi import download
from service.pagination import CursorDep, Page, paginate
from service.problems import Problem
from service.settings import MB

router = api_router("jobs")
scoring = api_router("models")

MAX_WAIT_SECONDS = 60
RESULT_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
SVG, EVENTS = "image/svg+xml", "text/event-stream"

Responses = dict[int | str, dict[str, Any]]

EVENT_STREAM: Responses = {200: {"content": {EVENTS: {"schema": {"description": "Server-sent events."}}}}}
RESULT: Responses = download("The scored table.", *RESULT_TYPES.values()) | {409: {}}
SUBMITTED: Responses = {
    201: {"model": Job, "description": "The job has ended."},
    202: {"description": "The job is queued or running. `Location` has its path."},
    404: {},
    409: {},
    429: {},
}


async def wait_seconds(
    prefer: Annotated[
        str | None, Header(description="`wait=N` waits up to N seconds, at most 60, for the end.")
    ] = None,
) -> float:
    """A preference that is not understood is ignored, as RFC 7240 asks."""
    wait = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer or "", re.IGNORECASE)
    return min(float(wait[1]), MAX_WAIT_SECONDS) if wait else 0


Wait = Annotated[float, Depends(wait_seconds)]
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="Sending the same key and body again gives the same job.")
]


@router.post("", status_code=202, responses=SUBMITTED)
async def create_job(
    request: JobRequest, context: ContextDep, response: Response, wait: Wait, idempotency_key: IdempotencyKey = None
) -> Job:
    """Queue a fit. What can be known without fitting is refused now."""
    job = await submission.submit(context, request, idempotency_key or None)
    return await _answer(context, response, job, wait)


@scoring.post("/{id}/score", status_code=202, responses=SUBMITTED)
async def score_dataset(
    id: str,
    options: ScoreOptions,
    context: ContextDep,
    response: Response,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Queue a job that predicts for every row of a dataset, in order. Its `result` is the path of the table."""
    job = await submission.submit(context, ScoreRequest(model=id, **dict(options)), idempotency_key or None)
    return await _answer(context, response, job, wait)


async def _answer(context: Context, response: Response, job: Job, wait: float) -> Job:
    job = await following.wait(context, job, wait)
    response.status_code = 201 if job.ended else 202
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.post("/check", responses={404: {}})
async def check_job(request: JobRequest, context: ContextDep) -> JobCheck:
    """The transitions, episodes, endings and cut-offs that a job would use, and the rows that it would not."""
    return await submission.check(context, request)


@router.get("")
def list_jobs(
    session: SessionDep,
    cursor: CursorDep,
    status: Annotated[Status | None, Query(description="List only the jobs with this status.")] = None,
) -> Page[Job]:
    """List the jobs, newest first."""
    return paginate(session, JobRow, cursor, store.show, *([JobRow.status == status] if status else []))


@router.get("/{id}")
async def get_job(id: str, context: ContextDep, wait: Wait) -> Job:
    """A job's status and progress, and its model or its error."""
    return await following.wait(context, await run_in_threadpool(store.get_job, context, id), wait)


@router.post("/{id}/cancel", responses={409: {}})
def cancel_job(id: str, session: SessionDep) -> Job:
    """Stop a queued or running job, and free its CPU. Its log stays."""
    return store.cancel(session, id)


@router.delete("/{id}", status_code=204)
def delete_job(id: str, context: ContextDep) -> None:
    """Delete a job with its log and its scored table, stopping it if need be. Its model stays."""
    store.delete(context, id)


@router.get("/{id}/iterations")
def list_iterations(
    id: str,
    session: SessionDep,
    after: Annotated[int, Query(ge=0, lt=2**31, description="The last `iteration` that the caller has.")] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000, description="The most rows to return.")] = 10_000,
) -> IterationPage:
    """The convergence log. It can be read while the job runs, and stays if the job fails."""
    rows = store.iterations_after(session, JobRow.get(session, id).id, after, limit + 1)
    return IterationPage(data=rows[:limit], has_more=len(rows) > limit)


@router.get("/{id}/events", response_class=StreamingResponse, responses=EVENT_STREAM)
def stream_events(
    id: str,
    context: ContextDep,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31, description="Resume after this iteration.")] = 0,
) -> StreamingResponse:
    """Server-sent events until the job ends: `iteration` with each row of the log, and `status` with the job."""
    store.get_job(context, id)
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(following.events(context, id, last_event_id), media_type=EVENTS, headers=unbuffered)


@router.get("/{id}/plot", response_class=Response, responses=download("The plot.", SVG))
async def plot_convergence(id: str, context: ContextDep) -> Response:
    """The convergence log so far, as an SVG image."""
    history = await run_in_threadpool(_history, context, id)
    return Response(await offload(context.settings, plots.convergence_svg, history), media_type=SVG)


def _history(context: Context, id: str) -> dict[str, list[Iteration]]:
    with context.database.session() as session:
        return {JobRow.get(session, id).request.get("method", ""): store.iterations_after(session, id)}


@router.get("/{id}/result", response_class=StreamingResponse, responses=RESULT)
def download_result(id: str, context: ContextDep, session: SessionDep) -> StreamingResponse:
    """The table that a scoring job wrote."""
    row = JobRow.get(session, id)
    if row.kind != "score":
        detail = f"Job {id} is a fit, which yields a model. POST /v1/models/{{id}}/score scores."
        raise Problem(409, "no_result", detail)
    if not row.has_result:
        detail = f"Job {id} has a result only once it has succeeded. Its status is {row.status}."
        raise Problem(409, "no_result", detail)
    file, format = context.storage.open(row.file_key), row.request["format"]
    headers = {"Content-Disposition": f'attachment; filename="{id}.{format}"', "Content-Length": str(file.size())}
    return StreamingResponse(_chunks(file), media_type=RESULT_TYPES[format], headers=headers)


def _chunks(file: pa.NativeFile) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(4 * MB), b"")
