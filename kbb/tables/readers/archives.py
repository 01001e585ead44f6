"""gzip, zip and npz, unpacked within bounds and never to a path that the archive chooses."""

import gzip
import io
import math
import zipfile
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import numpy as np

from kbb.errors import InputError, LimitError
from kbb.tables.options import ReadLimits
from kbb.tables.readers.source import Upload, naming_damage

# Small files may compress as well as they like.
_ANY_EXPANSION_BYTES = 100 * 10**6


def check_unpacked(size: int, packed: int, limits: ReadLimits) -> None:
    """Refuse `size` bytes of content if they are too many, in all or for a file of `packed` bytes."""
    limits.check("decompressed_bytes", size, "The size in bytes of the file's content")
    if size > max(_ANY_EXPANSION_BYTES, limits.expansion * packed):
        raise LimitError(
            "too_large",
            f"The file decompresses to more than {limits.expansion} times its size, which is the limit `expansion`. "
            "Send it uncompressed or as CSV, or raise the limit.",
        )


def unpack(stream: IO[bytes] | io.BufferedIOBase, upload: Upload) -> Path:
    """Copy a compressed stream to a scratch file, where a reader can seek."""
    with stream, NamedTemporaryFile(dir=upload.scratch, delete=False) as copy:
        while block := stream.read(2**20):
            check_unpacked(copy.tell() + len(block), upload.path.stat().st_size, upload.limits)
            copy.write(block)
    return Path(copy.name)


def gunzip(upload: Upload) -> Path:
    return unpack(gzip.open(upload.path), upload)


def members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The files in an archive, without those that macOS adds."""
    return {
        member.filename: member
        for member in archive.infolist()
        if not member.is_dir() and "__MACOSX" not in member.filename and not member.filename.endswith(".DS_Store")
    }


def read_npz(path: Path, limits: ReadLimits | None = None) -> dict[str, np.ndarray]:
    """The arrays of an npz file by name. Their declared sizes are checked first, and pickles are refused."""
    limits = limits or ReadLimits()
    with naming_damage("The npz file"), zipfile.ZipFile(path) as archive:
        names = list(members(archive))
        size = sum(_declared_bytes(archive, name) for name in names)
        limits.check("decompressed_bytes", size, "The size in bytes of the file's arrays")
        limits.check("memory_bytes", size, "The size in bytes of the file's arrays")
        return {name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in names}


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            "pickle_refused",
            f"The array {name.removesuffix('.npy')!r} is a pickle of Python objects, which could run code. "
            "Save it as an array of numbers or text.",
        )
    return abs(math.prod(shape)) * max(dtype.itemsize, 1)
