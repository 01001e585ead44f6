import asyncio

import pytest
from sqlalchemy import event

from service.database import Database
from service.models.cache import Loaded, ModelCache
from service.models.service import save_model
from service.settings import Settings


@pytest.fixture
def stored(tmp_path, chain_artifact):
    """A database with three models, their ids, the size of each in the cache, and a list of the queries since."""
    database, queries = Database(Settings(data_dir=tmp_path)), []
    database.migrate()
    with database.session() as session:
        ids = [save_model(session, {}, chain_artifact).id for _ in range(3)]
    event.listen(database.engine, "before_cursor_execute", lambda *call: queries.append(call[2]))
    return database, ids, Loaded(None, chain_artifact).size, queries


def ask(cache, *ids):
    async def together():
        await asyncio.gather(*map(cache.get, ids))

    asyncio.run(together())


def test_a_model_is_read_once_however_many_ask(stored):
    database, ids, size, queries = stored
    cache = ModelCache(database, Settings(model_cache_bytes=size))
    ask(cache, *[ids[0]] * 10)
    ask(cache, ids[0])
    assert len(queries) == 1


def test_the_least_recently_used_model_makes_room(stored):
    database, (first, second, third), size, _ = stored
    cache = ModelCache(database, Settings(model_cache_bytes=2 * size))
    for id in (first, second, first, third):
        ask(cache, id)
    assert set(cache.held) == {first, third}


def test_a_model_larger_than_the_cache_is_held_alone(stored):
    database, ids, _, _ = stored
    cache = ModelCache(database, Settings(model_cache_bytes=100))
    for id in ids:
        ask(cache, id)
    assert list(cache.held) == ids[-1:]
