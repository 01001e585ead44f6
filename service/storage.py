"""Stored files, in a folder or on S3, and the local scratch space in which they are made."""

from __future__ import annotations

from contextlib import AbstractContextManager, suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from kbb.errors import InputError
from service import scratch
from service.problems import FileGone, is_disk_full
from service.settings import MB, Settings


class Storage:
    """Files by key, such as `datasets/ds_...`. The server chooses every key, and writes each once."""

    def __init__(self, settings: Settings) -> None:
        self._location = settings.storage_url or str(settings.data_dir / "files")
        self.files, self.root = _file_system(self._location)
        self.is_local = isinstance(self.files, fs.LocalFileSystem)
        self.scratch_root = settings.data_dir / "scratch"

    def put(self, source: Path, key: str) -> None:
        """Store a finished scratch file, which may be moved. On return it would survive a power cut."""
        if self.is_local:
            scratch.make_folder_durably(Path(self.path(key)).parent)
            return scratch.move_durably(source, Path(self.path(key)))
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
        """Delete a file, or what an interrupted `put` left of it. A key that ends in a slash is a folder."""
        with suppress(FileNotFoundError):
            (self.files.delete_dir if key.endswith("/") else self.files.delete_file)(self.path(key))
        if isinstance(self.files, fs.S3FileSystem):
            from service.multipart import abort_uploads  # whose S3 client is large, and seldom needed

            abort_uploads(self.files, self.path(key))

    def path(self, key: str) -> str:
        return f"{self.root}/{key}"

    def location(self, key: str) -> str:
        """The path or URI by which another machine reaches a key."""
        base, mark, query = self._location.partition("?")
        return self.path(key) if self.is_local else f"{base.rstrip('/')}/{key}{mark}{query}"

    def check(self) -> None:
        """Raise OSError unless the storage answers. The folder or prefix is made on first use."""
        if self.files.get_file_info(self.root).type != fs.FileType.Directory:
            self.files.create_dir(self.root)

    def is_outage(self, error: Exception) -> bool:
        """Whether an error from work on stored files is one that waiting can cure."""
        if not isinstance(error, OSError) or is_disk_full(error):
            return False
        if "AWS Error" in str(error):  # how Arrow begins to quote S3's client; a damaged file is an OSError too
            return True
        try:
            self.check()
        except OSError:
            return True
        return False

    def scratch(self) -> AbstractContextManager[Path]:
        """A local folder that is removed afterwards."""
        self.scratch_root.mkdir(parents=True, exist_ok=True)
        return scratch.folder_in(self.scratch_root)

    def sweep(self) -> None:
        """Remove the scratch folders of processes that were killed."""
        scratch.sweep(self.scratch_root)


def _file_system(location: str) -> tuple[fs.FileSystem, str]:
    try:
        files, root = fs.FileSystem.from_uri(location if "://" in location else Path(location).resolve())
    except pa.ArrowInvalid:  # its message quotes the URL, which may hold a secret
        raise InputError("bad_setting", "KBB_STORAGE_URL must be a folder or s3://bucket/prefix.") from None
    return files, root.rstrip("/")
