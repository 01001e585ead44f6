"""The threads that a fit may use.

Solvers split their rows among Python threads and keep BLAS on one. That spreads the elementwise work too, and makes
the sums, and so the answer, the same for any number of threads.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

CHUNK = 2048  # rows whose features stay in the processor's cache
POOL = "kbb-fit"

_budget: int | None = None


def set_budget(threads: int) -> None:
    """Limit fits in this process, including one under way. The default is OpenMP's: `OMP_NUM_THREADS` or all cores."""
    global _budget
    _budget = threads


def budget() -> int:
    pools = _pools().select(user_api="openmp").info()
    return _budget or (pools[0]["num_threads"] if pools else os.cpu_count()) or 1


def serial_blas() -> AbstractContextManager[Any]:
    return _pools().limit(limits=1, user_api="blas")


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on each item, in order. Work that is already on a pool's thread stays on it."""
    items = list(items)
    if len(items) < 2 or threading.current_thread().name.startswith(POOL) or (threads := budget()) == 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads, POOL) as pool:
        return list(pool.map(work, items))


def chunks(rows: int, size: int = CHUNK) -> list[slice]:
    return [slice(first, first + size) for first in range(0, rows, size)]


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()
