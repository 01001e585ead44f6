"""From an upload to a dataset, for the API and the dashboard."""

from __future__ import annotations

from functools import partial

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from kbb.tables import ReadOptions
from service import resources
from service.context import Context
from service.datasets.service import find, follow, ingest, ingest_after
from service.datasets.tables import DatasetRow
from service.uploads import Upload, receive_upload


async def create(context: Context, upload: Upload) -> DatasetRow:
    arguments = upload.source, upload.name, upload.options(ReadOptions), context.settings.read_limits
    return await resources.add(context, DatasetRow, upload.name, ingest, *arguments)


async def append(context: Context, id: str, request: Request) -> DatasetRow:
    """A new dataset, of this one's rows and then those that the request uploads."""
    earlier = await run_in_threadpool(find, context, id)
    async with receive_upload(request, several=True) as upload:
        arguments = upload.source, upload.name, upload.options(ReadOptions), context.settings, earlier
        link = partial(follow, id)
        return await resources.add(context, DatasetRow, earlier.name, ingest_after, *arguments, link=link)
