"""From a file or a frame to a `Table`: in memory with `read`, or streamed into one stored file with `ingest`."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kbb.errors import InputError
from kbb.tables.conventions import describe
from kbb.tables.info import LINE, Hints, TableInfo
from kbb.tables.nesting import Expander
from kbb.tables.options import ReadLimits, ReadOptions
from kbb.tables.preview import preview
from kbb.tables.readers.frames import read_frame
from kbb.tables.readers.source import Source, Upload
from kbb.tables.storage import write_stored
from kbb.tables.survey import Survey
from kbb.tables.table import Table


def read(source: Any, options: ReadOptions | None = None, limits: ReadLimits | None = None) -> Table:
    """A file, a pandas, polars or Arrow table, a dict of columns or a list of rows, held in memory."""
    if isinstance(source, Table):
        return source
    options, limits = options or ReadOptions(), limits or ReadLimits()
    if not isinstance(source, str | PathLike):
        return _hold(_Pass(read_frame(source, limits), options, limits))
    path = Path(source)
    with TemporaryDirectory() as scratch:
        return _hold(_Pass(_open(Upload(path, path.name, options, limits, Path(scratch))), options, limits))


def ingest(
    source: Path, destination: Path, *, name: str, options: ReadOptions | None = None, limits: ReadLimits | None = None
) -> TableInfo:
    """Stream the file that a user called `name` into `destination`, which is written whole or not at all."""
    options, limits = options or ReadOptions(), limits or ReadLimits()
    with TemporaryDirectory(dir=destination.parent) as scratch:
        upload = Upload(source, name, options, limits, Path(scratch))
        return _keep(_Pass(_open(upload), options, limits), destination, Path(scratch))


def store(table: pa.Table, destination: Path, hints: Hints | None = None) -> TableInfo:
    """Store a table that is already in memory, as `ingest` stores a file."""
    source = read_frame(table, ReadLimits())
    source.hints.update(hints or {})
    with TemporaryDirectory(dir=destination.parent) as scratch:
        return _keep(_Pass(source, ReadOptions(), ReadLimits()), destination, Path(scratch))


def _open(upload: Upload) -> Source:
    # The parsers take a quarter of a second to import, which a process that only opens stored tables is spared.
    from kbb.tables.readers.choice import open_source

    return open_source(upload)


def _hold(reading: "_Pass") -> Table:
    data = pa.concat_tables(reading.batches(), promote_options="permissive")
    return Table(data, reading.finish(data))


def _keep(reading: "_Pass", destination: Path, scratch: Path) -> TableInfo:
    stored = write_stored(reading.batches(), scratch)
    with pq.ParquetFile(stored, pre_buffer=False) as file:
        info = reading.finish(file)
    stored.replace(destination)
    return info


class _Pass:
    """The one pass over a source, which learns about its columns while they go by."""

    def __init__(self, source: Source, options: ReadOptions, limits: ReadLimits) -> None:
        self.source, self.options, self.limits = source, options, limits
        self.expander = Expander(limits)
        self.surveys: defaultdict[str, Survey] = defaultdict(Survey)

    def batches(self) -> Iterator[pa.Table]:
        """Plain batches. Arrow works without the GIL, so a thread surveys each while the caller stores it."""
        with ThreadPoolExecutor(1) as pool:
            surveyed: Future[None] | None = None
            for given in self.source.batches:
                if not given.num_rows:
                    continue
                batch = self.expander.expand(given)
                if surveyed:
                    surveyed.result()
                surveyed = pool.submit(self._survey, batch)
                yield batch
            if surveyed:
                surveyed.result()
        if not self.surveys:
            raise InputError("empty_table", "The table has no data rows. Check the export that made it.")

    def _survey(self, batch: pa.Table) -> None:
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            if name != LINE:
                self.surveys[name].categorical = name in self.expander.categorical
                self.surveys[name].add(cells)

    def finish(self, data: Any) -> TableInfo:
        """What was learnt, given the data that the batches became."""
        parsing, expander = self.source.parsing, self.expander
        # An empty column without a name is a stray separator; one named as a list is a batch without lists.
        spare = self.source.unnamed | expander.parents.keys()
        surveys = {name: survey for name, survey in self.surveys.items() if survey.present or name not in spare}
        info = TableInfo(
            rows=expander.rows, columns=describe(surveys, expander.rows, parsing, self.options), parsing=parsing
        )
        table = Table(data, info)
        for column in info.columns:
            column.group = expander.groups.get(column.name)
            if column.group in expander.misfits:
                index, how = expander.misfits[column.group]
                column.problem = f"Column {column.group!r}, {table.row_name(index)}, has {how}. Correct that row."
        parsing.notes += dict.fromkeys(
            note for column in info.columns for note in (column.problem, column.warning) if note
        )
        info.hints = {role: _resolve(info, role, named) for role, named in self.source.hints.items()}
        info.preview = preview(table)
        return info


def _resolve(info: TableInfo, role: str, named: str | list[str]) -> str | list[str]:
    """A reader names its columns as they were before lists and objects were expanded."""
    names = [name for each in ([named] if isinstance(named, str) else named) for name in info.expand(each)]
    return names[0] if len(names) == 1 and role not in ("state", "next_state", "categorical") else names
