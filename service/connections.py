"""The sockets of the HTTP server. No silent client keeps one, and the process may open enough of them."""

from __future__ import annotations

import asyncio
import resource

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

WANTED_DESCRIPTORS = 10_240  # the most that macOS grants


class Connection(HttpToolsProtocol):
    """Closed when it is silent between requests. uvicorn alone times only the silence right after an answer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        self._expect_request()

    def _expect_request(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )


def raise_descriptor_limit() -> None:
    """A shell's default of 256 or 1,024 is meant for programs that open a few files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED_DESCRIPTORS)), hard))


def most_uploads() -> int:
    """An upload holds a socket, a lock and a file. Half of the descriptors are kept for all else."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 6
