"""Heavy work in helper processes.

A thread would hold the interpreter lock through a long parse and stall every prediction, and a file that crashes
a reader or exhausts memory would take the API with it.
"""

from __future__ import annotations

import importlib
import math
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa
from anyio import BrokenWorkerProcess, CapacityLimiter, move_on_after, to_process
from threadpoolctl import threadpool_limits

from kbb.errors import InputError, LimitError
from service.settings import Settings

T = TypeVar("T")

_UNLIMITED = CapacityLimiter(math.inf)


async def offload(settings: Settings, function: Callable[..., T], *arguments: Any) -> T:
    """Call a module-level function in a helper process. Its errors are raised here."""
    try:
        async with _limiter(function, settings.api_helpers):
            with move_on_after(settings.max_read_seconds):
                return await to_process.run_sync(_call, function, *arguments, cancellable=True, limiter=_UNLIMITED)
    except BrokenWorkerProcess:  # which does not say whether it crashed or was killed
        raise InputError(
            "unreadable_input",
            "The process that read this input died. A damaged file does that: save or export it again. So can an "
            "input that is too large for the server's memory: send less at once.",
        ) from None
    detail = f"The input took over {settings.max_read_seconds:g} s to read. Send less, or raise KBB_MAX_READ_SECONDS."
    raise LimitError("too_slow", detail)


async def warm_up(settings: Settings) -> None:
    """Start a helper, so that the first upload or job does not wait for its imports."""
    await offload(settings, _import, "service.jobs.tasks")


def _import(module: str) -> None:
    importlib.import_module(module)


@cache
def _limiter(work: Callable[..., Any], helpers: int) -> CapacityLimiter:
    """One for each kind of work, so that long uploads never keep a batch of predictions waiting."""
    return CapacityLimiter(helpers)


def _call(function: Callable[..., T], *arguments: Any) -> T:
    try:
        with threadpool_limits(1):
            return function(*arguments)
    except Exception as error:
        error.add_note(traceback.format_exc())  # for the log, as a traceback does not cross processes
        raise
    finally:
        pa.default_memory_pool().release_unused()  # the helper lives on
