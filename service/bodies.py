"""Request bodies, read within limits, and the router whose routes all read them so."""

from __future__ import annotations

import asyncio
import codecs
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, Generic, TypeVar, get_args, get_origin

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, GetCoreSchemaHandler, ValidationError
from pydantic_core import core_schema
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import Message

from kbb.errors import InputError
from kbb.tables import check_nesting
from service.problems import Problem, invalid, too_large
from service.settings import Settings

Body = TypeVar("Body", bound=BaseModel)

SMALL_BYTES = 64 * 1024
NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def stream_body(request: Request, setting: str) -> AsyncIterator[bytes]:
    """The body's chunks, refused as soon as its declared or actual size passes the named setting."""
    limit = getattr(request.app.state.settings, setting)
    return _stream(request, limit, partial(too_large, "The request", limit, setting))


async def read_body(request: Request, setting: str) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, setting)])


async def read_small_body(request: Request, limit: int) -> bytes:
    """A body that is parsed in this process, and has no reason to be larger."""
    refusal = partial(Problem, 413, "too_large", f"This call takes a body of at most {limit:,} bytes. Send less.")
    return b"".join([chunk async for chunk in _stream(request, limit, refusal)])


async def _stream(request: Request, limit: int, refusal: Callable[[], Problem]) -> AsyncIterator[bytes]:
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal()
    size, more = 0, True
    while more:
        message = await _receive(request, request.app.state.settings.max_stall_seconds)
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        if (size := size + len(chunk)) > limit:
            raise refusal()
        yield chunk


async def _receive(request: Request, seconds: float) -> Message:
    try:
        async with asyncio.timeout(seconds):
            return await request.receive()
    except TimeoutError:
        detail = f"No more of the body came for {seconds:g} s. Send it again, or raise KBB_MAX_STALL_SECONDS."
        raise Problem(408, "stalled", detail, {"Connection": "close"}) from None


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


def _parse_request(body: bytes, settings: Settings) -> Any:
    if b"\\u0000" in body.replace(b"\\\\", b""):  # PostgreSQL cannot store it
        raise InputError("invalid_request", "The body holds the character NUL (\\u0000). Remove it.")
    return parse_json(body, settings)


class Unparsed(Generic[Body]):
    """A JSON body that may be large, for a helper process to parse. In a route's signature it is documented as `Body`.

    Parsing and validating take twenty times a body's size, and far more if each of its items is an error.
    """

    def __init__(self, kind: type[Body], text: bytes) -> None:
        self.kind, self.text = kind, text

    def parse(self, settings: Settings) -> Body:
        try:
            return self.kind.model_validate(_parse_request(self.text, settings))
        except ValidationError as error:
            raise invalid(error) from None

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        (kind,) = get_args(source)
        documented = handler.generate_schema(kind)
        return core_schema.no_info_plain_validator_function(partial(cls, kind), json_schema_input_schema=documented)


class ReadRequest(Request):
    """A request whose body has been read. It counts as JSON whatever its type, as `curl -d` sends another."""

    def __init__(self, request: Request, body: bytes, content: Any) -> None:
        super().__init__(request.scope, request.receive)
        MutableHeaders(scope=self.scope)["content-type"] = "application/json"
        self.raw, self.content = body, content

    async def body(self) -> bytes:
        return self.raw

    async def json(self) -> Any:
        return self.content


class JsonRoute(APIRoute):
    """Only a route that takes its body `Unparsed` accepts a large one."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_and_handle(request: Request) -> Response:
            body = await read_body(request, "max_request_bytes")
            return await handle(ReadRequest(request, body, body))

        async def parse_and_handle(request: Request) -> Response:
            body = await read_small_body(request, SMALL_BYTES)
            return await handle(ReadRequest(request, body, body and _parse_request(body, request.app.state.settings)))

        if not self.body_field:
            return handle
        return read_and_handle if get_origin(self.body_field.field_info.annotation) is Unparsed else parse_and_handle


def api_router(resource: str) -> APIRouter:
    """The router of `/v1/<resource>`. A route's function name is its operation id."""
    return APIRouter(prefix=f"/v1/{resource}", tags=[resource], route_class=JsonRoute)
