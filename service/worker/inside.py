"""The inside of a job's process. The fork server imports this module, and with it all that a job will need."""

from __future__ import annotations

import gc
import importlib
import os
import pkgutil
import signal
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import kbb
from kbb import threads
from service.worker.child import Raised, Returned, Task

PRELOADED = [
    "xgboost",
    "pandas",  # Arrow imports it, if it is installed, on first making a NumPy array
    *(module.name for module in pkgutil.walk_packages(kbb.__path__, "kbb.")),  # solvers are imported on first use
    "service.jobs.tasks",
    "service.cli",  # multiprocessing runs the main script's imports again in each process
]

for name in PRELOADED:
    with suppress(ImportError):  # only a job that needs it should fail
        importlib.import_module(name)
threads.budget()  # finds the libraries' thread pools, once
gc.freeze()  # or each job's first collection would copy every page that it shares with the fork server


def main(task: Task, budget: int, pipe: Connection) -> None:
    _give_way()
    threads.set_budget(budget)
    threading.Thread(target=_obey, args=(pipe,), daemon=True).start()
    try:
        pipe.send(Returned(task(pipe.send)))
    except Exception as error:
        pipe.send(Raised(error, traceback.format_exc()))


def _give_way() -> None:
    """The service goes first for the CPU and for memory, and it alone decides what a signal to stop means."""
    os.nice(5)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _obey(pipe: Connection) -> None:
    """Take new thread budgets, and exit when the parent's end closes, as it does however the parent dies."""
    with suppress(EOFError, OSError):
        while True:
            threads.set_budget(pipe.recv())
    os._exit(1)
