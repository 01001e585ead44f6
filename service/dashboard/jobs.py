"""Watching a job, and laying several over one another."""

from __future__ import annotations

from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from kbb.errors import InputError
from service.dashboard import charts
from service.dashboard.curl import curl
from service.dashboard.pages import go_to, page_router, render
from service.dashboard.runs import Run
from service.dependencies import ContextDep, SessionDep
from service.jobs import store, submission
from service.jobs.schemas import JobRequest
from service.jobs.tables import JobRow

router = page_router("/jobs")

COMPARED_METHODS = ("kbb", "fvi", "brm")
MOST_COMPARED = 6  # the colours that can be told apart


@router.get("/compare")
def compare_page(request: Request, session: SessionDep, job: Annotated[tuple[str, ...], Query()] = ()) -> Response:
    runs = [Run.of(session, JobRow.get(session, id)) for id in dict.fromkeys(job[: MOST_COMPARED + 1])]
    if not 1 <= len(runs) <= MOST_COMPARED or any(run.job.kind != "fit" for run in runs):
        raise InputError("invalid_request", f"Tick from 1 to {MOST_COMPARED} evaluations to compare.")
    histories = {run.job.id: store.iterations_after(session, run.job.id) for run in runs}
    calls = [curl(request, f"/jobs/{run.job.id}/iterations") for run in runs]
    return render("compare.html", runs=runs, histories=histories, charts=charts.convergence(histories), calls=calls)


@router.get("/{id}")
def job_page(id: str, request: Request, session: SessionDep) -> Response:
    run = Run.of(session, JobRow.get(session, id))
    if run.summary:
        return go_to(f"/models/{run.job.model}")
    convergence = charts.convergence({id: store.iterations_after(session, id)})
    calls = [curl(request, f"/jobs/{id}"), curl(request, f"/jobs/{id}/events")]
    return render("job.html", run=run, charts=convergence, calls=calls)


@router.post("/{id}/compare")
async def other_methods_page(id: str, context: ContextDep) -> Response:
    """Ask the job's question of the other methods, each with its default options."""
    asked = (await run_in_threadpool(store.get_job_in_brief, context, id)).request
    if not isinstance(asked, JobRequest):
        raise InputError("invalid_request", "Only an evaluation can be compared with other methods.")
    ids = [id]
    for method in COMPARED_METHODS:
        if method != asked.method:
            ids.append((await submission.submit_again(context, id, method)).id)
    return go_to(f"/jobs/compare?{urlencode({'job': ids}, doseq=True)}")


@router.post("/{id}/cancel")
def cancel_page(id: str, session: SessionDep) -> Response:
    store.cancel(session, id)
    return go_to(f"/jobs/{id}")


@router.post("/{id}/delete")
def delete_job_page(id: str, context: ContextDep) -> Response:
    store.delete(context, id)
    return go_to("/")
