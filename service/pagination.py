"""Lists, newest first, by `limit` and `after`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from service.database import Resource

Item = TypeVar("Item")
Row = TypeVar("Row", bound=Resource)


class Page(BaseModel, Generic[Item]):
    """A page of a list, newest first."""

    data: list[Item] = Field(description="The items, newest first.")
    has_more: bool = Field(description="Whether more follow. Pass the last item's `id` as `after` to get them.")


@dataclass
class Cursor:
    limit: Annotated[int, Query(ge=1, le=100, description="The most items to return.")] = 20
    after: Annotated[str | None, Query(description="The `id` of the last item of the page before.")] = None


CursorDep = Annotated[Cursor, Depends()]


def paginate(
    session: Session, table: type[Row], cursor: Cursor, show: Callable[[Row], Item], *where: ColumnElement[bool]
) -> Page[Item]:
    query = select(table).where(*where).order_by(table.id.desc()).limit(cursor.limit + 1)
    if cursor.after:
        query = query.where(table.id < cursor.after)
    rows = session.scalars(query).all()
    return Page(data=[show(row) for row in rows[: cursor.limit]], has_more=len(rows) > cursor.limit)
