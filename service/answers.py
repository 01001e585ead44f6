"""Stored resources and files as answers, in little time and memory whatever their size.

Each resource has one large column, such as a job's request with a table of a million states. Parsing that would stall
the process, so past a size it goes into the answer as the text that was stored.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

import orjson
import pyarrow as pa
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from sqlalchemy import ColumnElement, Text, case, cast, func, select
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.orm import InstrumentedAttribute, Session, defer
from sqlalchemy.orm.attributes import set_committed_value

from service.database import Database, Resource
from service.pagination import Cursor
from service.settings import MB

Table = TypeVar("Table", bound=Resource)

JSON = "application/json"
PARSED_BYTES = 128 * 1024
BRIEF_BYTES = 1 * MB
PIECE_BYTES = 4 * MB


@dataclass(frozen=True)
class View(Generic[Table]):
    """How the rows of one table are shown."""

    table: type[Table]
    large_column: InstrumentedAttribute[dict[str, Any]]
    show: Callable[[Table], BaseModel]
    show_large: Callable[[Table, str], bytes]  # takes the large column's text, and gives the same JSON as `show`

    def item(self, session: Session, id: str) -> bytes:
        found = self._newest(session, self.table.id == id)
        if found is None:
            raise self.table.missing(id)
        return self._json(*found)

    def answer(self, database: Database, id: str, status: int = 200) -> Response:
        with database.session() as session:
            return Response(self.item(session, id), status, media_type=JSON)

    def page(self, database: Database, cursor: Cursor, *where: ColumnElement[bool]) -> Response:
        """A `Page`. Its first piece is made before the answer begins, so that an error can still be a problem."""
        pieces = self._pieces(database, cursor, where)
        return StreamingResponse(chain([next(pieces)], pieces), media_type=JSON)

    def _pieces(self, database: Database, cursor: Cursor, where: tuple[ColumnElement[bool], ...]) -> Iterator[bytes]:
        """No session stays open while the client reads."""
        piece, after, count, ended = bytearray(b'{"data":['), cursor.after, 0, False
        while not ended:
            with database.session() as session:
                while not ended and len(piece) < PIECE_BYTES:
                    found = self._newest(session, *where, *([self.table.id < after] if after else []))
                    if found is None or count == cursor.limit:
                        piece += b'],"has_more":%s}' % orjson.dumps(found is not None)
                        ended = True
                    else:
                        piece += (b"," if count else b"") + self._json(*found)
                        after, count = found[0].id, count + 1
            yield bytes(piece)
            piece.clear()

    def _newest(self, session: Session, *where: ColumnElement[bool]) -> tuple[Table, str] | None:
        query = select(self.table, cast(self.large_column, Text)).options(defer(self.large_column))
        found = session.execute(query.where(*where).order_by(self.table.id.desc()).limit(1)).first()
        return (found[0], found[1]) if found else None

    def _json(self, row: Table, text: str) -> bytes:
        if len(text) > PARSED_BYTES:
            return self.show_large(row, text)
        set_committed_value(row, self.large_column.key, json.loads(text))
        return self.show(row).model_dump_json().encode()


def joined(stored: str, **fields: Any) -> bytes:
    """The text of a JSON object, with further fields."""
    return b"".join([orjson.dumps(fields, option=orjson.OPT_UTC_Z)[:-1], b",", memoryview(stored.encode())[1:]])


def file_answer(file: pa.NativeFile, media_type: str, headers: Mapping[str, str] | None = None) -> StreamingResponse:
    """The file's content, a piece at a time. It is closed afterwards."""

    def pieces() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(PIECE_BYTES), b"")

    return StreamingResponse(pieces(), 200, {"Content-Length": str(file.size()), **(headers or {})}, media_type)


def in_brief(session: Session, row: Resource, name: str, *to_policy: str) -> dict[str, Any]:
    """A row's large column, for a page that only names the policy in it. The database empties a very large table."""
    column, path = getattr(type(row), name), (*to_policy, "probabilities")
    if session.get_bind().dialect.name == "sqlite":
        emptied = func.json_replace(column, ".".join(("$", *path)), func.json_object())
    else:
        emptied = func.jsonb_set(cast(column, JSONB), cast(list(path), ARRAY(Text)), func.jsonb_build_object())
    text = cast(column, Text)
    is_table = text.contains('{"kind": "table", "probabilities": {')  # cheaper than having it parsed a second time
    brief = case((func.length(text) <= BRIEF_BYTES, text), (is_table, cast(emptied, Text)), else_=text)
    found = session.scalar(select(brief).where(type(row).id == row.id))
    if found is None:
        raise row.missing(row.id)
    return json.loads(found)
