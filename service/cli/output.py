"""Writing results where the user asked for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` only once it is whole, so that a failure loses no earlier file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(batches: Iterable[pa.RecordBatch], path: Path | None) -> int:
    """Write to a file, or as CSV to standard output. Returns the rows."""
    from kbb.tables import write_table

    if path is None:
        return write_table(batches, sys.stdout.buffer, "csv")
    with replacing(path) as draft:
        return write_table(batches, draft, table_format(path))


def print_json_rows(batches: Iterable[pa.RecordBatch]) -> None:
    """One JSON array with a row on each line, in bounded memory. NaN becomes null."""
    import orjson

    separator = b"["
    for batch in batches:
        for row in batch.to_pylist():
            sys.stdout.buffer.write(separator + orjson.dumps(row, default=str))
            separator = b",\n"
    sys.stdout.buffer.write(b"]\n")
