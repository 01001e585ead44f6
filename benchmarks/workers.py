"""Real `kbb worker` processes, and the processes beneath a worker or a server."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress

import psutil

from benchmarks.server import KBB, Server


class Worker:
    """`kbb worker` on a server's database and storage. Keywords are further settings."""

    def __init__(self, server: Server, **settings: object) -> None:
        environment = server.environment | {f"KBB_{name.upper()}": str(value) for name, value in settings.items()}
        with (server.folder / "workers.log").open("ab") as log:
            self.process = subprocess.Popen(
                [KBB, "worker"], env=environment, cwd=server.folder, stdout=log, stderr=log, start_new_session=True
            )

    def signal(self, number: signal.Signals) -> None:
        """Signal the worker and all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.process.wait()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def fork_server(pid: int) -> psutil.Process | None:
    """The process beneath a server or worker from which its jobs are forked. Its parent is the worker."""
    for process in psutil.Process(pid).children(recursive=True):  # parents come before their children
        with suppress(psutil.NoSuchProcess):
            if any("service.worker.preload" in part for part in process.cmdline()):
                return process
    return None


def job_processes(pid: int) -> list[psutil.Process]:
    """The processes of the jobs that run beneath a server or worker."""
    with suppress(psutil.NoSuchProcess):
        if parent := fork_server(pid):
            return [process for process in parent.children() if is_alive(process)]
    return []
