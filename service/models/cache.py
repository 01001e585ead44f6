"""The models that answer predictions, held in memory so that a request needs no database read."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from cachetools import LRUCache
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

import kbb
from kbb.models.model import Model
from service.database import Database
from service.models.service import read_artifact
from service.models.tables import ModelRow

OVERHEAD_BYTES = 128 * 1024  # of a model's Python objects, so that tiny models cannot pile up without bound


@dataclass(frozen=True)
class Loaded:
    model: Model
    artifact: bytes  # for a helper process, which answers large batches

    @property
    def size(self) -> int:
        return 2 * len(self.artifact) + OVERHEAD_BYTES


class ModelCache:
    """The least recently used model goes first. Only the event loop touches it, so it needs no lock."""

    def __init__(self, database: Database, capacity: int) -> None:
        self._database = database
        # A model larger than the whole cache is held alone, rather than loaded for every request.
        self.held: LRUCache[str, Loaded] = LRUCache(capacity, getsizeof=lambda loaded: min(loaded.size, capacity))
        self._loading: dict[str, asyncio.Task[Loaded]] = {}

    async def get(self, id: str) -> Model:
        return (await self.loaded(id)).model

    async def loaded(self, id: str) -> Loaded:
        if loaded := self.held.get(id):
            return loaded
        if id not in self._loading:  # requests that arrive together share one load
            self._loading[id] = asyncio.create_task(self._load(id))
        return await asyncio.shield(self._loading[id])

    async def _load(self, id: str) -> Loaded:
        try:
            self.held[id] = loaded = await run_in_threadpool(self._read, id)
            return loaded
        finally:
            del self._loading[id]

    def _read(self, id: str) -> Loaded:
        with self._database.session() as session:
            artifact = read_artifact(session, id)
        return Loaded(kbb.load(artifact), artifact)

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
