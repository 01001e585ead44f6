"""The models that answer predictions, held in memory so that a request needs no database read."""

from __future__ import annotations

import asyncio
import contextvars
import io
import zipfile
from dataclasses import dataclass

from cachetools import LRUCache
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

import kbb
from kbb.models.artifact import MANIFEST
from kbb.models.model import Model
from kbb.question import TablePolicy
from service.context import shared_context
from service.database import Database
from service.models.service import read_artifact
from service.models.tables import ModelRow
from service.processes.offload import offload
from service.settings import MB, Settings

OVERHEAD_BYTES = 128 * 1024  # of a model's Python objects, so that tiny models cannot pile up without bound
PARSED_BYTES = 2 * MB  # a model with more JSON is loaded in a helper process, as parsing it would stall this one


@dataclass(frozen=True)
class Loaded:
    model: Model
    artifact: bytes  # for a helper process, which answers large batches

    @property
    def size(self) -> int:
        return 2 * len(self.artifact) + OVERHEAD_BYTES


class ModelCache:
    """The least recently used model goes first. Only the event loop touches it, so it needs no lock."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings, capacity = database, settings, settings.model_cache_bytes
        # A model larger than the whole cache is held alone, rather than loaded for every request.
        self.held: LRUCache[str, Loaded] = LRUCache(capacity, getsizeof=lambda loaded: min(loaded.size, capacity))
        self._loading: dict[str, asyncio.Task[Loaded]] = {}

    async def get(self, id: str) -> Model:
        return (await self.loaded(id)).model

    async def loaded(self, id: str) -> Loaded:
        if loaded := self.held.get(id):
            return loaded
        if id not in self._loading:  # requests that arrive together share one load, which belongs to none of them
            self._loading[id] = asyncio.create_task(self._load(id), context=contextvars.Context())
        return await asyncio.shield(self._loading[id])

    async def _load(self, id: str) -> Loaded:
        try:
            artifact = await run_in_threadpool(_read, self._database, id)
            if _json_bytes(artifact) > PARSED_BYTES:
                model = await offload(self._settings, _load_briefly, self._settings, id)
            else:
                model = await run_in_threadpool(kbb.load, artifact)
            self.held[id] = loaded = Loaded(model, artifact)
            return loaded
        finally:
            del self._loading[id]

    def drop(self, id: str) -> None:
        self.held.pop(id, None)

    async def drop_deleted(self) -> None:
        """Forget the models that another process has deleted."""
        if held := set(self.held):
            for id in held - await run_in_threadpool(self._stored, held):
                self.drop(id)

    def _stored(self, ids: set[str]) -> set[str]:
        with self._database.session() as session:
            return set(session.scalars(select(ModelRow.id).where(ModelRow.id.in_(ids))))


def _read(database: Database, id: str) -> bytes:
    with database.session() as session:
        return read_artifact(session, id)


def _json_bytes(artifact: bytes) -> int:
    return zipfile.ZipFile(io.BytesIO(artifact)).getinfo(MANIFEST).file_size


def _load_briefly(settings: Settings, id: str) -> Model:
    """For a helper process. The question loses its table of probabilities, which the predictor has as an array."""
    model = kbb.load(_read(shared_context(settings).database, id))
    if isinstance(policy := model.summary.question.policy, TablePolicy):
        policy.probabilities = {}
    return model
