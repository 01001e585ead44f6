"""One small reader for each format, and the choice among them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.readers import archives, columnar, delimited, text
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


def open_source(upload: Upload) -> Source:
    """Choose the reader by the file's content, since names often mislead."""
    with naming_damage(upload.name):
        source = _open(upload, packed=False)
    source.batches = _guarded(source.batches, upload)
    return source


def _open(upload: Upload, packed: bool) -> Source:
    kind = _kind(upload)
    if kind == "gzip" and not packed:
        source = _open(replace(upload, path=archives.gunzip(upload)), packed=True)
        source.parsing.compression = "gzip"
        return source
    if kind == "parquet":
        return columnar.read_parquet(upload)
    if kind == "arrow":
        return columnar.read_arrow(upload)
    return delimited.read_delimited(upload, text.read_head(upload))


def _kind(upload: Upload) -> str:
    with upload.path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise InputError("empty_table", f"{upload.name!r} is empty. Check the export that made it.")
    for signatures, reason in _REFUSED.items():
        if start.startswith(signatures):
            raise InputError("unsupported_format", f"{upload.name!r} is {reason}.")
    return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), "text")


def _guarded(batches: Iterable[pa.Table], upload: Upload) -> Iterator[pa.Table]:
    with naming_damage(upload.name):
        yield from batches
