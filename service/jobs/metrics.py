"""The queue's metrics. They are read from the database, so every API process reports the same ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import get_args

import numpy as np
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.context import Context
from service.database import now
from service.jobs.tables import JobRow, Status, WorkerRow

QUANTILES = (0.5, 0.9, 0.99)


@dataclass
class JobMetrics:
    context: Context

    def collect(self) -> Iterator[GaugeMetricFamily]:
        beating = WorkerRow.seen_at > now() - timedelta(seconds=self.context.settings.worker_lost_seconds)
        with self.context.database.session() as session:
            counts = dict(session.execute(select(JobRow.status, func.count()).group_by(JobRow.status)).all())
            oldest = session.scalar(select(func.min(JobRow.created_at)).where(JobRow.status == "queued"))
            workers = session.scalar(select(func.count()).where(beating))
            times = _recent_times(session)
        jobs = GaugeMetricFamily("kbb_jobs", "Stored jobs.", labels=["status"])
        for status in get_args(Status):
            jobs.add_metric([status], counts.get(status, 0))
        age = (now() - oldest).total_seconds() if oldest else 0
        yield jobs
        yield GaugeMetricFamily("kbb_queue_depth", "Jobs that wait to run.", counts.get("queued", 0))
        yield GaugeMetricFamily("kbb_queue_age_seconds", "The age of the oldest job that waits.", age)
        yield GaugeMetricFamily("kbb_workers", "Workers with a recent heartbeat.", workers)
        yield times


def _recent_times(session: Session) -> GaugeMetricFamily:
    recent = (JobRow.finished_at > now() - timedelta(hours=1), JobRow.started_at.is_not(None))
    rows = session.execute(select(JobRow.created_at, JobRow.started_at, JobRow.finished_at).where(*recent))
    seconds = np.diff(np.reshape([[moment.timestamp() for moment in row] for row in rows], (-1, 3)))
    family = GaugeMetricFamily(
        "kbb_job_seconds", "How long the jobs that ended in the last hour took.", labels=["phase", "quantile"]
    )
    for phase, spent in zip(("queued", "running"), seconds.T, strict=True):
        for quantile in QUANTILES if len(spent) else ():
            family.add_metric([phase, str(quantile)], np.quantile(spent, quantile))
    return family
