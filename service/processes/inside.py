"""The inside of a child process. A fork server imports this module last."""

from __future__ import annotations

import gc
import os
import signal
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue

from kbb import threads
from service.processes.child import Raised, Returned, Task

gc.freeze()  # or each child's first collection would copy every page that it shares with the fork server


def main(budget: int, niceness: int, pipe: Connection) -> None:
    _give_way(niceness)
    threads.set_budget(budget)
    tasks: SimpleQueue[Task] = SimpleQueue()
    threading.Thread(target=_obey, args=(pipe, tasks), daemon=True).start()
    while True:
        try:
            pipe.send(Returned(tasks.get()(pipe.send)))
        except Exception as error:
            pipe.send(Raised(error, traceback.format_exc()))


def _give_way(niceness: int) -> None:
    """The service goes first for the CPU and for memory, and it alone decides what a signal to stop means."""
    os.nice(niceness)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _obey(pipe: Connection, tasks: SimpleQueue[Task]) -> None:
    """Take tasks and thread budgets, and exit when the parent's end closes, as it does however the parent dies."""
    try:
        while True:
            order = pipe.recv()
            (threads.set_budget if isinstance(order, int) else tasks.put)(order)
            del order  # a task may hold a large request
    finally:
        os._exit(1)
