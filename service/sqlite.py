"""What only SQLite needs: its settings, giving space back, and moving between its versions."""

from __future__ import annotations

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, event

from kbb.errors import InputError

OLDEST = (3, 35)  # for RETURNING
WITH_SUBSECONDS = (3, 42)
BUSY_SECONDS = 30

log = logging.getLogger(__name__)


def engine(url: URL) -> Engine:
    made = create_engine(url, connect_args={"timeout": BUSY_SECONDS}, max_overflow=-1, hide_parameters=True)

    @event.listens_for(made, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")  # what was acknowledged survives a power cut

    return made


def connect(file: Path, timeout: float = BUSY_SECONDS) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(file, timeout=timeout, isolation_level=None))


def restore_draft(file: Path) -> Path:
    """It exists from the start of a restore, and becomes the database at its end."""
    return Path(f"{file}.restoring")


def check_usable(file: Path) -> None:
    if sqlite3.sqlite_version_info < OLDEST:
        raise InputError(
            "old_sqlite",
            f"This Python has SQLite {sqlite3.sqlite_version}, and kbb needs {OLDEST[0]}.{OLDEST[1]}. "
            "Use a newer Python, or set KBB_DATABASE_URL to a PostgreSQL database.",
        )
    if restore_draft(file).exists() and not file.exists():
        raise InputError(
            "unfinished_restore",
            f"A restore into {file.parent} did not finish. Run `kbb restore` again, or remove {restore_draft(file)} "
            "to start with no data.",
        )


def adapt(file: Path) -> None:
    """Bring a file that another version of kbb or of SQLite made into the form that this one needs."""
    with connect(file) as connection:
        if sqlite3.sqlite_version_info < WITH_SUBSECONDS:
            _use_whole_seconds(connection)
        if connection.execute("PRAGMA auto_vacuum").fetchone() == (0,):
            try:
                connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")
            except sqlite3.OperationalError as error:  # it needs room for a copy, and the service works without it
                log.warning("deleted rows keep their space until a start can compact the database: %s", error)


def _use_whole_seconds(connection: sqlite3.Connection) -> None:
    """The queue's tables default to a clock that an older SQLite reads as NULL, so that nothing can be queued.

    This is SQLite's procedure for changing a default: https://sqlite.org/lang_altertable.html#otheralter
    """
    clocks = {"new": "unixepoch('subsec')", "old": "strftime('%s','now')"}
    if connection.execute("SELECT 1 FROM sqlite_master WHERE instr(sql, :new)", clocks).fetchall():
        connection.execute("BEGIN IMMEDIATE")
        (version,) = connection.execute("PRAGMA schema_version").fetchone()
        connection.execute("PRAGMA writable_schema = ON")
        connection.execute("UPDATE sqlite_master SET sql = replace(sql, :new, :old)", clocks)
        connection.execute(f"PRAGMA schema_version = {version + 1}")
        connection.execute("PRAGMA writable_schema = RESET")
        connection.execute("COMMIT")


def shrink(file: Path) -> None:
    """The file gives back the space of deleted rows once its log is folded in. A reader may put that off."""
    with suppress(sqlite3.OperationalError), connect(file, timeout=0.1) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
