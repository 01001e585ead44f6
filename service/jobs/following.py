"""Following a job as it runs: waiting for its end, or streaming its events. Neither holds a thread meanwhile."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from kbb.report import Iteration
from service.context import Context
from service.jobs import store
from service.jobs.schemas import Job
from service.jobs.tables import JobRow
from service.problems import DATABASE_AWAY, Problem

LOOK_SECONDS = 1.0  # how often to look without being told of a change
KEEP_ALIVE_SECONDS = 15.0  # proxies drop a stream that stays silent


async def wait(context: Context, job: Job, seconds: float) -> Job:
    """The job as it is when it ends, or when the time is up."""
    if job.ended or not seconds:
        return job
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), aclosing(_changes(context)) as changes:
            async for _ in changes:
                with suppress(*DATABASE_AWAY):  # the job is safe, and the caller must get its id
                    job = await run_in_threadpool(store.get_job, context, job.id)
                if job.ended:
                    break
    return job


async def events(context: Context, id: str, after: int) -> AsyncIterator[str]:
    """Server-sent events: each `iteration` past `after`, and `status` with the job whenever it changes."""
    clock = asyncio.get_running_loop().time
    shown, spoke = None, clock()
    with suppress(Problem, *DATABASE_AWAY):  # the stream ends, and a client that reconnects is told why
        async with aclosing(_changes(context)) as changes:
            async for _ in changes:
                job, rows = await run_in_threadpool(_news, context, id, after)
                text = "".join(f"id: {row.iteration}\n{_event('iteration', row)}" for row in rows)
                text += _event("status", job) if job != shown else ""
                if text or clock() - spoke > KEEP_ALIVE_SECONDS:
                    yield text or ":\n\n"
                    spoke = clock()
                if job.ended:
                    break
                shown, after = job, rows[-1].iteration if rows else after


def _news(context: Context, id: str, after: int) -> tuple[Job, list[Iteration]]:
    """The job is read first, so that if it has ended, its log is complete."""
    with context.database.session() as session:
        return store.show(JobRow.get(session, id)), store.iterations_after(session, id, after)


def _event(name: str, data: BaseModel) -> str:
    return f"event: {name}\ndata: {data.model_dump_json()}\n\n"


async def _changes(context: Context) -> AsyncGenerator[None]:
    """Yields at once, and then whenever some job may have changed, until the server shuts down."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    with context.changes.listening(lambda: loop.call_soon_threadsafe(changed.set)):
        while not context.changes.closed:
            changed.clear()
            yield
            reminder = loop.call_later(LOOK_SECONDS, changed.set)
            await changed.wait()
            reminder.cancel()
