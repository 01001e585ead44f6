"""Request bodies, read within limits, and the router whose routes all read them so."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import numpy as np
import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from kbb.errors import InputError, LimitError
from service.problems import too_large

NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


async def stream_body(request: Request, setting: str) -> AsyncIterator[bytes]:
    """The body's chunks, refused as soon as its declared or actual size passes the named setting."""
    limit = getattr(request.app.state.context.settings, setting)
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large("The request", limit, setting)
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise too_large("The request", limit, setting)
        yield chunk


async def read_body(request: Request, setting: str) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, setting)])


def parse_json(body: bytes, max_depth: int) -> Any:
    """Strict JSON: no NaN, no lone surrogate, and no nesting past the limit."""
    if body.count(b"[") + body.count(b"{") > max_depth and opening_depths(body).max(initial=0) > max_depth:
        raise LimitError(
            "too_deep", f"The JSON nests deeper than {max_depth}. Flatten it, or raise KBB_MAX_JSON_DEPTH."
        )
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        detail = f"The body is not valid JSON: {error}. Send UTF-8, and write a missing number as null, not NaN."
        raise InputError("invalid_json", detail) from None


def opening_depths(body: bytes) -> np.ndarray:
    """The depth of each list and object in JSON text, the outermost being 1, found without building any."""
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, NOT_STRUCTURE).replace(b'""', b"")
    codes = np.frombuffer(marks, np.uint8)
    quotes = codes == ord('"')
    codes = codes[~quotes & ~np.logical_xor.accumulate(quotes)]
    opens = (codes == ord("[")) | (codes == ord("{"))
    return np.cumsum(np.where(opens, np.int8(1), np.int8(-1)), dtype=np.int32)[opens]


class ParsedRequest(Request):
    """A request whose JSON body has been read. It counts as JSON whatever its type, as `curl -d` sends another."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        MutableHeaders(scope=self.scope)["content-type"] = "application/json"
        if b"\\u0000" in body.replace(b"\\\\", b""):  # PostgreSQL cannot store it
            raise InputError("invalid_request", "The body holds the character NUL (\\u0000). Remove it.")
        self.raw = body
        self.parsed = parse_json(body, request.app.state.context.settings.max_json_depth) if body else None

    async def body(self) -> bytes:
        return self.raw

    async def json(self) -> Any:
        return self.parsed


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def parse_and_handle(request: Request) -> Response:
            return await handle(ParsedRequest(request, await read_body(request, "max_request_bytes")))

        return parse_and_handle if self.body_field else handle


def api_router(resource: str) -> APIRouter:
    """The router of `/v1/<resource>`. A route's function name is its operation id."""
    return APIRouter(prefix=f"/v1/{resource}", tags=[resource], route_class=JsonRoute)
