"""Parquet and Arrow files."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kbb.tables.options import ReadLimits
from kbb.tables.readers.archives import check_unpacked
from kbb.tables.readers.arrow_sizes import unpacked_sizes
from kbb.tables.readers.source import BATCH_BYTES, gathered

_PART = "The size in bytes of one part of the file"


def parquet_batches(file: pa.NativeFile, limits: ReadLimits) -> Iterator[pa.Table]:
    with file:
        metadata = pq.read_metadata(file)
        limits.check("columns", metadata.num_columns, "The number of columns")
        size = _declared_bytes(metadata, limits)
        rows = max(1, BATCH_BYTES * metadata.num_rows // max(size, 1))
        # One long text repeated is tiny on disk. Read as a dictionary, it can be measured before it is spelled out.
        schema = metadata.schema.to_arrow_schema()
        texts = [column.name for column in schema if column.type in (pa.string(), pa.large_string())]
        reader = pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=texts,
            buffer_size=2**16,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        for batch in _measured(reader.iter_batches(rows, use_threads=False), file.size(), limits):
            columns = zip(schema.names, batch.columns, strict=True)
            yield pa.table(
                [cells.cast(pa.string()) if name in texts else cells for name, cells in columns], schema.names
            )


def _declared_bytes(metadata: pq.FileMetaData, limits: ReadLimits) -> int:
    size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            limits.check("memory_bytes", chunk.total_uncompressed_size, _PART)
            limits.check("columns", chunk.num_values // max(group.num_rows, 1), "The mean length of a column's lists")
            size += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
    limits.check("decompressed_bytes", size, "The size in bytes of the file's content")
    return size


def arrow_batches(file: pa.NativeFile, limits: ReadLimits) -> Iterator[pa.Table]:
    with file:
        is_file = file.read(6) == b"ARROW1"
        file.seek(0)
        sizes = list(unpacked_sizes(file, indexed=is_file))
        limits.check("memory_bytes", max(sizes, default=0), _PART)
        check_unpacked(sum(sizes), file.size(), limits)
        file.seek(0)
        reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        limits.check("columns", len(reader.schema), "The number of columns")
        yield from gathered(_measured(batches, file.size(), limits))


def _measured(batches: Iterable[pa.RecordBatch], packed: int, limits: ReadLimits) -> Iterator[pa.RecordBatch]:
    total = 0
    for batch in batches:
        batch.validate(full=True)
        size = sum(map(_spelled_out_bytes, batch.columns))
        total += size
        limits.check("memory_bytes", size, _PART)
        check_unpacked(total, packed, limits)
        yield batch


def _spelled_out_bytes(cells: pa.Array) -> int:
    if pa.types.is_dictionary(cells.type) and cells.type.value_type in (pa.string(), pa.large_string(), pa.binary()):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py()
    return max(cells.nbytes, len(cells))
