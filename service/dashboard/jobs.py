"""Watching a job."""

from __future__ import annotations

from fastapi import Request, Response

from service.dashboard import charts
from service.dashboard.curl import curl
from service.dashboard.pages import go_to, page_router, render
from service.dashboard.runs import Run
from service.dependencies import ContextDep, SessionDep
from service.jobs import store
from service.jobs.tables import JobRow

router = page_router("/jobs")


@router.get("/{id}")
def job_page(id: str, request: Request, session: SessionDep) -> Response:
    run = Run.of(session, JobRow.get(session, id))
    if run.summary:
        return go_to(f"/models/{run.job.model}")
    convergence = charts.convergence({id: store.iterations_after(session, id)})
    calls = [curl(request, f"/jobs/{id}"), curl(request, f"/jobs/{id}/events")]
    return render("job.html", run=run, charts=convergence, calls=calls)


@router.post("/{id}/cancel")
def cancel_page(id: str, session: SessionDep) -> Response:
    store.cancel(session, id)
    return go_to(f"/jobs/{id}")


@router.post("/{id}/delete")
def delete_job_page(id: str, context: ContextDep) -> Response:
    store.delete(context, id)
    return go_to("/")
