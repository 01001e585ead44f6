"""Models in the database. The API, the worker and the dashboard all go through these."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import orjson
from pydantic import Field, ValidationError
from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from kbb.errors import InputError
from kbb.models.summary import ModelSummary
from service.answers import View, joined
from service.database import Database
from service.models.tables import ArtifactChunk, ModelRow
from service.settings import MB

CHUNK_BYTES = 4 * MB


class Model(ModelSummary):
    """A fitted value function: the policy's value, how far to trust it, and what a prediction must supply."""

    id: str = Field(examples=["model_066413b255d42555b7fa8dcc"])
    created_at: datetime
    job: str | None = Field(description="The job that fitted it; null for an uploaded model.")
    artifact_bytes: int = Field(description="The size of its file.")


def show(row: ModelRow) -> Model:
    return Model(id=row.id, created_at=row.created_at, job=row.job, artifact_bytes=row.artifact_bytes, **row.summary)


def _show_large(row: ModelRow, summary: str) -> bytes:
    return joined(summary, id=row.id, created_at=row.created_at, job=row.job, artifact_bytes=row.artifact_bytes)


MODELS = View(ModelRow, ModelRow.summary, show, _show_large)


def summary_json(summary: ModelSummary) -> dict[str, Any]:
    """What `save_model` stores. JSON has no NaN or infinity, and a row that `show` cannot read would break the list."""
    stored = orjson.loads(summary.model_dump_json())
    try:
        ModelSummary.model_validate(stored)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError("not_finite", f"The model's `{field}` is not a finite number. Fit it again.") from None
    return stored


def save_model(session: Session, summary: dict[str, Any], artifact: bytes, job: str | None = None) -> ModelRow:
    """Add a model to the session's transaction. `summary` comes from `summary_json`."""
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


def stream_artifact(database: Database, id: str, size: int) -> Iterator[bytes]:
    """A chunk at a time. If the model is deleted meanwhile, this fails."""
    for position in range(math.ceil(size / CHUNK_BYTES)):
        with database.session() as session:
            content = session.get_one(ArtifactChunk, (id, position)).content
        yield content
