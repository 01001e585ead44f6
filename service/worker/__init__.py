"""The worker, which takes jobs from the queue and runs each in a process of its own."""

from __future__ import annotations

from multiprocessing.connection import Connection

from service.processes import child
from service.processes.importing import for_good
from service.settings import Settings


def run(settings: Settings, supervisor: Connection | None = None) -> None:
    """Work until SIGTERM or SIGINT, or until the supervisor hangs up. It is sent None once jobs can start."""
    child.start_fork_server("service.worker.preload")
    # Imported late, so that the fork server imports alongside, and so that a job's process needs none of it.
    with for_good():
        from service.worker.main import work

    work(settings, supervisor)
