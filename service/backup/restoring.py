"""Checking a backup, and filling a data folder from it."""

from __future__ import annotations

import hashlib
import io
import json
import shutil
import sqlite3
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from filelock import FileLock
from sqlalchemy.exc import DatabaseError

from kbb.errors import InputError
from service import scratch, sqlite
from service.backup import contents
from service.problems import is_disk_full
from service.settings import Settings
from service.storage import Storage

DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, NotImplementedError)


def restore(settings: Settings, path: Path) -> None:
    """Fill an unused data folder. Nothing is stored until all is checked. The database appears last, in one step."""
    database = contents.database_file(settings)
    with FileLock(f"{database}.lock"):  # for which a service that starts meanwhile waits
        if database.exists():
            raise InputError("not_empty", f"{database} exists, and is not overwritten. Restore into a new --data-dir.")
        (draft := sqlite.restore_draft(database)).touch(0o600)
        storage = Storage(settings)
        storage.sweep()
        with storage.scratch() as folder, _refusing_damage(path), tarfile.open(path) as archive:
            snapshot = folder / contents.DATABASE
            keys = _check(archive, settings, snapshot)
            storage.check()
            for key in keys:
                storage.put(_unpack(archive, contents.member_name(key), folder / "file"), key)
            if contents.TOKEN in archive.getnames():
                scratch.move_durably(_unpack(archive, contents.TOKEN, folder / "token"), settings.token_file)
            scratch.move_durably(snapshot, draft)
        for suffix in ("-wal", "-shm"):  # those of a database that was removed would be applied to this one
            Path(f"{database}{suffix}").unlink(missing_ok=True)
        scratch.move_durably(draft, database)


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, sqlite3.DatabaseError, DatabaseError) as error:
        if isinstance(error, InputError) or is_disk_full(error):
            raise
        detail = f"{path} is damaged, or not a complete backup ({error!s:.200}). Use another file from `kbb backup`."
        raise InputError("bad_backup", detail) from error


def _check(archive: tarfile.TarFile, settings: Settings, snapshot: Path) -> set[str]:
    """Unpack the database, and return the keys of its files once they and it are known to be whole."""
    has_checksums = contents.NOTE in archive.getnames()
    if has_checksums:
        _compare_checksums(archive)
    _unpack(archive, contents.DATABASE, snapshot)
    if not has_checksums:
        _inspect_database(snapshot)
    keys = contents.prepare(settings, snapshot)
    for key in keys:
        with _open(archive, contents.member_name(key)) as file:
            if not has_checksums:
                _inspect_file(key, file)
    return keys


def _compare_checksums(archive: tarfile.TarFile) -> None:
    listed = set(_open(archive, contents.CHECKSUMS).read().splitlines())
    names = [name for name in archive.getnames() if name != contents.CHECKSUMS]
    digests = {name: hashlib.file_digest(_open(archive, name), "sha256").hexdigest() for name in names}
    if differing := listed ^ set(contents.checksum_list(digests).splitlines()):
        raise ValueError(f"{min(differing).partition(b'  ')[2].decode(errors='replace')} fails its checksum")


def _inspect_database(snapshot: Path) -> None:
    """Version 0.1.0 wrote no checksums, so its backups are checked as far as their formats allow."""
    with sqlite.connect(snapshot) as database:
        if (found := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise ValueError(found)
        for (text,) in database.execute("SELECT request FROM jobs UNION ALL SELECT summary FROM models"):
            json.loads(text)
        for (id,) in database.execute("SELECT id FROM models"):
            chunks = database.execute("SELECT content FROM artifact_chunks WHERE model_id = ? ORDER BY position", [id])
            _inspect_file(f"models/{id}", io.BytesIO(b"".join(chunk for (chunk,) in chunks)))


def _inspect_file(key: str, file: Any) -> None:
    if key.startswith("datasets/"):
        try:
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches():
                batch.validate(full=True)
        except OSError as error:
            raise ValueError(f"{key}: {error}") from error
    elif key.startswith(("models/", "mdps/")) and zipfile.ZipFile(file).testzip():
        raise ValueError(f"{key} fails its checksum")


def _open(archive: tarfile.TarFile, name: str) -> Any:
    member = archive.getmember(name)
    if not member.isfile() or ".." in Path(name).parts:  # the name comes from the backup's database, and picks a path
        raise KeyError(name)
    return archive.extractfile(member)


def _unpack(archive: tarfile.TarFile, name: str, destination: Path) -> Path:
    destination.touch(0o600)
    with destination.open("wb") as file:
        shutil.copyfileobj(_open(archive, name), file)
    return destination
