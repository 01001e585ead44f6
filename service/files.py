"""Keeping the storage in step with the database, although no transaction spans both.

A file that no row owns, because it is on its way in or out, is noted in the database. Only noted files are ever
deleted, so a restored or mistaken database cannot empty a storage that it does not know.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from sqlalchemy import String, delete, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.context import Context
from service.database import Base, now
from service.problems import DATABASE_AWAY

ABANDONED_AFTER = timedelta(days=1)  # far longer than it takes to store a file

log = logging.getLogger(__name__)


class LooseFile(Base):
    __tablename__ = "loose_files"

    key: Mapped[str] = mapped_column(String(80), primary_key=True)
    noted_at: Mapped[datetime] = mapped_column(default=now)
    unwanted: Mapped[bool]  # false while a row may yet adopt it


def expect(context: Context, key: str) -> None:
    """Note a file before it is stored."""
    with context.database.session() as session:
        session.merge(LooseFile(key=key, unwanted=False))


def adopt(session: Session, key: str) -> None:
    """Keep an expected file, in the transaction that writes the row which owns it."""
    expected = delete(LooseFile).where(LooseFile.key == key, ~LooseFile.unwanted)
    if session.scalar(expected.returning(LooseFile.key)) is None:
        raise TimeoutError(f"Storing {key} took so long that it was swept away.")


@contextmanager
def removed_on_error(context: Context, key: str) -> Iterator[None]:
    """Remove an expected file at once if the block fails, unless it was adopted by a commit whose answer got lost."""
    try:
        yield
    except Exception:
        remove(context, key)
        raise


def release(session: Session, key: str) -> None:
    """Give a file up, in the transaction that deletes the row which owns it. Call `remove` after the commit."""
    session.add(LooseFile(key=key, unwanted=True))


def remove(context: Context, key: str) -> None:
    """Delete a file unless a row owns it. What cannot be done now is left to `sweep`."""
    try:
        with context.database.session() as session:
            if session.get(LooseFile, key) is None:
                return
        context.storage.delete(key)
        with context.database.session() as session:
            session.execute(delete(LooseFile).where(LooseFile.key == key))
    except (OSError, *DATABASE_AWAY) as error:
        log.warning("cannot remove %s yet: %s", key, error)


def sweep(context: Context) -> None:
    """Remove the files that a killed process or an outage left behind."""
    with context.database.session() as session:
        session.execute(update(LooseFile).where(LooseFile.noted_at < now() - ABANDONED_AFTER).values(unwanted=True))
        keys = session.scalars(select(LooseFile.key).where(LooseFile.unwanted)).all()
    for key in keys:
        remove(context, key)
