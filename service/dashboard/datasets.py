"""Uploading a log, and asking a question of it."""

from __future__ import annotations

from pathlib import Path

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from kbb import examples, tables
from kbb.data.roles import as_list
from kbb.question import Question
from service import resources
from service.context import Context
from service.dashboard.curl import curl
from service.dashboard.pages import Form, go_to, page_router, render
from service.dashboard.question import beyond_the_form, job_request, request_body
from service.datasets.routes import create_dataset
from service.datasets.service import Dataset, show, table_info
from service.datasets.tables import DatasetRow
from service.dependencies import ContextDep, SessionDep
from service.jobs import store, submission
from service.jobs.schemas import JobRequest
from service.jobs.tables import JobRow

router = page_router("/datasets")

EXAMPLE_ROLES: dict[str, str | list[str]] = {
    "state": ["engagement", "tenure", "plan"],
    "reward": "revenue",
    "action": "offer",
    "terminal": "churned",
    "episode": "customer",
    "time": "month",
}


@router.post("")
async def upload_page(request: Request, context: ContextDep) -> Response:
    return go_to(f"/datasets/{(await create_dataset(request, context)).id}")


@router.post("/example")
async def example_page(context: ContextDep) -> Response:
    return go_to(f"/datasets/{(await resources.add(context, DatasetRow, 'subscribers', _store_example)).id}")


def _store_example(destination: Path) -> tables.TableInfo:
    return tables.store(examples.subscribers(), destination, EXAMPLE_ROLES)


@router.get("/{id}")
def dataset_page(id: str, session: SessionDep, like: str | None = None) -> Response:
    """The form starts from the roles that the names suggest, or from the question of the job `like`."""
    dataset = show(DatasetRow.get(session, id))
    earlier = store.show_in_brief(session, JobRow.get(session, like)).request if like else None
    question = earlier if isinstance(earlier, JobRequest) else _suggested(dataset)
    left_out = beyond_the_form(question, dataset.roles)
    return render("dataset.html", dataset=dataset, question=question, left_out=left_out, as_list=as_list)


def _suggested(dataset: Dataset) -> Question:
    return Question.model_validate({"gamma": 0.98, "columns": dataset.roles})


@router.post("/{id}/check")
async def check_fragment(id: str, form: Form, request: Request, context: ContextDep) -> Response:
    wanted = await run_in_threadpool(_job_request, context, id, form)
    usage = (await submission.check(context, wanted)).data
    return render("_check.html", usage=usage, calls=[curl(request, "/jobs", body=request_body(wanted))])


@router.post("/{id}/jobs")
async def start_page(id: str, form: Form, context: ContextDep) -> Response:
    job = await submission.submit(context, await run_in_threadpool(_job_request, context, id, form))
    return go_to(f"/jobs/{job.id}")


def _job_request(context: Context, id: str, form: Form) -> JobRequest:
    with context.database.session() as session:
        return job_request(form, id, table_info(DatasetRow.get(session, id)).names)


@router.post("/{id}/delete")
def delete_dataset_page(id: str, context: ContextDep) -> Response:
    resources.delete(context, DatasetRow, id)
    return go_to("/")
