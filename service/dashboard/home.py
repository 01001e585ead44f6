"""The first page: a place to drop a file, and what is already stored."""

from __future__ import annotations

from typing import TypeVar

from fastapi import Request, Response
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from kbb.tables import ReadOptions
from service.dashboard.curl import curl
from service.dashboard.pages import page_router, render
from service.dashboard.runs import Run
from service.database import Resource
from service.datasets.tables import DatasetRow
from service.dependencies import SessionDep
from service.jobs.tables import JobRow
from service.mdps.tables import MdpRow
from service.models.tables import ModelRow
from service.pagination import Cursor, paginate

router = page_router()

Row = TypeVar("Row", bound=Resource)

SHOWN = 10


@router.get("/")
def home_page(request: Request, session: SessionDep) -> Response:
    jobs, older_jobs = _newest(request, session, JobRow)
    datasets, older_datasets = _newest(request, session, DatasetRow)
    specs, older_specs = _newest(request, session, MdpRow)
    without_job = ~select(JobRow).where(JobRow.id == ModelRow.job).exists()
    models, older_models = _newest(request, session, ModelRow, without_job)
    return render(
        "home.html",
        runs=[Run.of(session, row) for row in jobs],
        read_options=ReadOptions.model_fields,
        datasets=datasets,
        specs=specs,
        models=models,
        older={"runs": older_jobs, "datasets": older_datasets, "specs": older_specs, "models": older_models},
        calls=[curl(request, "/datasets", file="log.csv"), curl(request, "/jobs")],
    )


def _newest(
    request: Request, session: Session, table: type[Row], *where: ColumnElement[bool]
) -> tuple[list[Row], str | None]:
    """A page of one list, and the address of its next page. Each list has its own cursor in the query."""
    name = table.__tablename__
    page = paginate(session, table, Cursor(SHOWN, request.query_params.get(name)), lambda row: row, *where)
    return page.data, f"/?{name}={page.data[-1].id}#{name}" if page.has_more else None
