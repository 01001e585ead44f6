"""Following a job as it runs: waiting for its end, or streaming its events. Neither holds a thread meanwhile.

One query looks at all the jobs that are followed. Only those who follow a job that has changed are woken, and they
share one reading of it.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Text, cast, select

from service.context import Context
from service.jobs import store
from service.jobs.tables import UNFINISHED, JobRow
from service.problems import DATABASE_AWAY, Problem

LOOK_SECONDS = 1.0  # how often to look without being told of a change
KEEP_ALIVE_SECONDS = 15.0  # proxies drop a stream that stays silent
REST_FACTOR = 4  # times as long as a look took, so that looking leaves most of the time to requests


@dataclass(frozen=True)
class News:
    job: bytes  # as JSON
    ended: bool
    iterations: bytes = b""  # as events
    last_iteration: int | None = None


def read_news(context: Context, id: str, after: int | None = None) -> News:
    """A job, and its log past `after` if that is given. It is read first, so if it has ended, the log is complete."""
    with context.database.session() as session:
        row = JobRow.get(session, id)  # which the session keeps, so that the JSON has the same status
        job, rows = store.JOBS.item(session, id), [] if after is None else store.iterations_after(session, id, after)
    events = "".join(f"id: {each.iteration}\nevent: iteration\ndata: {each.model_dump_json()}\n\n" for each in rows)
    return News(job, row.status not in UNFINISHED, events.encode(), rows[-1].iteration if rows else after)


class Followed:
    """One job, and what has been read of it since it last changed."""

    def __init__(self, context: Context, id: str) -> None:
        self.context, self.id = context, id
        self.followers: set[asyncio.Event] = set()
        self._mark: object = object()
        self._news: dict[int | None, asyncio.Task[News]] = {}

    def update(self, mark: object) -> None:
        if mark != self._mark:
            self._mark, self._news = mark, {}
            for follower in self.followers:
                follower.set()

    async def news(self, after: int | None = None) -> News:
        known = self._news
        if after not in known:
            known[after] = asyncio.create_task(run_in_threadpool(read_news, self.context, self.id, after))
        try:
            return await asyncio.shield(known[after])
        except Exception:
            known.pop(after, None)
            raise


class Following:
    """One for each API process. Only the event loop touches it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._jobs: dict[str, Followed] = {}
        self._due = asyncio.Event()

    async def wait(self, id: str, news: News, seconds: float) -> News:
        """The job as it is when it ends, or when the time is up."""
        if news.ended or not seconds:
            return news
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), aclosing(self._follow(id)) as changes:
                async for job in changes:
                    with suppress(*DATABASE_AWAY):  # the job is safe, and the caller must get its id
                        news = await job.news()
                    if news.ended:
                        break
        return news

    async def events(self, id: str, after: int | None, allowed: Callable[[], bool]) -> AsyncIterator[bytes]:
        """Server-sent events: each `iteration` past `after`, and `status` with the job whenever it changes."""
        clock = asyncio.get_running_loop().time
        shown, spoke = None, clock()
        with suppress(Problem, *DATABASE_AWAY):  # the stream ends, and a client that reconnects is told why
            async with aclosing(self._follow(id)) as changes:
                async for job in changes:
                    news = await job.news(after)
                    if not allowed():
                        break
                    text = news.iterations + (b"event: status\ndata: %s\n\n" % news.job if news.job != shown else b"")
                    if text or clock() - spoke > KEEP_ALIVE_SECONDS:
                        yield text or b":\n\n"
                        spoke = clock()
                    if news.ended:
                        break
                    shown, after = news.job, news.last_iteration

    async def _follow(self, id: str) -> AsyncGenerator[Followed]:
        """Yields at once, when the job changes, and every so often, until the server shuts down."""
        job, woken = self._jobs.setdefault(id, Followed(self._context, id)), asyncio.Event()
        job.followers.add(woken)
        self._due.set()
        try:
            while not self._context.changes.closed:
                yield job
                await _set_or_time_to_look(woken)
        finally:
            job.followers.remove(woken)
            if not job.followers:
                del self._jobs[id]

    async def watch(self) -> None:
        """Runs for as long as the server does."""
        loop = asyncio.get_running_loop()
        await self._due.wait()
        with self._context.changes.listening(lambda: loop.call_soon_threadsafe(self._due.set)):
            while True:
                await _set_or_time_to_look(self._due)
                if jobs := dict(self._jobs):
                    started = loop.time()
                    with suppress(*DATABASE_AWAY):
                        marks = await run_in_threadpool(self._marks, list(jobs))
                        for id, job in jobs.items():
                            job.update(marks.get(id))
                    await asyncio.sleep(min(REST_FACTOR * (loop.time() - started), LOOK_SECONDS / 4))

    def _marks(self, ids: list[str]) -> dict[str, object]:
        """For each job, what differs after any change to it or its log."""
        query = select(JobRow.id, JobRow.status, JobRow.attempt, cast(JobRow.progress, Text)).where(JobRow.id.in_(ids))
        with self._context.database.session() as session:
            return {row.id: tuple(row) for row in session.execute(query)}


async def _set_or_time_to_look(event: asyncio.Event) -> None:
    reminder = asyncio.get_running_loop().call_later(LOOK_SECONDS, event.set)
    await event.wait()
    reminder.cancel()
    event.clear()
