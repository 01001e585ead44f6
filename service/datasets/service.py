"""Datasets: reading an upload into the stored form, showing it, and opening it again."""

from __future__ import annotations

import threading
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import orjson
from cachetools import LRUCache, cached
from pydantic import Field
from sqlalchemy.orm import Session

from kbb import tables
from kbb.data import suggest_roles
from kbb.data.proposal import Proposal, propose
from kbb.question import Columns, Layout
from kbb.tables import ReadLimits, ReadOptions, Table, TableInfo
from service.answers import View, joined
from service.datasets.tables import DatasetRow
from service.settings import MB, Settings
from service.storage import Storage

if TYPE_CHECKING:
    from service.context import Context

Files = Path | dict[str, Path]  # one, or parts by their names

ROLES_CACHE_BYTES = 32 * MB


class Dataset(TableInfo):
    """A stored table, and how it was read. Roles belong to a job, so one dataset serves many questions."""

    id: str = Field(examples=["ds_066413b255d42555b7fa8dcc"])
    name: str = Field(description="The uploaded file's name.", examples=["log.csv"])
    created_at: datetime
    roles: Columns = Field(description="The roles that the format and the columns' names suggest.")


def show(row: DatasetRow) -> Dataset:
    info = table_info(row)
    return Dataset(id=row.id, name=row.name, created_at=row.created_at, roles=suggest_roles(info), **dict(info))


def _show_large(row: DatasetRow, info: str) -> bytes:
    roles = orjson.Fragment(_roles(row.id, info))
    return joined(info, id=row.id, name=row.name, created_at=row.created_at, roles=roles)


@cached(LRUCache(ROLES_CACHE_BYTES, getsizeof=len), key=lambda id, info: id, lock=threading.Lock())
def _roles(id: str, info: str) -> bytes:
    """As JSON. They take the most time in showing a wide table, and a dataset never changes."""
    return suggest_roles(TableInfo.model_validate_json(info)).model_dump_json().encode()


DATASETS = View(DatasetRow, DatasetRow.info, show, _show_large)


def table_info(row: DatasetRow) -> TableInfo:
    return TableInfo.model_validate(row.info)


def open_table(storage: Storage, row: DatasetRow) -> Table:
    return Table.open([storage.open(key) for key in row.file_keys], table_info(row))


def ingest(destination: Path, source: Files, name: str, options: ReadOptions, limits: ReadLimits) -> TableInfo:
    return tables.ingest(source, destination, name=name, options=options, limits=limits)


def ingest_after(
    destination: Path, source: Files, name: str, options: ReadOptions, settings: Settings, earlier: DatasetRow
) -> TableInfo:
    """Store the upload's rows, and describe them together with the `earlier` dataset's."""
    part = Table.open(destination, ingest(destination, source, name, options, settings.read_limits))
    return tables.appended(open_table(Storage(settings), earlier), part, (earlier.name, name))


def follow(earlier_id: str, session: Session, row: DatasetRow) -> None:
    """Share the earlier dataset's files, unless it was deleted while the upload was read."""
    earlier = DatasetRow.hold(session, earlier_id)
    row.family, row.earlier_keys = earlier.family, earlier.file_keys


def find(context: Context, id: str) -> DatasetRow:
    with context.database.session() as session:
        return DatasetRow.get(session, id)


def proposal_for(settings: Settings, row: DatasetRow, layout: Layout | None) -> Proposal:
    """It reads the rows, so it runs in a helper process."""
    return propose(open_table(Storage(settings), row), layout)
