"""`kbb serve`: the API in this process, and a worker beside it that is started again if it dies."""

from __future__ import annotations

import logging
import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING

import uvicorn

from kbb.errors import InputError
from service import connections, logs
from service.processes.child import HELPER_IMPORTS, start_fork_server
from service.processes.importing import for_good
from service.settings import Settings
from service.worker import run as run_worker

if TYPE_CHECKING:
    from fastapi import FastAPI

RESTART_SECONDS = 0.5
READY_SECONDS = 45  # after which the API starts without the worker
REFUSAL_SECONDS = 5  # for the API to meet the same bad setting as the worker, report it once, and hang up
DRAIN_SECONDS = 3  # for open requests, at shutdown
CANNOT_START = "No job can run, as the worker does not start. The server's log has the cause."

OnReady = Callable[[str | None], object]  # takes the reason why no job can run, if there is one

log = logging.getLogger(__name__)


def serve(settings: Settings, worker: bool = True, on_ready: OnReady | None = None) -> None:
    """Serve until SIGTERM or SIGINT. The port accepts requests only once a job would start without delay."""
    logs.configure(settings.log_level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises it again once it has stopped
    connections.raise_descriptor_limit()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(_bind(settings))
        settings.first_token()  # an empty one is refused here, in one line
        supervisor = stack.enter_context(closing(Supervisor(settings))) if worker else None
        start_fork_server(HELPER_IMPORTS)
        with for_good():  # imported late, so that those two start meanwhile
            from service.app import create_app
            from service.context import Context

        Context(settings).migrate()  # the app does too, but a refusal from there is only logged
        server = _Server(create_app(settings), on_ready)
        server.app.state.supervisor = supervisor
        if supervisor:
            supervisor.tried.wait(READY_SECONDS)
        server.run([listener])
        if not server.started:
            sys.exit(1)


def _bind(settings: Settings) -> socket.socket:
    """Take the port before anything else is started."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, proto=socket.IPPROTO_TCP)  # asyncio only sets TCP_NODELAY if this is named
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        detail = f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Choose another --host or --port."
        raise InputError("cannot_listen", detail) from None
    return listener


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, on_ready: OnReady | None) -> None:
        config = uvicorn.Config(
            app,
            http=connections.Connection,
            ws="none",
            forwarded_allow_ips="*",  # only the scheme is used, and a sender can mislead nobody else with it
            log_config=None,
            access_log=False,
            timeout_keep_alive=app.state.settings.max_stall_seconds,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        super().__init__(config)
        self.app, self.on_ready = app, on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started and self.on_ready:
            self.on_ready(self.app.state.supervisor and self.app.state.supervisor.trouble)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Those who wait for a job are answered with it as it is, and not cut off."""
        self.app.state.context.changes.close()
        await super().shutdown(sockets)


class Supervisor:
    """Keeps one worker running. The worker stops cleanly when its connection closes, even by this process's death."""

    def __init__(self, settings: Settings) -> None:
        self.tried = threading.Event()  # set once the first worker is ready, or has died
        self.trouble: str | None = None  # why the latest worker could not start
        self._settings = settings
        self._closed, self._close = multiprocessing.Pipe(duplex=False)
        self._thread = threading.Thread(target=self._supervise, name="supervisor")
        self._thread.start()

    def close(self) -> None:
        self._close.close()
        self._thread.join()

    def _supervise(self) -> None:
        while True:
            code = self._run_worker()
            if wait([self._closed], RESTART_SECONDS):
                return
            log.warning("the worker ended with code %s, and is started again", code)

    def _run_worker(self) -> int | None:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("spawn").Process(target=_work, args=(self._settings, theirs))
        with theirs:
            process.start()
        with ours:
            if ours in self._await(ours):
                self.trouble = _report(ours)
            self.tried.set()
            self._await(process.sentinel)
        process.join(10)
        process.kill()
        return process.exitcode

    def _await(self, event: Connection | int) -> list[object]:
        return [*wait([event, self._closed])]


def _report(worker: Connection) -> str | None:
    """A worker's first word is None if it is ready, and else the reason why not."""
    try:
        return worker.recv()
    except (EOFError, OSError):
        return CANNOT_START


def _work(settings: Settings, supervisor: Connection) -> None:
    try:
        run_worker(settings, supervisor)
    except Exception as error:
        from service.problems import DATABASE_AWAY  # imported late, as in `serve`

        with suppress(OSError):
            supervisor.send(error.detail if isinstance(error, InputError) else CANNOT_START)
        if not isinstance(error, (InputError, OSError, *DATABASE_AWAY)):
            log.exception("the worker failed")
        elif not supervisor.poll(REFUSAL_SECONDS):
            log.error("the worker cannot run: %s", error)
        sys.exit(1)
