"""The stored form of a table: one Parquet file of plain columns."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kbb.tables.info import LINE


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
