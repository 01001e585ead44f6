"""A table's first rows as JSON values, so that its owner can see how they were understood."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.info import ColumnInfo
from kbb.tables.table import Table

_ROWS = 10
_CHARACTERS = 200


def preview(table: Table) -> list[dict[str, Any]]:
    head = next(table.slices(_ROWS))
    columns = [_shown(head, column) for column in head.info.columns]
    return [dict(zip(head.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _shown(head: Table, column: ColumnInfo) -> Iterable[Any]:
    """Numbers and flags as they were understood; anything else, and cells that were not, as text."""
    if column.type in ("number", "flag"):
        with suppress(InputError):
            values = head.numbers(column.name).tolist()
            if not any(abs(value) > 2**53 for value in values):
                return [_json_value(value, column) for value in values]
    texts = head.column(column.name).cast(pa.string()).to_pylist()
    return [text and text[:_CHARACTERS] for text in texts]


def _json_value(value: float, column: ColumnInfo) -> bool | int | float | None:
    if math.isnan(value):
        return None
    if column.type == "flag":
        return bool(value)
    return int(value) if value.is_integer() else value
