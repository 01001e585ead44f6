from __future__ import annotations

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from kbb.data.proposal import Proposal
from kbb.question import Layout
from kbb.tables import ReadOptions
from service import resources
from service.bodies import api_router
from service.datasets import uploading
from service.datasets.service import DATASETS, Dataset, find, proposal_for, show
from service.datasets.tables import DatasetRow
from service.dependencies import ContextDep
from service.openapi import upload_body
from service.pagination import CursorDep, Page
from service.processes.offload import offload
from service.uploads import receive_upload

router = api_router("datasets")

FORMATS = (
    "CSV, TSV, Parquet, Arrow, JSON, JSON Lines or xlsx; gzipped text; or a Minari, d3rlpy, D4RL or RLlib file. "
    "For a table in parts, send a zip archive, or this field once for each part."
)


@router.post("", status_code=201, openapi_extra=upload_body("DatasetUpload", FORMATS, ReadOptions))
async def create_dataset(request: Request, context: ContextDep) -> Dataset:
    """Upload a table. The fields beside the file are only needed where a refusal asks for one."""
    async with receive_upload(request, several=True) as upload:
        return show(await uploading.create(context, upload))


@router.post("/{id}/append", status_code=201, openapi_extra=upload_body("DatasetUpload", FORMATS, ReadOptions))
async def append_to_dataset(id: str, request: Request, context: ContextDep) -> Dataset:
    """A new dataset, of this one's rows and then the upload's. They share stored files, and either may be deleted."""
    return show(await uploading.append(context, id, request))


@router.get("", response_model=Page[Dataset])
def list_datasets(context: ContextDep, cursor: CursorDep) -> Response:
    """List the datasets, newest first."""
    return DATASETS.page(context.database, cursor)


@router.get("/{id}", response_model=Dataset)
def get_dataset(id: str, context: ContextDep) -> Response:
    """A dataset's columns, its first rows, how it was parsed, and the suggested roles."""
    return DATASETS.answer(context.database, id)


@router.get("/{id}/proposal")
async def propose_question(id: str, context: ContextDep, layout: Layout | None = None) -> Proposal:
    """Guess a dataset's layout and roles from its rows, or its roles for one `layout`. Confirm them before a job."""
    row = await run_in_threadpool(find, context, id)
    return await offload(context.settings, proposal_for, context.settings, row, layout)


@router.delete("/{id}", status_code=204)
def delete_dataset(id: str, context: ContextDep) -> None:
    """Delete a dataset, unless an unfinished job needs it. The models fitted on it stay."""
    resources.delete(context, DatasetRow, id)
