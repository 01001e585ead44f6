"""Making a database or a storage server on loopback go away for a while."""

from __future__ import annotations

import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from sqlalchemy import make_url


@contextmanager
def read_only(url: str) -> Iterator[None]:
    """PostgreSQL as in a failover. A connection that is made meanwhile stays read-only for as long as it lasts."""
    name = make_url(url).database
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f'ALTER DATABASE "{name}" SET default_transaction_read_only = on')
        try:
            admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")
            yield
        finally:
            admin.execute(f'ALTER DATABASE "{name}" RESET default_transaction_read_only')


class Relay:
    """`url` names one server on loopback, and `self.url` is the same by way of the relay."""

    def __init__(self, url: str) -> None:
        (port,) = re.findall(r"127\.0\.0\.1:(\d+)", url)
        self._target = ("127.0.0.1", int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open: set[socket.socket] = set()
        self._away = False
        self.url = url.replace(f"127.0.0.1:{port}", f"127.0.0.1:{self._listener.getsockname()[1]}")
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def away(self) -> Iterator[None]:
        """Every connection is cut, and so is each new one."""
        self._away = True
        _cut(*self._open)
        try:
            yield
        finally:
            self._away = False

    def close(self) -> None:
        _cut(self._listener, *self._open)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        self._open.add(client)
        with suppress(OSError), client:
            if not self._away:
                with socket.create_connection(self._target) as server:
                    (answers := threading.Thread(target=_pour, args=(server, client), daemon=True)).start()
                    _pour(client, server)
                    answers.join()
        self._open.remove(client)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            sink.sendall(data)
    _cut(source, sink)


def _cut(*connections: socket.socket) -> None:
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
