"""Adding and deleting resources, in an order that never leaves a row without its file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from pydantic import BaseModel
from sqlalchemy.orm import Session

from service import files
from service.context import Context
from service.database import FileResource, Resource
from service.jobs.store import refuse_if_needed
from service.processes.offload import offload

Row = TypeVar("Row", bound=FileResource)


async def add(
    context: Context,
    table: type[Row],
    name: str,
    make: Callable[..., BaseModel],
    *arguments: Any,
    link: Callable[[Session, Row], None] = lambda session, row: None,
) -> Row:
    """Store the file that `make(destination, *arguments)` writes in a helper process, with the info that it returns.

    `link` ties the new row to others, in the transaction that adds it.
    """
    async with contextmanager_in_threadpool(context.storage.scratch()) as folder:
        info = await offload(context.settings, make, folder / "made", *arguments)
        row = table(id=table.new_id(), name=name, info=info.model_dump(mode="json"))
        await run_in_threadpool(_keep, context, row, folder / "made", link)
    return row


def _keep(context: Context, row: Row, file: Path, link: Callable[[Session, Row], None]) -> None:
    files.expect(context, row.file_key)
    with files.removed_on_error(context, row.file_key):
        context.storage.put(file, row.file_key)
        with context.database.session() as session:
            files.adopt(session, row.file_key)
            link(session, row)
            session.add(row)


def delete(context: Context, table: type[Resource], id: str) -> None:
    """Delete a dataset, MDP or model, unless an unfinished job needs it."""
    with context.database.session() as session:
        row = table.hold(session, id)
        refuse_if_needed(session, id)
        keys = row.unshared_keys(session) if isinstance(row, FileResource) else []
        session.delete(row)
        for key in keys:
            files.release(session, key)
    for key in keys:
        files.remove(context, key)
    context.database.shrink()
