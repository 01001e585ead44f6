"""The result: the answer first, then the evidence, then a state to try."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from kbb.errors import InputError
from kbb.models.choices import MOST_STATES, finite_choices, telling_choices
from kbb.models.model import Model
from kbb.models.summary import ModelSummary
from kbb.question import OptimalPolicy
from kbb.tables import number
from kbb.trust.overlap import overlap_warnings
from service.answers import file_answer
from service.context import Context
from service.dashboard import charts
from service.dashboard.curl import curl
from service.dashboard.pages import Form, go_to, page_router, render
from service.dashboard.question import request_body
from service.dashboard.runs import Run
from service.dependencies import ContextDep
from service.jobs import store, submission
from service.jobs.following import read_news
from service.jobs.schemas import JobRequest, ScoreRequest
from service.jobs.tables import JobRow
from service.models.routes import delete_model
from service.models.tables import ModelRow

router = page_router("/models")

WAIT_SECONDS = 30  # for a file of values, before its job is shown instead


@router.get("/{id}")
async def model_page(id: str, request: Request, context: ContextDep) -> Response:
    model: Model = await request.app.state.models.get(id)
    summary, run = model.summary, await run_in_threadpool(_run, context, id)
    calls = [curl(request, f"/models/{id}")]
    if run and isinstance(run.job.request, JobRequest):
        calls.insert(0, curl(request, "/jobs", body=request_body(run.job.request)))
    return render(
        "model.html",
        id=id,
        summary=summary,
        run=run,
        convergence=charts.convergence({id: model.history}),
        calibration=charts.calibration(summary.calibration) if summary.calibration else None,
        by_step=charts.by_step(summary.reward_by_step) if summary.reward_by_step else None,
        backtest=charts.backtest(summary.backtest) if summary.backtest else None,
        has_episodes=_has_episodes(summary),
        thin_overlap=summary.overlap and any(overlap_warnings(summary.overlap)),
        calls=calls,
        **_profile(model, _leading(summary)),
        **await run_in_threadpool(_policy, model),
    )


def _leading(summary: ModelSummary) -> str:
    return next((name for name in summary.importance if name in summary.state), summary.state[0])


def _policy(model: Model) -> dict[str, Any]:
    """What a best policy does: in each finite state, or else along a column that drives its choice."""
    summary = model.summary
    shown: dict[str, Any] = {"listed": [], "along": [], "gains": None, "most_listed": MOST_STATES}
    if not isinstance(summary.question.policy, OptimalPolicy) or len(summary.actions) < 2 or summary.policy_columns:
        return shown
    if listed := finite_choices(model):
        return shown | {"listed": listed}
    column, along = telling_choices(model)
    drawn = along and model.profile(column).type == "number" and len(summary.actions) <= charts.MOST_LINES
    return shown | {"along": along, "gains": charts.gains(column, along) if drawn else None}


def _has_episodes(summary: ModelSummary) -> bool:
    columns = summary.question.columns
    return bool(columns.episode) or columns.layout in ("spells", "wide", "paths")


@router.post("/{id}/values")
async def values_file(id: str, request: Request, context: ContextDep) -> Response:
    """Score the model's own dataset: each episode that is still going or, without episodes, each row."""
    run = await run_in_threadpool(_run, context, id)
    if not (run and run.summary and run.source and run.summary.data):
        raise InputError("no_dataset", "This model's dataset is not here. Upload it, and score it through the API.")
    include = ["actions", "std_errors"] if run.summary.lift and run.summary.actions else ["std_errors"]
    rows = "latest" if _has_episodes(run.summary) else "all"
    has_ids = run.summary.question.columns.episode  # without them, only a row's own cells tell whose value it is
    keep = [] if has_ids else [column["name"] for column in run.source.info["columns"]]
    wanted = ScoreRequest.model_validate(
        {"model": id, "dataset": run.source_id, "rows": rows, "keep": keep, "include": include}
    )
    job = (await submission.score_once(context, wanted)).id
    await request.app.state.following.wait(job, await run_in_threadpool(read_news, context, job), WAIT_SECONDS)
    return await run_in_threadpool(_scored, context, job, f"{PurePath(run.source_name).stem}-values.csv")


def _scored(context: Context, job: str, name: str) -> Response:
    with context.database.session() as session:
        row = JobRow.get(session, job)
    if not row.has_result:
        return go_to(f"/jobs/{job}")
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return file_answer(context.storage.open(row.file_key), "text/csv", {"Content-Disposition": disposition})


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
    """The page shows a model and its run as one thing, so both go."""
    run = await run_in_threadpool(_run, context, id)
    await delete_model(id, request, context)
    if run:
        await run_in_threadpool(store.delete, context, run.job.id)
    return go_to("/")
