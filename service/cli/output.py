"""Writing a table where the user asked for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import pyarrow as pa

    from kbb.tables.output import OutputFormat

FORMATS: dict[str, OutputFormat] = {".csv": "csv", ".parquet": "parquet", ".arrow": "arrow"}


def table_format(path: Path | None) -> OutputFormat:
    suffix = path.suffix.lower() if path else ".csv"
    if suffix not in FORMATS:
        raise click.UsageError(f"The name {path} must end in one of {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def write(batches: Iterable[pa.RecordBatch], path: Path | None) -> int:
    """Write to a file, which appears whole or not at all, or as CSV to standard output. Returns the rows."""
    from kbb.tables import write_table

    if path is None:
        return write_table(batches, sys.stdout.buffer, "csv")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        rows = write_table(batches, draft, table_format(path))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return rows


def print_json_rows(batches: Iterable[pa.RecordBatch]) -> None:
    """One JSON array with a row on each line, in bounded memory. NaN becomes null."""
    import orjson

    separator = b"["
    for batch in batches:
        for row in batch.to_pylist():
            sys.stdout.buffer.write(separator + orjson.dumps(row, default=str))
            separator = b",\n"
    sys.stdout.buffer.write(b"]\n")
