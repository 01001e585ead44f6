"""What a backup holds.

It is one tar file: a note, each stored file that the database refers to, the database, the token if the server made
one, and last the checksums of them all.
"""

from __future__ import annotations

from pathlib import Path

from sqlalchemy import delete, select

from kbb.errors import InputError
from service.database import Database
from service.datasets.tables import DatasetRow
from service.files import LooseFile
from service.jobs.tables import JobRow, WorkerRow
from service.mdps.tables import MdpRow
from service.settings import Settings

NOTE, DATABASE, TOKEN, CHECKSUMS = "README", "kbb.sqlite", "token", "SHA256SUMS"


def member_name(key: str) -> str:
    return f"files/{key}"


def checksum_list(digests: dict[str, str]) -> bytes:
    """In the form that `sha256sum --check` reads."""
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()


def database_file(settings: Settings) -> Path:
    file = Database(settings).file
    if file is None:
        raise InputError("not_sqlite", "This works on SQLite. For PostgreSQL use pg_dump, and then copy the storage.")
    return file


def prepare(settings: Settings, snapshot: Path) -> set[str]:
    """Migrate a snapshot of the database, and return the keys of its files.

    Its workers are dropped, so that its running jobs start again at once. So are its notes of loose files, which the
    original service may since have adopted.
    """
    database = Database(settings.model_copy(update={"database_url": f"sqlite:///{snapshot}"}))
    try:
        database.migrate()
        with database.session() as session:
            session.execute(delete(WorkerRow))
            session.execute(delete(LooseFile))
            rows = (row for table in (DatasetRow, MdpRow) for row in session.scalars(select(table)))
            keys = {key for row in rows for key in row.file_keys}
            return keys | {job.file_key for job in session.scalars(select(JobRow)) if job.has_result}
    finally:
        database.engine.dispose()  # which folds the write-ahead log into the file
