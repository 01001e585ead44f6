"""Watching a job, and running it again with more rows."""

from __future__ import annotations

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from service import resources
from service.dashboard import charts
from service.dashboard.curl import curl
from service.dashboard.pages import go_to, page_router, render
from service.dashboard.runs import Run
from service.datasets import uploading
from service.datasets.tables import DatasetRow
from service.dependencies import ContextDep, SessionDep
from service.jobs import store, submission
from service.jobs.reruns import RerunOptions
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


@router.post("/{id}/append")
async def rerun_page(id: str, request: Request, context: ContextDep) -> Response:
    """Append the upload to the job's dataset, and ask its question again. Rows that are refused are not kept."""
    job = await run_in_threadpool(store.get_job_in_brief, context, id)
    grown = await uploading.append(context, job.request.dataset or "", request)
    try:
        again = await submission.submit_rerun(context, id, RerunOptions(dataset=grown.id))
    except Exception:
        await run_in_threadpool(resources.delete, context, DatasetRow, grown.id)
        raise
    return go_to(f"/jobs/{again.id}")


@router.post("/{id}/cancel")
def cancel_page(id: str, session: SessionDep) -> Response:
    store.cancel(session, id)
    return go_to(f"/jobs/{id}")


@router.post("/{id}/delete")
def delete_job_page(id: str, context: ContextDep) -> Response:
    store.delete(context, id)
    return go_to("/")
