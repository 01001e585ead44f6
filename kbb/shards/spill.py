"""A table's rows on disk, grouped by a hash of their episode.

The table is read once, a piece at a time. Each piece becomes an Arrow file with one batch for each shard, so a shard
is one batch from every file, and keeps the table's order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import fs

from kbb.arrays import Ints
from kbb.errors import InputError
from kbb.tables import Table, TableInfo
from kbb.tables.info import ROW

PIECE_BYTES = 96 * 2**20
SLICE_CELLS = 2_000_000


@dataclass(frozen=True)
class Shards:
    files: fs.FileSystem
    paths: list[str]
    info: TableInfo
    sizes: Ints  # (shards,) rows

    def __len__(self) -> int:
        return len(self.sizes)

    def table(self, shard: int) -> Table:
        return Table(
            pa.Table.from_batches([self._batch(path, shard) for path in self.paths]).combine_chunks(), self.info
        )

    def _batch(self, path: str, shard: int) -> pa.RecordBatch:
        try:
            with self.files.open_input_file(path) as file:
                return pa.ipc.open_file(file).get_batch(shard)
        except FileNotFoundError:
            remedy = "Give `scratch`, or KBB_STORAGE_URL, a place that every Dask worker reaches by the same name."
            raise InputError("shards_out_of_reach", f"A worker cannot find the shards in {path!r}. {remedy}") from None


def spill(
    table: Table, episode: str | None, count: int, files: fs.FileSystem, folder: str, on_rows: Callable[[int], None]
) -> Shards:
    """Without an `episode` column, each row is placed by itself."""
    paths, sizes = list[str](), np.zeros(count, np.int64)
    for piece, places in _pieces(table, episode, count):
        paths.append(f"{folder}/{len(paths)}.arrow")
        grouped, own = piece.take(np.argsort(places, kind="stable")), np.bincount(places, minlength=count)
        (batch,) = grouped.combine_chunks().to_batches()
        with files.open_output_stream(paths[-1]) as file, pa.ipc.new_file(file, piece.schema) as writer:
            for end, size in zip(own.cumsum(), own, strict=True):
                writer.write_batch(batch.slice(end - size, size))
        sizes += own
        on_rows(int(sizes.sum()))
    return Shards(files, paths, table.info, sizes)


def _pieces(table: Table, episode: str | None, count: int) -> Iterator[tuple[pa.Table, Ints]]:
    held, places, size, rows = [], [], 0, 0
    for part in table.slices(SLICE_CELLS // len(table.names)):
        held.append(cells := part.numbered())
        keys = _hashed(part.labels(episode)) if episode else cells[ROW].to_numpy().astype(np.uint64)
        places.append((_mixed(keys) % np.uint64(count)).astype(np.min_scalar_type(count)))  # narrow keys sort by radix
        size, rows = size + cells.nbytes, rows + part.rows
        if size >= PIECE_BYTES or rows == table.rows:
            yield pa.concat_tables(held), np.concatenate(places)
            held, places, size = [], [], 0


def _hashed(labels: pa.Array) -> np.ndarray:
    """A polynomial hash of each label's bytes, so that an id has one shard whatever the file's format."""
    labels = labels.fill_null("").cast(pa.large_string())
    offsets = np.frombuffer(labels.buffers()[1], np.int64)[labels.offset :][: len(labels) + 1]
    text, keys = np.frombuffer(labels.buffers()[2] or b"", np.uint8), np.zeros(len(labels), np.uint64)
    starts, lengths = offsets[:-1], np.diff(offsets)
    for at in range(int(lengths.max(initial=0))):
        rows = slice(None) if at < lengths.min() else np.flatnonzero(lengths > at)
        keys[rows] = keys[rows] * np.uint64(1_000_003) + text[starts[rows] + at]
    return keys


def _mixed(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, after which ids that are close together fall in unrelated shards."""
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> np.uint64(31)
