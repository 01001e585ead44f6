"""From a file or a frame to a `Table`: in memory with `read`, or streamed into one stored file with `ingest`."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from kbb.errors import InputError
from kbb.report import Headway, OnHeadway
from kbb.tables.conventions import describe
from kbb.tables.info import LINE, Hints, TableInfo
from kbb.tables.nesting import Expander
from kbb.tables.options import ReadLimits, ReadOptions
from kbb.tables.preview import preview
from kbb.tables.readers.frames import read_frame
from kbb.tables.readers.parts import files_at
from kbb.tables.readers.source import Source, Upload
from kbb.tables.storage import Stored, widening, write_stored
from kbb.tables.survey import Survey
from kbb.tables.table import Table

HELD_BYTES = 256 * 2**20  # a table that is still arriving beyond these goes to a temporary file


def read(
    source: Any,
    options: ReadOptions | None = None,
    limits: ReadLimits | None = None,
    *,
    on_headway: OnHeadway | None = None,
) -> Table:
    """A file, a folder or glob of parts, a data frame, an Arrow stream, a dict of columns or a list of rows.

    A large table is kept in a temporary file for as long as it is in use.
    """
    if isinstance(source, Table):
        return source
    options, limits = options or ReadOptions(), limits or ReadLimits()
    if not isinstance(source, str | PathLike):
        return _hold(_Pass(read_frame(source, limits), options, limits, on_headway))
    path = Path(source)
    with TemporaryDirectory() as folder:
        opened = _open(Upload(path, path.name, options, limits, Path(folder)), files_at(path), uploaded=False)
        return _hold(_Pass(opened, options, limits, on_headway))


def ingest(
    source: Path | Mapping[str, Path],
    destination: Path,
    *,
    name: str,
    options: ReadOptions | None = None,
    limits: ReadLimits | None = None,
) -> TableInfo:
    """Stream the file that a user called `name`, or parts by their names, into `destination`: whole or not at all."""
    options, limits = options or ReadOptions(), limits or ReadLimits()
    path, files = (Path(), source) if isinstance(source, Mapping) else (source, None)
    with TemporaryDirectory(dir=destination.parent) as scratch:
        opened = _open(Upload(path, name, options, limits, Path(scratch)), files, uploaded=True)
        return _keep(_Pass(opened, options, limits), destination, Path(scratch))


def store(table: pa.Table, destination: Path, hints: Hints | None = None) -> TableInfo:
    """Store a table that is already in memory, as `ingest` stores a file."""
    source = read_frame(table, ReadLimits())
    source.hints.update(hints or {})
    with TemporaryDirectory(dir=destination.parent) as scratch:
        return _keep(_Pass(source, ReadOptions(), ReadLimits()), destination, Path(scratch))


def _open(upload: Upload, files: Mapping[str, Path] | None, uploaded: bool) -> Source:
    # The parsers take a quarter of a second to import, which a process that only opens stored tables is spared.
    from kbb.tables.readers.choice import open_parts, open_source

    return open_source(upload) if files is None else open_parts(files, upload, uploaded)


def _hold(reading: "_Pass") -> Table:
    batches, held, size = reading.batches(), deque[pa.Table](), 0
    for batch in batches:
        held.append(batch)
        if size > HELD_BYTES:
            with TemporaryDirectory() as folder:  # an open file outlasts its name, and no kill can leak it
                drained = (held.popleft() for _ in range(len(held)))
                stored = Stored([pa.OSFile(str(write_stored(chain(drained, batches), Path(folder))))])
            return Table(stored, reading.finish(stored))
        size += batch.nbytes
    with widening():
        data = pa.concat_tables(held, promote_options="permissive")
    return Table(data, reading.finish(data))


def _keep(reading: "_Pass", destination: Path, scratch: Path) -> TableInfo:
    stored = write_stored(reading.batches(), scratch)
    with pa.OSFile(str(stored)) as file:
        info = reading.finish(Stored([file]))
    stored.replace(destination)
    return info


class _Pass:
    """The one pass over a source, which learns about its columns while they go by."""

    def __init__(
        self, source: Source, options: ReadOptions, limits: ReadLimits, on_headway: OnHeadway | None = None
    ) -> None:
        self.source, self.options, self.limits, self.on_headway = source, options, limits, on_headway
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
                if self.on_headway:
                    self.on_headway(Headway(stage="reading", done=self.expander.rows, total=None))
            if surveyed:
                surveyed.result()
        if not self.surveys:
            raise InputError("empty_table", "The table has no data rows. Check the export that made it.")

    def _survey(self, batch: pa.Table) -> None:
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            if name != LINE:
                self.surveys[name].categorical = name in self.expander.categorical
                self.surveys[name].add(cells)

    def finish(self, data: pa.Table | Stored) -> TableInfo:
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
