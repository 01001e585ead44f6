"""The question form, for a dataset or a spec: drawing it, checking it, and starting its job."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from kbb.data.candidates import labels_of
from kbb.data.proposal import GAMMA, STEPS, propose, step_of
from kbb.errors import InputError
from kbb.question import Columns, Question
from kbb.tables import Table
from service.context import Context, shared_context
from service.dashboard import fields
from service.dashboard.curl import curl
from service.dashboard.faults import fault_of
from service.dashboard.filling import beyond_the_form, filled
from service.dashboard.pages import Form, go_to, page_router, render
from service.dashboard.question import chosen, columns_for, conditions, job_request, request_body, spec_request
from service.datasets import service as datasets
from service.dependencies import ContextDep, SessionDep
from service.jobs import store, submission
from service.jobs.schemas import JobRequest
from service.mdps import service as mdps
from service.mdps.tables import MdpRow
from service.problems import invalid
from service.processes.offload import offload
from service.settings import Settings

router = page_router()

KEPT = ("method", "seed", "goal")  # when another layout is chosen


@router.get("/datasets/{id}")
async def dataset_page(id: str, context: ContextDep, like: str | None = None) -> Response:
    """The form starts from what the rows suggest, or from the question of the job `like`."""
    earlier = await run_in_threadpool(_earlier, context, like)
    drawn = await offload(context.settings, _draw, context.settings, id, None, earlier)
    left_out = beyond_the_form(earlier, drawn["dataset"].roles) if earlier else []
    return render("dataset.html", left_out=left_out, words=fields, **drawn)


@router.post("/datasets/{id}/fields")
async def fields_fragment(id: str, form: Form, context: ContextDep) -> Response:
    drawn = await offload(context.settings, _draw, context.settings, id, str(form), None)
    return render("_fields.html", words=fields, **drawn)


def _earlier(context: Context, job: str | None) -> Question | None:
    request = store.get_job_in_brief(context, job).request if job else None
    return request.question if isinstance(request, JobRequest) else None


def _draw(settings: Settings, id: str, contents: str | None, earlier: Question | None) -> dict[str, Any]:
    """What the template of the fields needs. It reads the rows, so it runs in a helper process."""
    context = shared_context(settings)
    row = datasets.find(context, id)
    table = datasets.open_table(context.storage, row)
    form = _contents(table, QueryParams(contents or ""), earlier)
    columns = columns_for(table.info, form["layout"])
    listed = [*chosen(form, "action", columns), *chosen(form, "rule_column", columns)]
    labels = {column.name: labels_of(table, column.name) for column in listed if table.find(column.name)}
    actions = next((labels.get(column.name, []) for column in chosen(form, "action", columns)), [])
    shown = {"form": form, "columns": columns, "labels": labels, "actions": actions, "conditions": conditions(form)}
    return shown | {"dataset": datasets.show(row)}


def _contents(table: Table, form: QueryParams, earlier: Question | None) -> QueryParams:
    """Roles are proposed at first, and again for another layout."""
    if earlier:
        return filled(earlier, columns_for(table.info, earlier.columns.layout), step_of(table, earlier.columns))
    if form.get("layout", "") == form.get("drawn_for"):
        return form
    found = propose(table, Columns.model_validate({"layout": form.get("layout")}).layout)
    asked = {"gamma": found.gamma, "columns": found.columns, "options": {"horizon": found.horizon}}
    proposed = filled(Question.model_validate(asked), columns_for(table.info, found.columns.layout), found.step)
    return QueryParams([*proposed.multi_items(), *((field, form[field]) for field in KEPT if field in form)])


@router.get("/mdps/{id}")
def spec_page(id: str, context: ContextDep, session: SessionDep, like: str | None = None) -> Response:
    spec, earlier = mdps.show(MdpRow.get(session, id)), _earlier(context, like)
    start = {"gamma": GAMMA if spec.gamma is None else spec.gamma, "method": "exact" if spec.states else "kbb"}
    form = filled(earlier or Question.model_validate(start), [])
    return render("spec.html", spec=spec, form=form, left_out=beyond_the_form(earlier) if earlier else [], words=fields)


@router.post("/mdps/{id}/fields")
def spec_fields_fragment(id: str, form: Form, session: SessionDep) -> Response:
    return render("_spec_fields.html", spec=mdps.show(MdpRow.get(session, id)), form=form, words=fields)


@router.post("/datasets/{id}/check")
@router.post("/mdps/{id}/check")
async def check_fragment(id: str, form: Form, request: Request, context: ContextDep) -> Response:
    async def check(wanted: JobRequest) -> Response:
        found, calls = await submission.check(context, wanted), [curl(request, "/jobs", body=request_body(wanted))]
        step = fields.STEP_NAMES[form["step"]] if form.get("step") in STEPS else None
        return render("_check.html", asked=found.request, usage=found.data, step=step, form=form, calls=calls)

    return await _answer(context, id, form, check)


@router.post("/datasets/{id}/jobs")
@router.post("/mdps/{id}/jobs")
async def start_page(id: str, form: Form, context: ContextDep) -> Response:
    async def start(wanted: JobRequest) -> Response:
        return go_to(f"/jobs/{(await submission.submit(context, wanted)).id}")

    return await _answer(context, id, form, start)


async def _answer(context: Context, id: str, form: Form, act: Callable[[JobRequest], Awaitable[Response]]) -> Response:
    """Act on the form's request, or say what is wrong with it in the form's own words."""
    dataset = None if id.startswith(MdpRow.prefix) else await run_in_threadpool(_dataset, context, id)
    try:
        return await act(await run_in_threadpool(job_request, form, id, dataset) if dataset else spec_request(form, id))
    except (InputError, ValidationError) as error:
        refusal = invalid(error) if isinstance(error, ValidationError) else error
        if refusal.code == "unanswered":
            raise
        columns = columns_for(dataset, form.get("layout")) if dataset else []
        return render("_fault.html", 422, fault=fault_of(refusal, form, columns), words=fields)


def _dataset(context: Context, id: str) -> datasets.Dataset:
    return datasets.show(datasets.find(context, id))
