"""Models in the database. The API, the worker and the dashboard all go through these."""

from __future__ import annotations

from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from service.models.tables import ArtifactChunk, ModelRow
from service.settings import MB

CHUNK_BYTES = 4 * MB


def save_model(session: Session, summary: dict[str, Any], artifact: bytes, job: str | None = None) -> ModelRow:
    """Add a model to the session's transaction. `summary` is its `ModelSummary` as JSON."""
    row = ModelRow(id=ModelRow.new_id(), job=job, summary=summary, artifact_bytes=len(artifact))
    session.add(row)
    session.flush()
    for position, start in enumerate(range(0, len(artifact), CHUNK_BYTES)):
        chunk = {"model_id": row.id, "position": position, "content": artifact[start : start + CHUNK_BYTES]}
        session.execute(insert(ArtifactChunk), chunk)
    return row


def read_artifact(session: Session, id: str) -> bytes:
    """One query, so that a concurrent delete yields all of it or none."""
    query = select(ArtifactChunk.content).where(ArtifactChunk.model_id == id).order_by(ArtifactChunk.position)
    artifact = b"".join(session.scalars(query))
    if not artifact:
        raise ModelRow.missing(id)
    return artifact
