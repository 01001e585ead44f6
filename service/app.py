"""The API as an ASGI application."""

from __future__ import annotations

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from service import connections, dashboard, files, openapi, problems
from service.context import Context
from service.datasets.routes import router as datasets
from service.jobs.following import Following
from service.jobs.routes import router as jobs
from service.jobs.routes import scoring
from service.keys.keyring import Keyring
from service.keys.routes import router as keys
from service.mdps.routes import router as mdps
from service.middleware import Gate
from service.models.cache import ModelCache
from service.models.routes import router as models
from service.operate.routes import router as operate
from service.processes import child
from service.processes.offload import offload
from service.settings import Settings

SWEEP_SECONDS = 60

log = logging.getLogger(__name__)


def create_app(settings: Settings) -> FastAPI:
    """Build the application. Nothing is opened or written until it starts, so its document needs no database."""
    app = FastAPIOffline(
        title="kbb",
        version=version("kbb"),
        description=openapi.DESCRIPTION,
        redoc_url=None,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.settings = settings
    app.state.supervisor = None  # unless `kbb serve` runs a worker beside it
    app.add_middleware(Gate)
    problems.install(app)
    openapi.install(app)
    for router in (operate, models, scoring, datasets, mdps, jobs, keys):
        app.include_router(router)
    dashboard.install(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings: Settings = app.state.settings
    app.state.context = context = Context(settings)
    context.migrate()
    context.storage.sweep()
    app.state.keyring = Keyring(settings.first_token(), context.database)
    app.state.keyring.refresh()
    app.state.models = ModelCache(context.database, settings)
    app.state.following = Following(context)
    app.state.upload_places = asyncio.Semaphore(connections.most_uploads())
    _tune_for_latency()
    child.start_fork_server(child.HELPER_IMPORTS)
    await offload(settings, int)  # so that the first upload or job does not wait for a helper's imports
    chores = [
        asyncio.create_task(app.state.following.watch()),
        asyncio.create_task(_repeat(partial(_follow_other_processes, app), settings.poll_seconds)),
        asyncio.create_task(_repeat(partial(run_in_threadpool, files.sweep, context), SWEEP_SECONDS)),
        asyncio.create_task(_repeat(partial(run_in_threadpool, context.storage.sweep), SWEEP_SECONDS)),
        asyncio.create_task(_repeat(partial(run_in_threadpool, context.database.shrink), SWEEP_SECONDS)),
    ]
    yield
    for chore in chores:
        chore.cancel()


def _tune_for_latency() -> None:
    threadpool_limits(1)  # requests run side by side; BLAS threads would only fight them and the jobs
    sys.setswitchinterval(0.001)  # how long a batch in a thread may keep the event loop waiting
    gc.freeze()  # or a batch's allocations set off collections that walk every imported module


async def _follow_other_processes(app: FastAPI) -> None:
    """Drop the keys and models that were deleted elsewhere. While the database is away, what is known stands."""
    await run_in_threadpool(app.state.keyring.refresh)
    await app.state.models.drop_deleted()


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            log.warning("housekeeping failed: %s", error)
        await asyncio.sleep(seconds)
