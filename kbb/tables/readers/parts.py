"""One table in many files, as a warehouse exports it: a folder, a glob, a zip archive or one upload of several."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.agreement import family, refuse_columns, refuse_own_episodes, refuse_type
from kbb.tables.info import LINE, Parsing, Part
from kbb.tables.readers.source import Source

Opener = Callable[[str], AbstractContextManager[Source]]

FORMAT = "parts"  # until the first of them is read
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
# These tables keep the files of their earlier versions, and only their logs say which are current.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def files_at(path: Path) -> dict[str, Path] | None:
    """The files in a folder or under a glob, by their names below it. None for anything else."""
    if path.is_dir():
        root, found = path, [path]
    elif not path.exists() and glob.has_magic(str(path)):
        root = next(parent for parent in path.parents if parent.is_dir() or not glob.has_magic(str(parent)))
        found = [root / name for name in glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)]
        if not found:
            raise InputError("empty_table", f"No file matches {str(path)!r}. Check the pattern.")
    else:
        return None
    _refuse_versioned(name for name in _VERSIONED if (root / name).exists())
    files = [file for each in found for file in (_walk(each) if each.is_dir() else [each])]
    return {file.relative_to(root).as_posix(): file for file in files}


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:  # by default a folder that cannot be listed is passed over, with all its rows
        raise error

    for parent, _, names in os.walk(folder, onerror=fail, followlinks=True):
        yield from (Path(parent, name) for name in names)


def data_names(names: Iterable[str]) -> list[str]:
    """Those that are no markers or checksums, such as `_SUCCESS`, with part 2 before part 10."""
    steps = {name: PurePosixPath(name).parts for name in names}
    _refuse_versioned(step for each in steps.values() for step in each)
    kept = [name for name, each in steps.items() if not any(map(_is_hidden, each))]
    return sorted(kept, key=lambda name: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(30), name), name))


def _is_hidden(step: str) -> bool:
    marker = step.startswith(("_", ".", "~$")) and "=" not in step and step != ".."
    return marker or step.endswith(("_$folder$", ".crc")) or step in ("Thumbs.db", "desktop.ini")


def _refuse_versioned(steps: Iterable[str]) -> None:
    if kind := next((_VERSIONED[step] for step in steps if step in _VERSIONED), None):
        raise InputError(
            "unsupported_format",
            f"This is a {kind} table, whose files also hold rows that were since changed or deleted. Export its "
            "current rows as Parquet, or in Python pass a query of it.",
        )


def read_parts(names: Iterable[str], opener: Opener) -> Source:
    """The parts' rows, one part after another, with a column for each folder such as `month=3`."""
    names = list(names)
    if not (kept := data_names(names)):
        raise InputError("empty_table", f"There is no file of data among {names[:10]}. Check the export that made it.")
    whole = Source([], Parsing(format=FORMAT))
    whole.batches = _Joiner(whole, opener).batches(_partitions(kept))
    if skipped := sorted(set(names) - set(kept)):
        whole.parsing.notes.append(f"Files that hold no data were left out: {len(skipped):,}, such as {skipped[0]!r}.")
    return whole


def _partitions(names: list[str]) -> dict[str, dict[str, pa.Scalar]]:
    """Each part's Hive partition values. Any but plain whole numbers stay text, to be judged as a file's cells are."""
    texts = {
        name: {
            unquote(key): None if value in (_HIVE_NULL, "") else unquote(value)
            for key, equals, value in (step.partition("=") for step in PurePosixPath(name).parts[:-1])
            if key and equals
        }
        for name in names
    }
    worded = {key for each in texts.values() for key, text in each.items() if text and not _WHOLE.fullmatch(text)}
    return {
        name: {
            key: pa.scalar(text, pa.string()).cast(pa.string() if key in worded else pa.int64())
            for key, text in each.items()
        }
        for name, each in texts.items()
    }


class _Joiner:
    """Holds each part to the first one's format, columns and types."""

    def __init__(self, whole: Source, opener: Opener) -> None:
        self.whole, self.opener = whole, opener
        self.columns: list[str] = []
        self.types: dict[str, tuple[pa.DataType, str]] = {}  # with the part that first filled the column

    def batches(self, partitions: Mapping[str, Mapping[str, pa.Scalar]]) -> Iterator[pa.Table]:
        held = None
        for name, values in partitions.items():
            try:
                for batch in self._part(name, values):
                    yield from [] if held is None else [held]
                    held = batch
            except InputError as error:
                if error.code == "empty_table":
                    self.whole.parsing.notes.append(f"Part {name!r} has no rows.")
                    continue
                detail = error.detail if repr(name) in error.detail else f"In part {name!r}: {error.detail}"
                raise type(error)(error.code, detail) from error
        if held is not None:
            for column in self.columns:
                if column not in self.types and column not in held.column_names:  # no part filled it
                    held = held.append_column(column, pa.nulls(held.num_rows))
            yield held

    def _part(self, name: str, values: Mapping[str, pa.Scalar]) -> Iterator[pa.Table]:
        rows, columns, parsing = 0, dict[str, None](), self.whole.parsing
        with self.opener(name) as source:
            for batch in filter(len, source.batches):
                if not rows:
                    self._check_format(name, source.parsing)
                present = {column.strip() for column in batch.column_names}
                for key in (key for key in values if key not in present):
                    batch = batch.append_column(key, pa.repeat(values[key], batch.num_rows))
                rows += batch.num_rows
                columns |= dict.fromkeys(column.strip() for column in batch.column_names if column != LINE)
                yield batch if "json" in source.parsing.format else self._typed(name, batch)
        if not rows:
            raise InputError("empty_table", "It has no rows.")
        named = [column for column in columns if column not in source.unnamed]
        if not parsing.parts:
            self.columns = named
            for field, value in source.parsing:
                if field not in ("notes", "parts"):
                    setattr(parsing, field, getattr(parsing, field) if field == "compression" else value)
        elif "json" not in parsing.format:  # where a key that rows lack is an empty cell
            refuse_columns(name, named, f"part {parsing.parts[0].name!r}", self.columns)
        parsing.parts.append(Part(name=name, rows=rows))
        parsing.notes += [f"In part {name!r}: {note}" for note in source.parsing.notes]
        self.whole.hints.update(source.hints)
        self.whole.unnamed |= source.unnamed

    def _check_format(self, name: str, own: Parsing) -> None:
        first = self.whole.parsing
        if not first.parts:
            return
        refuse_own_episodes(name, own)
        if (own.format, own.delimiter) != (first.format, first.delimiter):
            mine, theirs = (p.format + (f" parted by {p.delimiter!r}" if p.delimiter else "") for p in (own, first))
            raise InputError(
                "part_mismatch",
                f"Part {name!r} is {mine}, and part {first.parts[0].name!r} is {theirs}. Export all parts alike, and "
                "leave out files that are no part of the table, as the pattern `folder/**/*.parquet` does.",
            )

    def _typed(self, name: str, batch: pa.Table) -> pa.Table:
        """A column without values says nothing of its type, so it is left for other parts to bring."""
        empty = []
        for at, (column, cells) in enumerate(zip(batch.column_names, batch.columns, strict=True)):
            if cells.null_count == len(cells) and LINE not in batch.column_names:
                empty.append(at)
                continue
            known, where = self.types.setdefault(column.strip(), (cells.type, name))
            if family(known) != family(cells.type):
                refuse_type(name, column, family(cells.type), f"part {where!r}", family(known))
        return batch.select([at for at in range(batch.num_columns) if at not in empty] or empty)
