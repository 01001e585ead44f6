"""Stored files, in a folder or on S3, and the local scratch space in which they are made."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import fs

from kbb.errors import InputError
from service.problems import FileGone
from service.settings import MB, Settings


class Storage:
    """Files by key, such as `datasets/ds_...`. The server chooses every key, and writes each once."""

    def __init__(self, settings: Settings) -> None:
        self.files, self.root = _file_system(settings.storage_url or str(settings.data_dir / "files"))
        self.is_local = isinstance(self.files, fs.LocalFileSystem)
        self.scratch_root = settings.data_dir / "scratch"

    def put(self, source: Path, key: str) -> None:
        """Store a finished scratch file, which may be moved. On return it would survive a power cut."""
        if self.is_local:
            return _move_durably(source, Path(self.path(key)))
        with source.open("rb") as file, self.files.open_output_stream(self.path(key)) as stored:
            while piece := file.read(40 * MB):
                stored.write(piece)
                stored.flush()  # or all that the network has yet to take piles up in memory

    def open(self, key: str) -> pa.NativeFile:
        try:
            return self.files.open_input_file(self.path(key))
        except FileNotFoundError:
            raise FileGone(key) from None

    def read(self, key: str) -> bytes:
        with self.open(key) as file:
            return file.read()

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.files.delete_file(self.path(key))

    def path(self, key: str) -> str:
        return f"{self.root}/{key}"

    def check(self) -> None:
        """Raise OSError unless the storage answers. The folder or prefix is made on first use."""
        if self.files.get_file_info(self.root).type != fs.FileType.Directory:
            self.files.create_dir(self.root)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A local folder that is removed afterwards. Its lock tells `sweep` that the owner is alive."""
        self.scratch_root.mkdir(parents=True, exist_ok=True)
        folder = self.scratch_root / secrets.token_hex(8)
        with _owning(folder):
            folder.mkdir()
            yield folder

    def sweep(self) -> None:
        """Remove the scratch folders of processes that were killed."""
        for folder in self.scratch_root.glob("*/"):
            with suppress(Timeout), _owning(folder):
                pass


def _file_system(location: str) -> tuple[fs.FileSystem, str]:
    try:
        files, root = fs.FileSystem.from_uri(location if "://" in location else Path(location).resolve())
    except pa.ArrowInvalid:  # its message quotes the URL, which may hold a secret
        raise InputError("bad_setting", "KBB_STORAGE_URL must be a folder or s3://bucket/prefix.") from None
    return files, root.rstrip("/")


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout=0, thread_local=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)


def _move_durably(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, destination)
    for path in (destination, destination.parent, destination.parent.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
