"""Request bodies, read within limits, and the router whose routes all read them so."""

from __future__ import annotations

import codecs
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from kbb.errors import InputError
from kbb.tables import check_nesting
from service.problems import too_large
from service.settings import Settings

NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


async def stream_body(request: Request, setting: str) -> AsyncIterator[bytes]:
    """The body's chunks, refused as soon as its declared or actual size passes the named setting."""
    limit = getattr(request.app.state.settings, setting)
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


async def read_past(chunks: AsyncIterator[bytes], size: int) -> bytes:
    """Read until more than `size` bytes have come. A shorter result means that the stream has ended."""
    pieces = []
    async for chunk in chunks:
        pieces.append(chunk)
        if (size := size - len(chunk)) < 0:
            break
    return b"".join(pieces)


def parse_json(body: bytes, settings: Settings) -> Any:
    """Strict JSON: no NaN, no lone surrogate, and no nesting past the limit."""
    check_nesting(skeleton(body), settings.read_limits)
    try:
        return orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        detail = f"The body is not valid JSON: {error}. Send UTF-8, and write a missing number as null, not NaN."
        raise InputError("invalid_json", detail) from None


def skeleton(body: bytes, keep: bytes = b"") -> bytes:
    """JSON text cut down to its brackets, the characters to `keep`, and the few strings that hold any of them."""
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    return body.translate(None, NOT_STRUCTURE.translate(None, keep)).replace(b'""', b"")


class ParsedRequest(Request):
    """A request whose JSON body has been read. It counts as JSON whatever its type, as `curl -d` sends another."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        MutableHeaders(scope=self.scope)["content-type"] = "application/json"
        if b"\\u0000" in body.replace(b"\\\\", b""):  # PostgreSQL cannot store it
            raise InputError("invalid_request", "The body holds the character NUL (\\u0000). Remove it.")
        self.raw = body
        self.parsed = parse_json(body, request.app.state.settings) if body else None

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
