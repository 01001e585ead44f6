"""Writing results for users: CSV that is safe to open in a spreadsheet, Parquet and Arrow."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

OutputFormat = Literal["csv", "parquet", "arrow"]

_WRITERS = {"csv": pyarrow.csv.CSVWriter, "parquet": pq.ParquetWriter, "arrow": pa.ipc.new_stream}
_FORMULA = r"^([\t\r\n]|\s*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}])"
_SIGNED_NUMBER = r"^[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def write_table(
    batches: Iterable[pa.RecordBatch | pa.Table], destination: Path | BinaryIO | pa.NativeFile, format: OutputFormat
) -> int:
    """Write one or more batches of one schema, Arrow as an IPC stream, and return the number of rows."""
    parts = map(_without_formulas, batches) if format == "csv" else iter(batches)
    first, rows = next(parts), 0
    with _WRITERS[format](str(destination) if isinstance(destination, Path) else destination, first.schema) as writer:
        for part in chain([first], parts):
            writer.write(part)
            rows += part.num_rows
    return rows


def _without_formulas(batch: pa.RecordBatch | pa.Table) -> pa.Table:
    names = _as_text(pa.array(batch.schema.names, pa.string())).to_pylist()
    return pa.table([_as_text(column) for column in batch.columns], names=names)


def _as_text(cells: pa.Array) -> pa.Array:
    """A leading apostrophe makes a spreadsheet show a cell that it would otherwise run."""
    if pa.types.is_primitive(cells.type):
        return cells
    cells = cells.cast(pa.string())
    runs = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _SIGNED_NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
