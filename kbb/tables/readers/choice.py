"""Choosing a file's reader by its content, since names often mislead."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from kbb.errors import InputError
from kbb.tables.info import Parsing
from kbb.tables.options import ReadLimits
from kbb.tables.readers import (
    archives,
    columnar,
    d3rlpy,
    d4rl,
    delimited,
    excel,
    frames,
    minari,
    parts,
    records,
    rllib,
    steps,
    text,
)
from kbb.tables.readers.source import Source, Upload, naming_damage

_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\x89HDF\r\n\x1a\n": "hdf5",
}
_REFUSED = {
    (b"\xd0\xcf\x11\xe0",): "an old or password-protected Excel workbook. Save it as plain xlsx or CSV",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which could run code. Save the table as Parquet",
    (b"\x93NUMPY",): "one array without column names. Save named arrays with numpy.savez",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "compressed in a way that is not read. Use gzip or zip",
    (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"SQLite format"): "not a table. Export the data as CSV or Parquet",
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\[\]])')
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)


def open_source(upload: Upload, may_have_parts: bool = True) -> Source:
    with naming_damage(upload.name):
        source = _open(upload)
    if source.parsing.format == parts.FORMAT and not may_have_parts:
        raise InputError("unsupported_format", f"{upload.name!r} is an archive of parts, among other parts. Unpack it.")
    source.batches = _guarded(source.batches, upload.name)
    return source


def _guarded(batches: Iterable[pa.Table], name: str) -> Iterator[pa.Table]:
    with naming_damage(name):
        yield from batches


def _open(upload: Upload) -> Source:
    match _container(upload):
        case "gzip":
            return _open_unpacked(upload, archives.gunzip(upload), "gzip")
        case "zip":
            return _open_zip(upload)
        case "parquet":
            batches = columnar.parquet_batches(pa.OSFile(str(upload.path)), upload.limits)
            is_rllib = rllib.is_parquet_log(pq.read_schema(upload.path))
            return rllib.read_columns(batches) if is_rllib else Source(batches, Parsing(format="parquet"))
        case "arrow":
            return Source(columnar.arrow_batches(pa.OSFile(str(upload.path)), upload.limits), Parsing(format="arrow"))
        case "hdf5":
            parsing = Parsing(format="hdf5")
            return steps.as_source(_hdf5_steps(upload, parsing), parsing)
        case _:
            head, stated = text.read_head(upload), upload.options.format
            is_json = "json" in stated if stated else _JSON_START.match(head.text) or _JSON_NAME.search(upload.name)
            return records.read_records(upload, head) if is_json else delimited.read_delimited(upload, head)


def _container(upload: Upload) -> str:
    with upload.path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise InputError("empty_table", f"{upload.name!r} is empty. Check the export that made it.")
    for signatures, reason in _REFUSED.items():
        if start.startswith(signatures):
            raise InputError("unsupported_format", f"{upload.name!r} is {reason}.")
    return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), "text")


def _open_unpacked(upload: Upload, path: Path, compression: str) -> Source:
    inner = replace(upload, path=path)
    # Archives within archives would multiply the bound on expansion.
    if _container(inner) in ("gzip", "zip"):
        raise InputError("unsupported_format", f"{upload.name!r} holds another compressed file. Upload that one.")
    source = _open(inner)
    source.parsing.compression = compression
    return source


def _open_zip(upload: Upload) -> Source:
    with zipfile.ZipFile(upload.path) as archive:
        sizes = {name: member.file_size for name, member in archives.members(archive).items()}
        archives.check_unpacked(sum(sizes.values()), upload.path.stat().st_size, upload.limits)
        if "xl/workbook.xml" in sizes:
            return excel.read_workbook(upload, sizes)
        if sizes and all(name.endswith(".npy") for name in sizes):
            return _open_npz(upload)
        if minari.is_zipped_log(archive, list(sizes)):
            return minari.read_zipped(upload, list(sizes))
        if len(sizes) == 1 and "=" not in next(iter(sizes)).rpartition("/")[0]:
            return _open_unpacked(upload, archives.unpack(archive.open(next(iter(sizes))), upload), "zip")
    source = parts.read_parts(
        sizes, partial(_zipped_part, upload, _Allowance(upload.path.stat().st_size, upload.limits))
    )
    source.parsing.compression = "zip"
    return source


def open_parts(files: Mapping[str, Path], upload: Upload, uploaded: bool) -> Source:
    """The `files`, by the names that their owner gave them, as one table. Uploaded ones share one allowance."""
    allowance = _Allowance(sum(file.stat().st_size for file in files.values()), upload.limits) if uploaded else None

    @contextmanager
    def part(name: str) -> Iterator[Source]:
        with TemporaryDirectory(dir=upload.scratch) as scratch:
            source = open_source(
                replace(upload, path=files[name], name=name, scratch=Path(scratch)), may_have_parts=False
            )
            yield allowance.charged(source) if allowance else source

    return parts.read_parts(files, part)


@contextmanager
def _zipped_part(upload: Upload, allowance: "_Allowance", name: str) -> Iterator[Source]:
    with TemporaryDirectory(dir=upload.scratch) as scratch, zipfile.ZipFile(upload.path) as archive:
        inner = replace(upload, name=name, scratch=Path(scratch))
        inner = replace(inner, path=archives.unpack(archive.open(name), inner))
        if _container(inner) == "zip" and not name.lower().endswith(".xlsx"):
            raise InputError("unsupported_format", f"{upload.name!r} holds another archive, {name!r}. Unpack that one.")
        yield allowance.charged(open_source(inner, may_have_parts=False))


@dataclass
class _Allowance:
    """What all the parts of an upload may unpack to, since a bound on each would grow with their number."""

    packed: int
    limits: ReadLimits
    spent: int = 0

    def charged(self, source: Source) -> Source:
        source.batches = map(self._charge, source.batches)
        return source

    def _charge(self, batch: pa.Table) -> pa.Table:
        self.spent += batch.nbytes
        archives.check_unpacked(self.spent, self.packed, self.limits)
        return batch


def _open_npz(upload: Upload) -> Source:
    arrays = archives.read_npz(upload.path, upload.limits)
    if d4rl.is_log(arrays):
        return steps.as_source(d4rl.batches(arrays, upload), Parsing(format="d4rl"))
    columns = {name: steps.load(array, upload.limits) for name, array in arrays.items() if array.ndim}
    return replace(frames.read_frame(columns, upload.limits), parsing=Parsing(format="npz"))


def _hdf5_steps(upload: Upload, parsing: Parsing) -> Iterator[pa.Table]:
    from kbb.tables.readers import hdf5  # slow to import, and few tables need it

    with hdf5.open_checked(upload.path, upload.limits) as file:
        if minari.is_hdf5_log(file):
            parsing.format = "minari"
            yield from minari.hdf5_episodes(file, upload.limits)
        elif d3rlpy.is_log(file):
            parsing.format = "d3rlpy"
            yield from d3rlpy.episodes(file, upload.limits)
        elif d4rl.is_log(file):
            parsing.format = "d4rl"
            yield from d4rl.batches(file, upload)
        else:
            raise InputError(
                "unsupported_format",
                f"The HDF5 file holds {list(file)[:10]}, which is not a Minari, d3rlpy or D4RL log. Name its arrays "
                "observations, actions, rewards and terminals, or save the table as Parquet.",
            )
