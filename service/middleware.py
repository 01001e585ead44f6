"""What happens around every request. Pure ASGI, because a prediction must cost little more than this does."""

from __future__ import annotations

import logging
import os
import time
from urllib.parse import unquote_to_bytes

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import auth, logs, proxy
from service.operate.metrics import REQUEST_SECONDS
from service.problems import Problem, as_problem
from service.processes import offload

PROBES = ("/healthz", "/readyz", "/metrics")

log = logging.getLogger(__name__)


class Gate:
    """Gives a request its id, checks access before any body is read, turns errors into problems, and keeps count."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, request_id = time.perf_counter(), 0, os.urandom(8).hex()
        logs.request_id.set(request_id)
        offload.client.set(receive)
        prefix = proxy.mount(scope)
        headers = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *headers]
                if prefix:
                    message["headers"] = proxy.relocate(message["headers"], prefix)
            await send(message)

        try:
            await _admit(scope)
            await self.app(scope, receive, send_with_id)
        except Exception as error:
            if status:  # too late for a problem; the server logs it and cuts the response short
                raise
            await as_problem(error).response()(scope, receive, send_with_id)
        finally:
            _record(scope, status, time.perf_counter() - started)


async def _admit(scope: Scope) -> None:
    if needed := auth.required_scope(scope["method"], proxy.route_path(scope)):
        scope["key_id"] = (await auth.authorize(Request(scope), needed)).key_id
    if "\0" in scope["path"] or b"\0" in unquote_to_bytes(scope["query_string"]):  # PostgreSQL cannot look for it
        raise Problem(422, "invalid_request", "The URL holds the character NUL (%00). Remove it.")


def _record(scope: Scope, status: int, seconds: float) -> None:
    """Neither headers nor the query are logged, as they may hold a token."""
    route = getattr(scope.get("route"), "name", "none")
    REQUEST_SECONDS.labels(route, status).observe(seconds)
    fields = {"method": scope["method"], "path": scope["path"], "status": status, "key_id": scope.get("key_id")}
    level = logging.DEBUG if proxy.route_path(scope) in PROBES else logging.INFO
    log.log(level, "request", extra={"fields": fields | {"seconds": round(seconds, 6)}})
