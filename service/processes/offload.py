"""The API's heavy work, in helper processes.

A thread would hold the interpreter lock through a long parse and stall every prediction, and a file that crashes
a reader or exhausts memory would take the API with it. A helper can also be stopped: when it passes a limit, or when
its client has hung up.
"""

from __future__ import annotations

import asyncio
import atexit
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import pyarrow as pa
from anyio import CapacityLimiter, to_thread
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from kbb.errors import InputError, LimitError
from service.problems import RETRY, Problem
from service.processes import child
from service.processes.child import Child, Died, Raised, Returned
from service.settings import MB, Settings

T = TypeVar("T")

WATCH_SECONDS = 0.05
KEPT_BYTES = 400 * MB  # a helper that holds more after its work is not used again

client: ContextVar[Receive | None] = ContextVar("client", default=None)  # of the request that is being answered

_UNLIMITED = CapacityLimiter(math.inf)
_idle: list[Child] = []
_busy: dict[Child, int] = {}  # each one's bytes of memory, when it was last looked at


async def offload(settings: Settings, function: Callable[..., T], *arguments: Any) -> T:
    """Call a module-level function in a helper process, once the request's body is read. Its errors are raised here."""
    unwanted = threading.Event()
    listening = asyncio.create_task(_await_hang_up(unwanted))
    try:
        async with _limiter(function, settings.api_helpers):
            task = partial(_call, function, arguments)
            return await to_thread.run_sync(_run, settings, task, unwanted, limiter=_UNLIMITED)
    finally:
        unwanted.set()
        listening.cancel()


async def _await_hang_up(unwanted: threading.Event) -> None:
    if receive := client.get():
        while (await receive())["type"] != "http.disconnect":
            pass
        unwanted.set()


@cache
def _limiter(work: Callable[..., Any], helpers: int) -> CapacityLimiter:
    """One for each kind of work, so that long uploads never keep a batch of predictions waiting."""
    return CapacityLimiter(helpers)


def _call(function: Callable[..., T], arguments: tuple[Any, ...], report: object) -> T:
    try:
        return function(*arguments)
    finally:
        pa.default_memory_pool().release_unused()  # the helper lives on


def _run(settings: Settings, task: child.Task, unwanted: threading.Event) -> Any:
    if unwanted.is_set():
        raise ClientDisconnect
    helper, outcome = _take(), None
    _busy[helper] = 0
    try:
        helper.run(task)
        outcome = _await_outcome(settings, helper, unwanted)
    except Died:  # whether it crashed, or the system killed it
        raise InputError(
            "unreadable_input",
            "The process that read this input died. A damaged file does that: save or export it again. So can an "
            "input that is too large for the server's memory: send less at once.",
        ) from None
    finally:
        del _busy[helper]
        if outcome and helper.memory() < KEPT_BYTES and len(_idle) < settings.api_helpers:
            _idle.append(helper)
        else:
            helper.close()
    return outcome.result()


def _take() -> Child:
    with suppress(IndexError):
        while not (helper := _idle.pop()).is_waiting():
            helper.close()
        return helper
    return Child(threads=1, niceness=0)


def _await_outcome(settings: Settings, helper: Child, unwanted: threading.Event) -> Returned | Raised:
    deadline = time.monotonic() + settings.max_read_seconds
    while (outcome := helper.receive(WATCH_SECONDS)) is None:
        if unwanted.is_set():
            raise ClientDisconnect
        if time.monotonic() > deadline:
            raise LimitError(
                "too_slow",
                f"The input took over {settings.max_read_seconds:g} s to read. "
                "Send less, or raise KBB_MAX_READ_SECONDS.",
            )
        _check_memory(helper, settings.max_helper_memory_bytes)
    return outcome


def _check_memory(helper: Child, limit: int) -> None:
    """The helpers share the limit, and the largest gives way."""
    _busy[helper] = used = helper.memory()
    if used > limit:
        raise LimitError(
            "memory_limit",
            f"The request needs over {limit:,} bytes of memory. Send less, or raise KBB_MAX_HELPER_MEMORY_BYTES.",
        )
    everyone = list(_busy.values())
    if sum(everyone) > limit and used == max(everyone):
        raise Problem(503, "busy", "Other requests hold the memory that this one needs. Try again shortly.", RETRY)


@atexit.register
def _close_all() -> None:
    """Before multiprocessing waits for them."""
    for helper in [*_idle, *_busy]:
        helper.close()
