from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from service.database import Base, Resource

Kind = Literal["fit", "score"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

UNFINISHED = ("queued", "running")


class JobRow(Resource):
    """The truth about a job. The queue only tells a worker to look here."""

    __tablename__ = "jobs"
    prefix, noun = "job", "job"

    kind: Mapped[Kind] = mapped_column(String(16))
    status: Mapped[Status] = mapped_column(String(16), default="queued", index=True)
    request: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)  # with every default filled in
    idempotency_key: Mapped[str | None] = mapped_column(String(255), unique=True)
    fingerprint: Mapped[str] = mapped_column(String(64))  # of the request as it was sent

    # What it reads, which cannot be deleted while it is unfinished.
    source: Mapped[str] = mapped_column(String(40))  # a dataset or an MDP
    # Shown once the source is deleted. It is deferred, as a backup reads jobs from databases that lack it.
    source_name: Mapped[str | None] = mapped_column(deferred=True)
    source_model: Mapped[str | None] = mapped_column(String(40))  # the policy's, or the one that scores

    attempt: Mapped[int] = mapped_column(default=1)  # only the current attempt may write
    worker: Mapped[str | None] = mapped_column(String(80))
    crashes: Mapped[int] = mapped_column(default=0)  # attempts whose process died
    losses: Mapped[int] = mapped_column(default=0)  # attempts whose worker was lost

    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)
    progress: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    model: Mapped[str | None] = mapped_column(String(40))
    error: Mapped[dict[str, str] | None] = mapped_column(JSON(none_as_null=True))
    rerun: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))  # a `Rerun`

    @property
    def has_result(self) -> bool:
        return self.kind == "score" and self.status == "succeeded"

    @property
    def file_key(self) -> str:
        """Where its scored table is stored. Each attempt has its own, so a stale one cannot overwrite the result."""
        return f"results/{self.id}.{self.attempt}"


class IterationRow(Base):
    """A row of a job's convergence log."""

    __tablename__ = "iterations"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    iteration: Mapped[int] = mapped_column(primary_key=True)
    seconds: Mapped[float] = mapped_column(Double)
    samples: Mapped[int] = mapped_column(BigInteger)
    bellman_residual: Mapped[float | None] = mapped_column(Double)
    policy_value: Mapped[float | None] = mapped_column(Double)
    true_error: Mapped[float | None] = mapped_column(Double)


class WorkerRow(Base):
    """A worker's heartbeat."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(String(80), primary_key=True)
    seen_at: Mapped[datetime]
