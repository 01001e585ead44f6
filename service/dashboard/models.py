"""The result: the answer first, then the evidence, then a state to try."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from kbb.models.model import Model
from kbb.models.summary import ModelSummary
from kbb.tables import number
from kbb.trust.overlap import overlap_warnings
from service.context import Context
from service.dashboard import charts
from service.dashboard.curl import curl
from service.dashboard.pages import Form, go_to, page_router, render
from service.dashboard.question import request_body
from service.dashboard.runs import Run
from service.dependencies import ContextDep
from service.jobs.schemas import JobRequest
from service.jobs.tables import JobRow
from service.models.routes import delete_model
from service.models.tables import ModelRow

router = page_router("/models")


@router.get("/{id}")
async def model_page(id: str, request: Request, context: ContextDep) -> Response:
    model: Model = await request.app.state.models.get(id)
    summary, run = model.summary, await run_in_threadpool(_run, context, id)
    calls = [curl(request, f"/models/{id}")]
    if run and isinstance(run.job.request, JobRequest):
        calls.insert(0, curl(request, "/jobs", body=request_body(run.job.request)))
    leading = next((name for name in summary.importance if name in summary.state), summary.state[0])
    return render(
        "model.html",
        id=id,
        summary=summary,
        run=run,
        convergence=charts.convergence({id: model.history}),
        calibration=charts.calibration(summary.calibration) if summary.calibration else None,
        thin_overlap=summary.overlap and any(overlap_warnings(summary.overlap)),
        calls=calls,
        **_profile(model, leading),
    )


def _run(context: Context, id: str) -> Run | None:
    """None for a model that was uploaded, or whose job was deleted."""
    with context.database.session() as session:
        job = session.get(JobRow, ModelRow.get(session, id).job or "")
        return Run.of(session, job) if job else None


@router.get("/{id}/profile")
async def profile_fragment(id: str, column: str, request: Request) -> Response:
    return render("_profile.html", **_profile(await request.app.state.models.get(id), column))


def _profile(model: Model, column: str) -> dict[str, Any]:
    profile = model.profile(column)
    return {"profile": profile, "profile_chart": charts.profile(profile) if profile.type == "number" else None}


@router.post("/{id}/predict")
async def prediction_fragment(id: str, form: Form, request: Request) -> Response:
    model: Model = await request.app.state.models.get(id)
    state = _state(model.summary, form)
    include = ["std_errors", "q"] if model.summary.actions else ["std_errors"]
    answer = model.predict([state], include).columns(model.summary.actions)
    row = {name: cells[0].as_py() for name, cells in answer.items()}
    q = [(action, row[f"q_{action}"]) for action in model.summary.actions]
    return render(
        "_prediction.html",
        row=row,
        q=[(action, value) for action, value in q if math.isfinite(value)],  # a forbidden action has none
        calls=[curl(request, f"/models/{id}/predict", body={"states": [state], "include": include})],
    )


def _state(summary: ModelSummary, form: Form) -> dict[str, Any]:
    """The form has a `cell` for each column, in order. An empty one is a missing value."""
    cells = zip([*summary.state, *summary.policy_columns], form.getlist("cell"), strict=False)
    state: dict[str, Any] = {name: cell or None for name, cell in cells}
    for column in summary.state_columns:
        if column.type == "number" and state.get(column.name):
            with suppress(ValueError):  # the model's own refusal names the column
                state[column.name] = number(state[column.name])
    return state


@router.post("/{id}/delete")
async def delete_model_page(id: str, request: Request, context: ContextDep) -> Response:
    await delete_model(id, request, context)
    return go_to("/")
