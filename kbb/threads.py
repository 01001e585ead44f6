"""The threads that a fit may use.

Solvers split their rows among Python threads and keep BLAS on one. That spreads the elementwise work too, and makes
the sums, and so the answer, the same for any number of threads.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

CHUNK = 2048  # rows whose features stay in the processor's cache
POOL = "kbb-fit"

_budget: int | None = None
_aside: set[Future[Any]] = set()  # under way, each on a thread of the budget


def set_budget(threads: int) -> None:
    """Limit fits in this process, including one under way. The default is OpenMP's: `OMP_NUM_THREADS` or all cores."""
    global _budget
    _budget = threads


def budget() -> int:
    """The threads that this one may spread its work over. Work that is already on a pool's thread stays on it."""
    if threading.current_thread().name.startswith(POOL):
        return 1
    pools = _pools().select(user_api="openmp").info()
    return max((_budget or (pools[0]["num_threads"] if pools else os.cpu_count()) or 1) - len(_aside), 1)


def serial_blas() -> AbstractContextManager[Any]:
    return _pools().limit(limits=1, user_api="blas")


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on each item, in order."""
    items = list(items)
    if len(items) < 2 or (threads := budget()) == 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads, POOL) as pool:
        return list(pool.map(work, items))


@contextmanager
def meanwhile(work: Callable[[], R], wanted: bool = True) -> Iterator[Callable[[], R]]:
    """Do `work` beside the block, if a thread is free. What this gives waits for the result, or else does the work."""
    if not wanted or budget() == 1:
        yield work
        return
    with serial_blas(), ThreadPoolExecutor(1, POOL) as pool:
        _aside.add(future := pool.submit(work))
        future.add_done_callback(_aside.discard)
        yield future.result


def chunks(rows: int, size: int = CHUNK) -> list[slice]:
    return [slice(first, first + size) for first in range(0, rows, size)]


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()
