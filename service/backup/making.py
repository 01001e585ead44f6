"""Writing a backup."""

from __future__ import annotations

import hashlib
import io
import tarfile
import time
from pathlib import Path
from typing import IO

from kbb.errors import InputError
from service import scratch, sqlite
from service.backup import contents
from service.settings import MB, Settings
from service.storage import Storage

SNAPSHOTS = 10
SCRATCH_PREFIX = ".kbb-backup-"
NOTE = f"A backup of a kbb service, for `kbb restore`. It is complete if it ends with {contents.CHECKSUMS}.\n"


def backup(settings: Settings, path: Path) -> None:
    """Write a backup to a new file, which only its owner can read, and which appears only once it is complete."""
    database = contents.database_file(settings)
    if not database.exists():
        raise InputError("no_database", f"There is no database at {database}. Name the service's with --data-dir.")
    if path.exists():
        raise InputError("file_exists", f"{path} exists. Choose another name, or remove it.")
    if not path.parent.is_dir():
        raise InputError("no_folder", f"There is no folder {path.parent}. Make it, or choose another.")
    scratch.sweep(path.parent, SCRATCH_PREFIX)
    with scratch.folder_in(path.parent, SCRATCH_PREFIX) as folder:
        draft, snapshot = folder / "backup", folder / contents.DATABASE
        draft.touch(0o600)
        with tarfile.TarFile(draft, "w", copybufsize=8 * MB) as tar:
            archive = _Archive(tar)
            archive.add_bytes(contents.NOTE, NOTE.encode())
            _add_files(archive, settings, database, snapshot)
            with snapshot.open("rb") as file:
                archive.add(contents.DATABASE, file, snapshot.stat().st_size)
            if settings.token_file.exists():
                archive.add_bytes(contents.TOKEN, settings.token_file.read_bytes())
            archive.add_bytes(contents.CHECKSUMS, contents.checksum_list(archive.digests))
        scratch.move_durably(draft, path)


def _add_files(archive: _Archive, settings: Settings, database: Path, snapshot: Path) -> None:
    """Take a snapshot and add the files that it refers to.

    A stored file never changes, but it may be deleted before its turn. A later snapshot then no longer refers to it.
    """
    storage = Storage(settings)
    for _ in range(SNAPSHOTS):
        snapshot.unlink(missing_ok=True)
        with sqlite.connect(database) as original:
            original.execute("VACUUM INTO ?", [str(snapshot)])  # one state, without free pages; writers go on
        missing = None
        for key in contents.prepare(settings, snapshot):
            try:
                if (name := contents.member_name(key)) not in archive.digests:
                    with storage.open(key) as file:
                        archive.add(name, file, file.size())
            except FileNotFoundError:
                missing = key
        if missing is None:
            return
    raise InputError("missing_file", f"The storage lacks {missing}. Check KBB_STORAGE_URL, or delete that resource.")


class _Archive:
    """A tar file that keeps the checksum of each member."""

    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self.digests: dict[str, str] = {}

    def add(self, name: str, file: IO[bytes], size: int) -> None:
        member, reader = tarfile.TarInfo(name), _Hashing(file)
        member.size, member.mode, member.mtime = size, 0o600, int(time.time())
        self._tar.addfile(member, reader)
        self.digests[name] = reader.hash.hexdigest()

    def add_bytes(self, name: str, content: bytes) -> None:
        self.add(name, io.BytesIO(content), len(content))


class _Hashing:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.hash = file, hashlib.sha256()

    def read(self, size: int = -1, /) -> bytes:
        self.hash.update(piece := self._file.read(size))
        return piece
