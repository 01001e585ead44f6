"""Bytes as text."""

import codecs
from dataclasses import dataclass

import chardet

from kbb.errors import InputError
from kbb.tables.readers.source import Upload

_HEAD_BYTES = 2**20
# A log holds too few words to tell one national code page from another, so `encoding` names any other.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


@dataclass(frozen=True)
class Head:
    """The start of a text file."""

    text: str
    encoding: str


def read_head(upload: Upload) -> Head:
    with upload.path.open("rb") as file:
        start = file.read(_HEAD_BYTES)
    found = (
        upload.options.encoding
        or chardet.detect(start, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS, no_match_encoding="utf-8")[
            "encoding"
        ]
    )
    if found is None:
        raise InputError(
            "unsupported_format",
            f"{upload.name!r} is neither a known format nor plain text: it holds NUL or other control bytes. "
            "Export it as CSV or Parquet or, if it is text, set the upload field `encoding`.",
        )
    try:
        "".encode(found)
        return Head(
            codecs.getincrementaldecoder(found)().decode(start).removeprefix("\ufeff"), codecs.lookup(found).name
        )
    except (LookupError, ValueError) as error:
        raise wrong_encoding(found) from error


def wrong_encoding(encoding: str) -> InputError:
    return InputError(
        "wrong_encoding",
        f"The file cannot be read as {encoding!r} text. Set the upload field `encoding` to the one that it was "
        "saved in, such as cp1252 (Excel on Windows), utf-8 or utf-16.",
    )
