"""Several runs side by side: how far each is from the first, and what that means."""

from __future__ import annotations

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from kbb.errors import InputError
from kbb.models.differences import Difference, difference
from kbb.question import LoggedPolicy
from service.context import Context
from service.dashboard import charts, words
from service.dashboard.curl import curl
from service.dashboard.pages import Form, go_to, page_router, render
from service.dashboard.runs import Run
from service.dependencies import ContextDep, SessionDep
from service.jobs import store, submission
from service.jobs.schemas import JobRequest
from service.jobs.tables import JobRow

router = page_router("/jobs")

COMPARED_METHODS = ("kbb", "fvi", "brm")
MOST_COMPARED = charts.MOST_LINES


@router.get("/compare")
def compare_page(request: Request, session: SessionDep, job: Annotated[tuple[str, ...], Query()] = ()) -> Response:
    ids = list(dict.fromkeys(job))
    _check_count(ids)
    runs = [Run.of(session, row) for id in ids if (row := session.get(JobRow, id))]
    if not runs:
        raise JobRow.missing(ids[0])
    runs.sort(key=lambda run: not isinstance(_fit(run.job.request).policy, LoggedPolicy))  # the natural baseline
    histories = {run.job.id: store.iterations_after(session, run.job.id) for run in runs}
    differences = _differences([run for run in runs if run.summary])
    return render(
        "compare.html",
        runs=runs,
        deleted=len(ids) - len(runs),
        differences=differences,
        unpaired=[run for run, _, found in differences if found.changed == ["policy"] and not found.paired],
        histories=histories,
        charts=charts.convergence(histories),
        calls=[curl(request, f"/jobs/{run.job.id}/iterations") for run in runs],
    )


def _differences(runs: list[Run]) -> list[tuple[Run, Run, Difference]]:
    """Each run against the first."""
    return [
        (run, first, difference(run.summary, first.summary, run.source_id == first.source_id))
        for first in runs[:1]
        for run in runs[1:]
        if run.summary and first.summary
    ]


@router.post("/{id}/compare")
async def other_methods_page(id: str, context: ContextDep) -> Response:
    asked = await _asked(context, id)
    others = [await _again(context, id, method=name) for name in COMPARED_METHODS if name != asked.method]
    return go_to(f"/jobs/compare?{urlencode({'job': [id, *others]}, doseq=True)}")


@router.post("/{id}/pair")
async def pair_page(id: str, form: Form, context: ContextDep) -> Response:
    """Value the policies of other jobs in one fit with this job's, which gives their differences paired intervals."""
    _check_count(form.getlist("job"))
    policies = [(await _asked(context, other)).policy for other in form.getlist("job")]
    names = [words.policy(policy) for policy in policies]
    names = [name if names.count(name) == 1 else f"{name} ({at})" for at, name in enumerate(names, 1)]
    await _asked(context, id)
    return go_to(f"/jobs/{await _again(context, id, alternatives=dict(zip(names, policies, strict=True)))}")


@router.post("/{id}/rules")
async def rules_page(id: str, form: Form, context: ContextDep) -> Response:
    """Ask for the best policy that is a tree of the form's depth."""
    asked = await _asked(context, id)
    policy = (asked.policy.model_dump() if asked.policy else {}) | {"depth": form.get("depth")}
    return go_to(f"/jobs/{await _again(context, id, policy=policy)}")


async def _again(context: Context, id: str, **changes: Any) -> str:
    return (await submission.submit_again(context, id, changes)).id


def _check_count(ids: list[str]) -> None:
    if not 1 <= len(ids) <= MOST_COMPARED:
        raise InputError("invalid_request", f"Tick from 1 to {MOST_COMPARED} evaluations to compare.")


async def _asked(context: Context, id: str) -> JobRequest:
    return _fit((await run_in_threadpool(store.get_job_in_brief, context, id)).request)


def _fit(request: object) -> JobRequest:
    if not isinstance(request, JobRequest):
        raise InputError("invalid_request", "Only evaluations can be compared.")
    return request
