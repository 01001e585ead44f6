"""The DBOS queue, which lives in the service's own database and hands each attempt at a job to one worker."""

from __future__ import annotations

import logging

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy.orm import Session

from service.database import Database
from service.jobs.changes import announce
from service.jobs.tables import JobRow

APPLICATION = "kbb"
NAME = "jobs"
WORKFLOW = "run_attempt"
VERSION = "1"  # a worker only takes work of its own version, so changing this would strand what is queued
RETRY_FIRST, NEW_AFTER = 1, 2  # priorities: a job that starts again has already waited its turn

# With a handler in place DBOS adds none of its own, and its records reach the service's.
logging.getLogger("dbos").addHandler(logging.NullHandler())


class Queue:
    def __init__(self, database: Database) -> None:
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
            workflow_id=f"{job.id}.{job.attempt}",
            app_version=VERSION,
            priority=NEW_AFTER if job.attempt == 1 else RETRY_FIRST,
        )
        self._client.enqueue_in_transaction(session, options, job.id, job.attempt)
        announce(session)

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
