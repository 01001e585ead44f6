"""The DBOS queue, which lives in the service's own database and hands each attempt at a job to one worker."""

from __future__ import annotations

import logging

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import String, cast, column, select, table
from sqlalchemy.orm import Session

from service.database import Database
from service.jobs.changes import announce
from service.jobs.tables import JobRow

APPLICATION = "kbb"
NAME = "jobs"
WORKFLOW = "run_attempt"
VERSION = "1"  # a worker only takes work of its own version, so changing this would strand what is queued
RETRY_FIRST, NEW_AFTER = 1, 2  # priorities: a job that starts again has already waited its turn
WAITING, TAKEN = "ENQUEUED", "PENDING"  # DBOS's words
QUEUED_ENTRY = JobRow.id + "." + cast(JobRow.attempt, String)  # `_entry_id` in SQL
DROPPED_AT_ONCE = 500

# With a handler in place DBOS adds none of its own, and its records reach the service's.
logging.getLogger("dbos").addHandler(logging.NullHandler())


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        columns = [column(name, String) for name in ("workflow_uuid", "status", "executor_id", "name")]
        self._entries = table("workflow_status", *columns, schema=None if database.is_sqlite else "dbos").c  # only read
        self._url = database.url.render_as_string(hide_password=False)
        self._client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),  # the default is pickle
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def migrate(self) -> None:
        DBOS.migrate(self._url)

    def add(self, session: Session, job: JobRow) -> None:
        """Queue the job's current attempt, in the transaction that writes its row: both happen, or neither."""
        options = EnqueueOptions(
            queue_name=NAME,
            workflow_name=WORKFLOW,
            workflow_id=_entry_id(job.id, job.attempt),
            app_version=VERSION,
            priority=NEW_AFTER if job.attempt == 1 else RETRY_FIRST,
        )
        self._client.enqueue_in_transaction(session, options, job.id, job.attempt)
        announce(session)

    def drop_spent(self) -> None:
        """Drop the entries that have run, or whose job was cancelled or deleted. The jobs' rows are the record."""
        entries, wanted = self._entries, select(QUEUED_ENTRY).where(JobRow.status == "queued")
        spent = (entries.name == WORKFLOW, entries.status != TAKEN, entries.workflow_uuid.not_in(wanted))
        with self._database.session() as session:
            ids = list(session.scalars(select(entries.workflow_uuid).where(*spent)))
        for start in range(0, len(ids), DROPPED_AT_ONCE):
            self._client.delete_workflows(ids[start : start + DROPPED_AT_ONCE])

    def takers(self, session: Session) -> set[str]:
        """The workers that hold an entry."""
        return set(session.scalars(select(self._entries.executor_id).where(self._entries.status == TAKEN))) - {None}

    def without_entry(self) -> set[tuple[str, int]]:
        """The (job, attempt) that are queued, yet not in the queue. Each is so for a moment, as a worker takes it."""
        waiting = select(self._entries.workflow_uuid).where(self._entries.status == WAITING)
        query = select(JobRow.id, JobRow.attempt).where(JobRow.status == "queued", QUEUED_ENTRY.not_in(waiting))
        with self._database.session() as session:
            return {(row.id, row.attempt) for row in session.execute(query)}

    def add_again(self, job: str, attempt: int) -> None:
        self._client.delete_workflows([_entry_id(job, attempt)])
        with self._database.session() as session:
            if (row := session.get(JobRow, job)) and (row.status, row.attempt) == ("queued", attempt):
                self.add(session, row)

    def register(self, jobs_per_worker: int) -> None:
        """Workers are woken by `Changes`; the polling is for when word does not reach them."""
        self._client.register_queue(NAME, worker_concurrency=jobs_per_worker, polling_interval_sec=0.1)

    def worker_config(self, worker: str) -> DBOSConfig:
        return DBOSConfig(
            name=APPLICATION,
            system_database_url=self._url,
            application_version=VERSION,
            executor_id=worker,
            serializer=DBOSPortableJSONSerializer(),
            run_migrations=False,
            log_level="WARNING",
        )


def _entry_id(job: str, attempt: int) -> str:
    return f"{job}.{attempt}"
