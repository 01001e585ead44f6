"""Bytes as text."""

import codecs
from dataclasses import dataclass

import chardet

from kbb.errors import InputError
from kbb.tables.readers.source import Upload

_HEAD_BYTES = 2**20
_ASCII_TEXT = bytes([9, 10, 13, *range(32, 127)])
# Signs alone belong to no language, and the detector would take the £ of an English table for a Thai letter.
_SIGNS = set("£€¥°\N{NO-BREAK SPACE}".encode("cp1252"))


@dataclass(frozen=True)
class Head:
    """The start of a text file."""

    text: str
    encoding: str


def read_head(upload: Upload) -> Head:
    with upload.path.open("rb") as file:
        start = file.read(_HEAD_BYTES)
    beyond_ascii = set(start.translate(None, _ASCII_TEXT))
    among = ["utf-8", "cp1252"] if beyond_ascii and beyond_ascii <= _SIGNS else None
    found = upload.options.encoding or chardet.detect(start, max_bytes=_HEAD_BYTES, include_encodings=among)["encoding"]
    if found is None:
        raise InputError(
            "unsupported_format",
            f"{upload.name!r} is neither a known format nor plain text: it holds NUL or other control bytes. "
            "Export it as CSV or Parquet or, if it is text, set the upload field `encoding`.",
        )
    try:
        # Only the start was seen, and UTF-8 is the one extension of ASCII that fails on text in another.
        encoding = "utf-8" if found == "ascii" else codecs.lookup(found).name
        "".encode(encoding)  # Refuses codecs that are not for text, such as base64.
        return Head(codecs.getincrementaldecoder(encoding)().decode(start).removeprefix("\ufeff"), encoding)
    except (LookupError, ValueError) as error:
        raise wrong_encoding(found) from error


def wrong_encoding(encoding: str) -> InputError:
    return InputError(
        "wrong_encoding",
        f"The file cannot be read as {encoding!r} text. Set the upload field `encoding` to the one that it was "
        "saved in, such as cp1252 (Excel on Windows), utf-8 or utf-16.",
    )
