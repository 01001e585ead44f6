"""Heavy work in helper processes.

A thread would hold the interpreter lock through a long parse and stall every prediction, and a file that crashes
a reader or exhausts memory would take the API with it.
"""

from __future__ import annotations

import copyreg
import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa
from anyio import BrokenWorkerProcess, CapacityLimiter, to_process
from threadpoolctl import threadpool_limits

from kbb.errors import InputError, LimitError
from service.problems import Problem
from service.settings import Settings

T = TypeVar("T")

for refusal in (InputError, LimitError):
    copyreg.pickle(refusal, lambda error: (type(error), (error.code, error.detail)))


async def offload(settings: Settings, function: Callable[..., T], *arguments: Any) -> T:
    """Call a module-level function in a helper process. Its errors are raised here."""
    try:
        limiter = _limiter(settings.api_helpers)
        return await to_process.run_sync(_call, function, *arguments, cancellable=True, limiter=limiter)
    except BrokenWorkerProcess:
        detail = "The process that read this input died, most likely for lack of memory. Send less, or check the file."
        raise Problem(413, "out_of_memory", detail) from None


async def warm_up(settings: Settings) -> None:
    """Start a helper, so that the first upload or job does not wait for its imports."""
    await offload(settings, _import, "service.jobs.tasks")


def _import(module: str) -> None:
    importlib.import_module(module)


@cache
def _limiter(helpers: int) -> CapacityLimiter:
    return CapacityLimiter(helpers)


def _call(function: Callable[..., T], *arguments: Any) -> T:
    try:
        with threadpool_limits(1):
            return function(*arguments)
    finally:
        pa.default_memory_pool().release_unused()  # the helper lives on
