"""The database: its engine and sessions, what all tables share, and migration."""

from __future__ import annotations

import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import (
    JSON,
    URL,
    Connection,
    DateTime,
    Dialect,
    Engine,
    ExceptionContext,
    MetaData,
    String,
    TypeDecorator,
    create_engine,
    event,
    func,
    make_url,
    select,
    update,
)
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from kbb.errors import InputError
from service import sqlite
from service.problems import Problem
from service.settings import Settings

MIGRATION_LOCK = 0x6B6262  # any number, as long as all processes agree
POSTGRES_READ_ONLY, POSTGRES_IDLE_TOO_LONG = "25006", "25P03"


class UtcTime(TypeDecorator[datetime]):
    """A time that comes back in UTC from either database. SQLite keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


class Base(DeclarativeBase):
    # SQLite can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map = {datetime: UtcTime}  # noqa: RUF012


class Resource(Base):
    """A row that the API lists and addresses by id."""

    __abstract__ = True
    prefix: ClassVar[str]  # of its ids
    noun: ClassVar[str]  # in messages

    id: Mapped[str] = mapped_column(String(40), primary_key=True, sort_order=-2)
    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)

    @classmethod
    def new_id(cls) -> str:
        """Ids sort by age, so a page's cursor still works after its row is deleted."""
        return f"{cls.prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"

    @classmethod
    def get(cls, session: Session, id: str) -> Self:
        row = session.get(cls, id)
        if row is None:
            raise cls.missing(id)
        return row

    @classmethod
    def hold(cls, session: Session, id: str) -> Self:
        """Get a row, and keep others from changing or deleting it until the session ends.

        An update that changes nothing is the one lock that both databases have.
        """
        row = session.scalar(update(cls).where(cls.id == id).values(created_at=cls.created_at).returning(cls))
        if row is None:
            raise cls.missing(id)
        return row

    @classmethod
    def missing(cls, id: str) -> Problem:
        return Problem(404, "not_found", f"There is no {cls.noun} {id!r}. GET /v1/{cls.__tablename__} lists them.")


class FileResource(Resource):
    """A resource whose content is a file in the storage."""

    __abstract__ = True

    name: Mapped[str]
    info: Mapped[dict[str, Any]] = mapped_column(JSON)  # what the library said of the file when it was made

    @property
    def file_key(self) -> str:
        return f"{self.__tablename__}/{self.id}"

    @property
    def file_keys(self) -> list[str]:
        """With those that it shares with other rows."""
        return [self.file_key]

    def unshared_keys(self, session: Session) -> list[str]:
        """The files that go when it does. The caller holds the row."""
        return self.file_keys


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = sqlite.engine(self.url) if self.is_sqlite else _postgres_engine(self.url)
        self.file = Path(str(self.url.database)) if self.is_sqlite else None
        # `with database.session() as session:` commits as the block ends, or rolls back on an error.
        self.session = sessionmaker(self.engine, expire_on_commit=False).begin

    def check(self) -> None:
        with self.engine.connect() as connection:
            connection.execute(select(1))

    def shrink(self) -> None:
        """Give the space of deleted rows back. PostgreSQL sees to that by itself."""
        if self.file:
            sqlite.shrink(self.file)

    def migrate(self) -> None:
        """Bring the tables up to date, all or nothing. Processes that start together take turns."""
        if self.file:
            with FileLock(f"{self.file}.lock"):
                sqlite.check_usable(self.file)
                with self.engine.begin() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # stays set in the file
                    connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver would commit each CREATE on its own
                    _upgrade(connection)
                sqlite.adapt(self.file)
        else:
            with self.engine.begin() as connection:
                connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                _upgrade(connection)


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.make_data_dir() / "kbb.sqlite"))
    with suppress(ArgumentError, ValueError):
        url = make_url(settings.database_url)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise InputError("bad_setting", "KBB_DATABASE_URL must be postgresql://user:password@host/name or sqlite:///path.")


@event.listens_for(Engine, "handle_error")  # on every engine, so also on the queue's own
def _treat_as_outage(context: ExceptionContext) -> Exception | None:
    """These pass as an outage does. A new connection is needed, since the old one may lead to a demoted server."""
    error = context.original_exception
    if getattr(error, "sqlstate", None) not in (POSTGRES_READ_ONLY, POSTGRES_IDLE_TOO_LONG):
        return None
    context.is_disconnect = True
    return OperationalError(context.statement, None, error, connection_invalidated=True)


def _postgres_engine(url: URL) -> Engine:
    """With timeouts, so that a database that has gone away is an error and not a hang. The URL may set others."""
    timeouts = {
        "connect_timeout": "5",
        "tcp_user_timeout": "15000",
        "options": "-c idle_in_transaction_session_timeout=30s",  # a frozen process must not keep its row locks
    }
    url = url.update_query_dict({name: value for name, value in timeouts.items() if name not in url.query})
    return create_engine(url, pool_pre_ping=True, max_overflow=15, hide_parameters=True)


def _upgrade(connection: Connection) -> None:
    packaged = Path(__file__).parent / "_migrations"  # where a wheel has the checkout's `alembic` folder
    folder = packaged if packaged.is_dir() else Path(__file__).parents[1] / "alembic"
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(folder).replace("%", "%%"))

    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    found = MigrationContext.configure(connection).get_current_revision()
    if found is not None and found not in known:
        raise InputError(
            "newer_database",
            f"The database is at revision {found}, which a newer kbb made; this one knows up to {known[0]}. "
            "Upgrade kbb, or restore a backup from before the upgrade.",
        )
    command.upgrade(config, "head")
