"""Backing up a SQLite service while it runs, and restoring it.

A backup is one tar file: the database, each stored file that it refers to, and the token if the server made one.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from typing import IO

from sqlalchemy import delete, select
from sqlalchemy.exc import DatabaseError

from kbb.errors import InputError
from service.database import Database
from service.datasets.tables import DatasetRow
from service.files import LooseFile
from service.jobs.tables import JobRow, WorkerRow
from service.mdps.tables import MdpRow
from service.settings import Settings
from service.storage import Storage

DATABASE, TOKEN = "kbb.sqlite", "token"
SNAPSHOTS = 10


def backup(settings: Settings, path: Path) -> None:
    """Write a backup to a new file, which only its owner can read, and which appears only once it is complete."""
    database = _database_file(settings)
    if not database.exists():
        raise InputError("no_database", f"There is no database at {database}. Name the service's with --data-dir.")
    if path.exists():
        raise InputError("file_exists", f"{path} exists. Choose another name, or remove it.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft, snapshot = Path(folder, "backup"), Path(folder, DATABASE)
        draft.touch(0o600)
        with draft.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                _add_files(archive, settings, database, snapshot)
                archive.add(snapshot, DATABASE)
                if settings.token_file.exists():
                    archive.add(settings.token_file, TOKEN)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)


def _add_files(archive: tarfile.TarFile, settings: Settings, database: Path, snapshot: Path) -> None:
    """Take a snapshot and add the files that it refers to.

    A stored file never changes, but it may be deleted before its turn. A later snapshot then no longer refers to it.
    """
    storage = Storage(settings)
    added: set[str] = set()
    for _ in range(SNAPSHOTS):
        _copy_database(database, snapshot)
        missing = None
        for key in _prepare(settings, snapshot) - added:
            try:
                with storage.open(key) as file:
                    member = tarfile.TarInfo(f"files/{key}")
                    member.size = file.size()
                    archive.addfile(member, file)
                added.add(key)
            except FileNotFoundError:
                missing = key
        if missing is None:
            return
    raise InputError("missing_file", f"The storage lacks {missing}. Check KBB_STORAGE_URL, or delete that resource.")


def restore(settings: Settings, path: Path) -> None:
    """Fill an unused data folder. The database goes in last, so a restore that fails can be run again."""
    database = _database_file(settings)
    if database.exists():
        raise InputError("not_empty", f"{database} exists, and is not overwritten. Restore into a new --data-dir.")
    storage = Storage(settings)
    try:
        with tarfile.open(path) as archive, storage.scratch() as folder:
            snapshot = _unpack(archive, DATABASE, folder / DATABASE)
            keys = _prepare(settings, snapshot)
            storage.check()
            for key in keys:
                storage.put(_unpack(archive, f"files/{key}", folder / "file"), key)
            if TOKEN in archive.getnames():
                _unpack(archive, TOKEN, settings.token_file)
            _copy_database(snapshot, database)
    except (tarfile.TarError, KeyError, DatabaseError) as error:
        raise InputError("bad_backup", f"{path} is not a complete backup. Use a file from `kbb backup`.") from error


def _database_file(settings: Settings) -> Path:
    database = Database(settings)
    if not database.is_sqlite:
        raise InputError("not_sqlite", "This works on SQLite. For PostgreSQL use pg_dump, and then copy the storage.")
    return Path(str(database.url.database))


def _copy_database(source: Path, destination: Path) -> None:
    """SQLite's backup, in a single step, copies one consistent state. Writers go on meanwhile."""
    with closing(sqlite3.connect(source, timeout=30)) as original, closing(sqlite3.connect(destination)) as copy:
        original.backup(copy)


def _prepare(settings: Settings, snapshot: Path) -> set[str]:
    """Migrate a snapshot, and return the keys of its files.

    Its workers are dropped, so that its running jobs start again at once. So are its notes of loose files, which the
    original service may since have adopted.
    """
    database = Database(settings.model_copy(update={"database_url": f"sqlite:///{snapshot}"}))
    try:
        database.migrate()
        with database.session() as session:
            session.execute(delete(WorkerRow))
            session.execute(delete(LooseFile))
            keys = {row.file_key for table in (DatasetRow, MdpRow) for row in session.scalars(select(table))}
            return keys | {job.file_key for job in session.scalars(select(JobRow)) if job.has_result}
    finally:
        database.engine.dispose()  # which folds the write-ahead log into the file


def _unpack(archive: tarfile.TarFile, name: str, destination: Path) -> Path:
    member = archive.getmember(name)
    source: IO[bytes] | None = archive.extractfile(member) if member.isfile() else None
    if source is None or ".." in Path(name).parts:  # the name comes from the backup's database, and picks a path
        raise KeyError(name)
    destination.touch(0o600)
    with destination.open("wb") as file:
        shutil.copyfileobj(source, file)
    return destination
