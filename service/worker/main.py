"""A worker's life: start, serve the queue, and hand back what is running."""

from __future__ import annotations

import logging
import secrets
import signal
import socket
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait

from dbos import DBOS

from service import logs
from service.context import Context
from service.jobs import queue
from service.settings import Settings
from service.worker.heartbeat import Heartbeat
from service.worker.runner import Runner
from service.worker.trial import try_out

STOP_SECONDS = 8  # within the 10 that Docker allows

log = logging.getLogger(__name__)


def work(settings: Settings, supervisor: Connection | None) -> None:
    logs.configure(settings.log_level)
    stop_orders = [_stop_signals(), *([supervisor] if supervisor else [])]
    context = Context(settings)
    context.migrate()
    context.storage.sweep()
    try_out()
    runner = Runner(context, f"{socket.gethostname()[:64]}-{secrets.token_hex(4)}")
    heartbeat = Heartbeat(context, runner.worker, runner.running)
    heartbeat.beat()
    _launch(runner)
    with context.changes.listening(lambda: DBOS.wake_queue(queue.NAME)):
        _keep_house(heartbeat)
        log.info("worker ready", extra={"fields": {"worker": runner.worker, "cores": settings.cores}})
        if supervisor:
            with suppress(OSError):
                supervisor.send(None)
        while not wait(stop_orders, heartbeat.interval):
            _keep_house(heartbeat)
    _stop(runner, heartbeat)


def _stop_signals() -> Connection:
    """A connection that becomes readable on SIGTERM or SIGINT."""
    orders, sender = Pipe(duplex=False)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sender.send("stop"))
    return orders


def _launch(runner: Runner) -> None:
    @DBOS.step()
    def run(job: str, attempt: int) -> None:
        runner.run(job, attempt)

    @DBOS.workflow(name=queue.WORKFLOW)
    def run_attempt(job: str, attempt: int) -> None:
        run(job, attempt)

    context = runner.context
    context.queue.register(context.settings.jobs_per_worker or max(2, context.settings.cores))
    DBOS(config=context.queue.worker_config(runner.worker))
    DBOS.launch()


def _keep_house(heartbeat: Heartbeat) -> None:
    try:
        heartbeat.beat()
        heartbeat.recover()
        heartbeat.context.queue.drop_spent()
    except Exception as error:
        log.warning("the heartbeat failed: %s", error)


def _stop(runner: Runner, heartbeat: Heartbeat) -> None:
    """Queue the running jobs again. If the database is away, the alarm ends the process and others recover them."""
    signal.alarm(STOP_SECONDS)
    runner.stopping.set()
    DBOS.destroy(workflow_completion_timeout_sec=STOP_SECONDS)
    heartbeat.leave()
    log.info("worker stopped")
