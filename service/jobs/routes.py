from __future__ import annotations

import re
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from service import auth
from service.answers import JSON, file_answer
from service.bodies import Unparsed, api_router
from service.context import shared_context
from service.dependencies import ContextDep, SessionDep
from service.jobs import store, submission
from service.jobs.following import News, read_news
from service.jobs.reruns import RerunOptions
from service.jobs.schemas import IterationPage, Job, JobCheck, JobRequest, ScoreOptions
from service.jobs.submission import Submitted
from service.jobs.tables import JobRow, Status
from service.openapi import download
from service.pagination import CursorDep, Page
from service.problems import Problem
from service.processes.offload import offload
from service.settings import Settings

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
    request: Request,
    prefer: Annotated[
        str | None, Header(description="`wait=N` waits up to N seconds, at most 60, for the end.")
    ] = None,
) -> float:
    """A preference that is not understood is ignored, as RFC 7240 asks."""
    prefer = ",".join(request.headers.getlist("prefer"))  # FastAPI passes only the first such header
    wait = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer, re.IGNORECASE)
    return min(float(wait[1]), MAX_WAIT_SECONDS) if wait else 0


Wait = Annotated[float, Depends(wait_seconds)]
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="Sending the same key and body again gives the same job.")
]


@router.post("", status_code=202, response_model=Job, responses=SUBMITTED)
async def create_job(
    body: Unparsed[JobRequest],
    request: Request,
    context: ContextDep,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue a fit. What can be known without fitting is refused now."""
    return await _answer(request, await submission.submit(context, body, idempotency_key or None), wait)


@scoring.post("/{id}/score", status_code=202, response_model=Job, responses=SUBMITTED)
async def score_dataset(
    id: str,
    body: Unparsed[ScoreOptions],
    request: Request,
    context: ContextDep,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue a job that predicts for every row of a dataset, in order. Its `result` is the path of the table."""
    return await _answer(request, await submission.submit_scoring(context, id, body, idempotency_key or None), wait)


@router.post("/{id}/rerun", status_code=202, response_model=Job, responses=SUBMITTED)
async def rerun_job(
    id: str,
    body: Unparsed[RerunOptions],
    request: Request,
    context: ContextDep,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue a finished fit's question for another dataset. The new job's `rerun` says what moved."""
    return await _answer(request, await submission.submit_rerun(context, id, body, idempotency_key or None), wait)


async def _answer(request: Request, submitted: Submitted, wait: float) -> Response:
    news = await _wait(request, submitted.id, News(submitted.job, submitted.ended), wait)
    return Response(news.job, 201 if news.ended else 202, {"Location": f"/v1/jobs/{submitted.id}"}, JSON)


async def _wait(request: Request, id: str, news: News, seconds: float) -> News:
    """A caller whose key was revoked meanwhile learns nothing new."""
    latest = await request.app.state.following.wait(id, news, seconds)
    return latest if auth.is_known(request) else news


@router.post("/check", response_model=JobCheck, responses={404: {}})
async def check_job(body: Unparsed[JobRequest], context: ContextDep) -> Response:
    """The transitions, episodes, endings and cut-offs that a job would use, and the rows that it would not."""
    return Response(await submission.check_as_json(context, body), media_type=JSON)


@router.get("", response_model=Page[Job])
def list_jobs(
    context: ContextDep,
    cursor: CursorDep,
    status: Annotated[Status | None, Query(description="List only the jobs with this status.")] = None,
) -> Response:
    """List the jobs, newest first."""
    return store.JOBS.page(context.database, cursor, *([JobRow.status == status] if status else []))


@router.get("/{id}", response_model=Job)
async def get_job(id: str, request: Request, context: ContextDep, wait: Wait) -> Response:
    """A job's status and progress, and its model or its error."""
    news = await _wait(request, id, await run_in_threadpool(read_news, context, id), wait)
    return Response(news.job, media_type=JSON)


@router.post("/{id}/cancel", response_model=Job, responses={409: {}})
def cancel_job(id: str, session: SessionDep) -> Response:
    """Stop a queued or running job, and free its CPU. Its log stays."""
    store.cancel(session, id)
    return Response(store.JOBS.item(session, id), media_type=JSON)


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
    request: Request,
    session: SessionDep,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31, description="Resume after this iteration.")] = 0,
) -> StreamingResponse:
    """Server-sent events until the job ends: `iteration` with each row of the log, and `status` with the job."""
    JobRow.get(session, id)
    events = request.app.state.following.events(id, last_event_id, partial(auth.is_known, request))
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, media_type=EVENTS, headers=unbuffered)


@router.get("/{id}/plot", response_class=Response, responses=download("The plot.", SVG))
async def plot_convergence(id: str, context: ContextDep) -> Response:
    """The convergence log so far, as an SVG image."""
    return Response(await offload(context.settings, _plot, context.settings, id), media_type=SVG)


def _plot(settings: Settings, id: str) -> str:
    from kbb.models import plots  # matplotlib is slow to import, and only this needs it

    with shared_context(settings).database.session() as session:
        history = {JobRow.get(session, id).request.get("method", ""): store.iterations_after(session, id)}
    return plots.convergence_svg(history)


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
    return file_answer(file, RESULT_TYPES[format], {"Content-Disposition": f'attachment; filename="{id}.{format}"'})
