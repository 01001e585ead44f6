"""Taking in a file, as a dataset or as a spec, adding rows to it, and deleting it."""

from __future__ import annotations

from pathlib import Path

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from kbb import examples, tables
from kbb.errors import InputError, LimitError
from kbb.mdp.recognition import lists_entries, may_be_spec
from kbb.tables import ReadOptions
from service import resources
from service.context import Context
from service.dashboard.pages import go_to, page_router
from service.datasets import uploading
from service.datasets.service import table_info
from service.datasets.tables import DatasetRow
from service.dependencies import ContextDep
from service.mdps.service import import_file
from service.mdps.tables import MdpRow
from service.uploads import Upload, receive_upload

router = page_router()


@router.post("/datasets")
async def upload_page(request: Request, context: ContextDep) -> Response:
    """A file is a dataset, unless it may be a spec and imports as one. Several files are a dataset's parts."""
    async with receive_upload(request, several=True) as upload:
        if len(upload.files) > 1:
            return go_to(f"/datasets/{(await uploading.create(context, upload)).id}")
        try:
            dataset = await uploading.create(context, upload)
        except InputError as error:
            if isinstance(error, LimitError) or not (spec := await _as_spec(context, upload, no_log=True)):
                raise
            return spec
        info, is_log = table_info(dataset), False
        try:
            spec = (
                await _as_spec(context, upload, no_log=info.rows == 1 or lists_entries(info))
                if may_be_spec(info)
                else None
            )
            is_log = spec is None
        except InputError as error:
            remedy = " If this is a log and no spec, name its column of probabilities `propensity`."
            raise InputError(error.code, error.detail + remedy * lists_entries(info)) from None
        finally:
            if not is_log:
                await run_in_threadpool(resources.delete, context, DatasetRow, dataset.id)
    return spec or go_to(f"/datasets/{dataset.id}")


async def _as_spec(context: Context, upload: Upload, no_log: bool) -> Response | None:
    """The way to the spec's page, or None if the file is no spec. A faulty spec is refused if it can be no log."""
    arguments = (upload.path, upload.name, upload.options(ReadOptions), context.settings)
    try:
        return go_to(f"/mdps/{(await resources.add(context, MdpRow, upload.name, import_file, *arguments)).id}")
    except InputError as error:
        if no_log and error.code != "not_an_mdp":
            raise
        return None


@router.post("/datasets/{id}/append")
async def append_page(id: str, request: Request, context: ContextDep) -> Response:
    return go_to(f"/datasets/{(await uploading.append(context, id, request)).id}")


@router.post("/datasets/example")
async def example_page(context: ContextDep) -> Response:
    return go_to(f"/datasets/{(await resources.add(context, DatasetRow, 'subscribers', _store_example)).id}")


def _store_example(destination: Path) -> tables.TableInfo:
    return tables.store(examples.subscribers(), destination)


@router.post("/datasets/{id}/delete")
def delete_dataset_page(id: str, context: ContextDep) -> Response:
    resources.delete(context, DatasetRow, id)
    return go_to("/")


@router.post("/mdps/{id}/delete")
def delete_spec_page(id: str, context: ContextDep) -> Response:
    resources.delete(context, MdpRow, id)
    return go_to("/")
