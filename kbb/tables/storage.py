"""The stored form of a table: a Parquet file of plain columns, and one more for each time that it was appended to."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kbb.errors import InputError
from kbb.tables.cells import NO_VALUE, is_among
from kbb.tables.info import LINE


class Stored:
    """Stored files, read as one table whose types are the widest of theirs."""

    def __init__(self, files: Sequence[Path | pa.NativeFile]) -> None:
        # With its default buffering, Parquet would hold a whole file while `batches` goes through it.
        self._files = [pq.ParquetFile(file, pre_buffer=False) for file in files]
        self._schemas = [file.schema_arrow for file in self._files]

    @cached_property
    def schema(self) -> pa.Schema:
        """A column that some file leaves empty has the type that the others give it."""
        if len(self._files) == 1:
            return self._schemas[0]
        fields = {field.name: field for schema in self._schemas for field in schema}
        for name in fields:
            having = [at for at, schema in enumerate(self._schemas) if name in schema.names]
            if len({self._schemas[at].field(name).type for at in having}) > 1:
                filled = [at for at in having if is_filled(self._own(at, name))] or having[:1]
                types = [pa.schema([self._schemas[at].field(name)]) for at in filled]
                fields[name] = pa.unify_schemas(types, promote_options="permissive").field(0)
        return pa.schema(fields.values())

    def column(self, name: str) -> pa.ChunkedArray:
        field = self.schema.field(name)
        parts = (_as(self._own(at, field.name), field) for at in range(len(self._files)))
        return pa.chunked_array([chunk for cells in parts for chunk in cells.chunks], field.type)

    def batches(self, rows: int) -> Iterator[pa.Table]:
        schema = self.schema
        for file in self._files:
            for batch in map(pa.table, file.iter_batches(rows)):
                cells = dict(zip(batch.column_names, batch.columns, strict=True))
                absent = pa.chunked_array([pa.nulls(batch.num_rows)])
                yield pa.table([_as(cells.get(field.name, absent), field) for field in schema], schema.names)

    def _own(self, at: int, name: str) -> pa.ChunkedArray:
        """Parquet takes a dot in a name for a path, so columns are read by position."""
        file, position = self._files[at], self._schemas[at].get_field_index(name)
        return (
            file.reader.read_column(position) if position >= 0 else pa.chunked_array([pa.nulls(file.metadata.num_rows)])
        )


def is_filled(cells: pa.ChunkedArray) -> bool:
    if pa.types.is_string(cells.type):
        return not is_among(cells.drop_null().unique(), NO_VALUE).all()
    return not pc.all(cells.is_null(nan_is_null=True)).as_py()


def _as(cells: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    if cells.type == field.type:
        return cells
    if not is_filled(cells):
        return pa.chunked_array([pa.nulls(len(cells), field.type)])
    with widening():
        return cells.cast(field.type)


@contextmanager
def widening() -> Iterator[None]:
    """Report parts whose types have no common one that keeps every value, such as long ids and floats."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        detail = f"The parts' types cannot be joined without loss ({str(error)[:200]}). Export all parts alike."
        raise InputError("part_mismatch", detail) from error


def write_stored(batches: Iterable[pa.Table], scratch: Path) -> Path:
    """Write the batches to a new file in `scratch`.

    A later batch may bring a new column, as JSON records do. Each run of like batches is written by
    itself, and only if there are several are they read again and joined.
    """
    parts = [
        _write(run, schema, scratch / f"part-{index}.parquet")
        for index, (schema, run) in enumerate(groupby(batches, key=lambda batch: batch.schema))
    ]
    if len(parts) == 1:
        return parts[0]
    with widening():
        schema = pa.unify_schemas([pq.read_schema(part) for part in parts], promote_options="permissive")
        return _write(_widened(parts, schema), schema, scratch / "joined.parquet")


def _write(batches: Iterable[pa.Table], schema: pa.Schema, path: Path) -> Path:
    # Compression, dictionaries and statistics would each cost about as much as parsing a CSV file.
    settings = {
        "compression": "none" if LINE in schema.names else "lz4",
        "use_dictionary": False,
        "write_statistics": False,
    }
    with pq.ParquetWriter(path, schema, **settings) as writer, ThreadPoolExecutor(1) as pool:
        written = pool.submit(lambda: None)
        for batch in batches:
            written.result()
            written = pool.submit(writer.write_table, batch)
        written.result()
    return path


def _widened(parts: list[Path], schema: pa.Schema) -> Iterator[pa.Table]:
    for part in parts:
        with pq.ParquetFile(part, pre_buffer=False) as file:
            for index in range(file.num_row_groups):
                both = [schema.empty_table(), file.read_row_group(index)]
                yield pa.concat_tables(both, promote_options="permissive")
