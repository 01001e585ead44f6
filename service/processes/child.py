"""Tasks in a process of their own, which can be killed and which takes nothing else down when it dies.

The process is forked from a server that has imported the numerical libraries and has run nothing, so it starts in
milliseconds, and nothing is prepared while a job needs the cores.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import psutil

FORKS = multiprocessing.get_context("forkserver")

HELPER_IMPORTS = "service.processes.preload"  # for the fork server of an API process

ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # the solvers spread their rows over threads themselves
    # An idle OpenMP thread spins for milliseconds, which is ruinous when another job needs its core.
    "OMP_WAIT_POLICY": "passive",
    "GOMP_SPINCOUNT": "3000",
    # A fit makes and drops large arrays. Keeping their memory spares a page fault for each page of each.
    "MALLOC_TRIM_THRESHOLD_": str(256 * 1024**2),
    "MALLOC_MMAP_THRESHOLD_": str(256 * 1024**2),
}

Task = Callable[[Callable[[Any], None]], Any]  # takes the function by which it reports progress


@dataclass(frozen=True)
class Returned:
    value: Any

    def result(self) -> Any:
        return self.value


@dataclass(frozen=True)
class Raised:
    error: Exception
    traceback: str

    def result(self) -> NoReturn:
        self.error.add_note(self.traceback)  # for the log, as a traceback does not cross processes
        raise self.error


class Died(Exception):
    """The process ended without an answer."""


def start_fork_server(preload: str) -> None:
    """Have it import the module that loads what the tasks will need. This does not wait for it."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # multiprocessing runs the main script's imports, those of the command line, again in each process.
    FORKS.set_forkserver_preload([preload, "service.cli", "service.processes.inside"])
    forkserver.ensure_running()


class Child:
    """The parent's side."""

    def __init__(self, threads: int, niceness: int = 5) -> None:
        self._pipe, theirs = FORKS.Pipe()
        self._threads = threads
        self._process = FORKS.Process(target=_main, args=(threads, niceness, theirs))
        with theirs:
            self._process.start()

    def run(self, task: Task) -> None:
        """Begin a task, once any earlier one has ended."""
        with suppress(OSError):  # `receive` tells of a death
            self._pipe.send(task)

    def is_waiting(self) -> bool:
        """Between tasks, whether it still lives."""
        return not self._pipe.poll()

    def receive(self, seconds: float | None) -> Any:
        """The next report, then `Returned` or `Raised`; or None if nothing comes in time."""
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else None
        except (EOFError, OSError):
            self._process.join()
            code = self._process.exitcode or 0
            how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"code {code}"
            raise Died(f"its process ended with {how}") from None

    def set_threads(self, threads: int) -> None:
        if threads != self._threads:
            self._threads = threads
            with suppress(OSError):  # `receive` tells of a death
                self._pipe.send(threads)

    def memory(self) -> int:
        """Resident bytes, less those of mapped files, which the system can drop."""
        try:
            used = psutil.Process(self._process.pid).memory_info()
        except psutil.NoSuchProcess:
            return 0
        return used.rss - getattr(used, "shared", 0)

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()


def _main(threads: int, niceness: int, pipe: Connection) -> None:
    from service.processes.inside import main  # the fork server has imported it; the parent need not

    main(threads, niceness, pipe)
