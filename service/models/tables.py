from __future__ import annotations

from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from service.database import Base, Resource


class ModelRow(Resource):
    __tablename__ = "models"
    prefix, noun = "model", "model"

    job: Mapped[str | None] = mapped_column(String(40))  # None for an upload; the model outlives its job
    summary: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)  # a kbb ModelSummary
    artifact_bytes: Mapped[int] = mapped_column(BigInteger)


class ArtifactChunk(Base):
    """A piece of a model's artifact. Neither SQLite nor PostgreSQL holds more than 1 GB in one value."""

    __tablename__ = "artifact_chunks"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]
