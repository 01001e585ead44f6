"""Word that some job may have changed, from whichever process changed it.

It says nothing more, and only saves time: whoever listens also looks at the database now and then.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.database import Database

CHANNEL = "kbb_jobs"
SQLITE_POLL_SECONDS = 0.005

log = logging.getLogger(__name__)


def announce(session: Session) -> None:
    """Have the listeners called once this transaction commits. On SQLite every commit does that."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_notify(CHANNEL, "")))


class Changes:
    """Calls its listeners, from a thread that starts with the first of them."""

    def __init__(self, database: Database) -> None:
        self.closed = False
        self._database = database
        self._listeners: set[Callable[[], object]] = set()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._watch, name="changes", daemon=True)

    @contextmanager
    def listening(self, listener: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._listeners.add(listener)
            if not self._thread.is_alive():
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)

    def close(self) -> None:
        """Tell the listeners to wait no longer, as the process is shutting down."""
        self.closed = True
        self._call_listeners()

    def _call_listeners(self) -> None:
        with self._lock:
            for listener in self._listeners:
                listener()

    def _watch(self) -> None:
        while True:
            try:
                self._relay()
            except Exception as error:
                log.warning("cannot watch for changes to jobs: %s", error)
                time.sleep(1)

    def _relay(self) -> None:
        follow = _sqlite_commits if self._database.is_sqlite else _postgres_notices
        with closing(self._database.engine.raw_connection()) as pooled:
            connection = pooled.driver_connection
            pooled.detach()
            for _ in follow(connection):
                self._call_listeners()


def _sqlite_commits(connection: Any) -> Iterator[object]:
    """`data_version` moves when another connection commits, and takes microseconds to read."""
    last = None
    while True:
        version = connection.execute("PRAGMA data_version").fetchall()
        if version != last:
            yield (last := version)
        time.sleep(SQLITE_POLL_SECONDS)


def _postgres_notices(connection: Any) -> Iterator[object]:
    connection.autocommit = True
    connection.execute(f"LISTEN {CHANNEL}")
    yield None  # for what happened before it listened
    yield from connection.notifies()
