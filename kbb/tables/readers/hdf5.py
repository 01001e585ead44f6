"""HDF5 files, opened only if they keep all of their data inside and declare a size within the limits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from kbb.errors import InputError
from kbb.tables.options import ReadLimits
from kbb.tables.readers.archives import check_unpacked


@contextmanager
def open_checked(path: Path, limits: ReadLimits) -> Iterator[h5py.File]:
    with h5py.File(path, "r", locking=False) as file:
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
        for name, kind in links:
            if kind != h5py.h5l.TYPE_HARD:
                raise _refusal(name, "a link")
        size = sum(_declared_bytes(file, name, limits) for name, _ in links)
        check_unpacked(size, path.stat().st_size, limits)
        yield file


def _declared_bytes(file: h5py.File, name: bytes, limits: ReadLimits) -> int:
    limits.check("nesting", name.count(b"/") + 1, "The depth of the file's groups")
    item = h5py.h5o.open(file.id, name)
    # A second name for one object is a link too, and can make a group hold itself.
    if h5py.h5o.get_info(item).rc > 1:
        raise _refusal(name, "a link")
    if not isinstance(item, h5py.h5d.DatasetID):
        return 0
    creation, itemsize = item.get_create_plist(), item.get_type().get_size()
    if creation.get_external_count():
        raise _refusal(name, "kept in external storage")
    if creation.get_layout() == h5py.h5d.VIRTUAL:
        raise _refusal(name, "a virtual dataset")
    if creation.get_layout() == h5py.h5d.CHUNKED:
        limits.check("memory_bytes", math.prod(creation.get_chunk()) * itemsize, "The size in bytes of one chunk")
    return math.prod(item.shape or ()) * itemsize


def _refusal(name: bytes, what: str) -> InputError:
    return InputError(
        "hdf5_link",
        f"{name.decode(errors='replace')!r} in the HDF5 file is {what}. Links, external storage and virtual "
        "datasets can reach other files and are refused. Save a copy that holds the arrays themselves.",
    )
