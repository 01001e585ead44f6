"""Errors as problem details (RFC 9457). Whatever goes wrong, `as_problem` says what the client is told."""

from __future__ import annotations

import errno
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import exc as sql
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kbb.errors import InputError, LimitError

MEDIA_TYPE = "application/problem+json"
RETRY = {"Retry-After": "2"}
DATABASE_AWAY = (sql.OperationalError, sql.InterfaceError, sql.TimeoutError)
POSTGRES_DISK_FULL = "53100"

log = logging.getLogger(__name__)


class ProblemDetails(BaseModel):
    """Why a request was refused, and what to do about it."""

    type: str = Field("about:blank", description="Always `about:blank`; see `code`.")
    title: str = Field(description="The name of the HTTP status.", examples=["Not Found"])
    status: int = Field(description="The HTTP status.", examples=[404])
    code: str = Field(description="The kind of problem, for programs.", examples=["not_found"])
    detail: str = Field(description="The field, row or value at fault, and the remedy.")


class Problem(HTTPException):
    """A refusal with a status of its own. Input that the library refuses is an `InputError`, and a 422."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, detail, headers)
        self.code = code

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """So that it can cross from a helper process."""
        return type(self), (self.status_code, self.code, self.detail, self.headers)

    def response(self) -> Response:
        detail = self.detail.encode(errors="backslashreplace").decode()  # it may quote a lone surrogate
        title = HTTPStatus(self.status_code).phrase
        body = ProblemDetails(type="about:blank", title=title, status=self.status_code, code=self.code, detail=detail)
        return Response(body.model_dump_json(), self.status_code, self.headers, MEDIA_TYPE)


class FileGone(FileNotFoundError):
    """The storage lacks the file with this key, as when its row is deleted while a request is being checked."""


def too_large(what: str, limit: int, setting: str) -> Problem:
    detail = f"{what} is over the limit of {limit:,} bytes. Send less, or raise KBB_{setting.upper()}."
    return Problem(413, "too_large", detail)


def as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case InputError():
            return Problem(413 if isinstance(error, LimitError) else 422, error.code, error.detail)
        case RequestValidationError():
            return Problem(422, "invalid_request", describe(error.errors(), skip=1))
        case HTTPException():
            code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
            return Problem(error.status_code, code, f"{error.detail}. /docs lists the calls.", error.headers)
        case FileGone():
            detail = f"The file of {error} is gone. Unless it was just deleted, check the server's KBB_STORAGE_URL."
            return Problem(404, "not_found", detail)
        case ClientDisconnect():
            return Problem(400, "cut_off", "The connection ended before the request was answered. Send it again.")
    log.error("request failed: %s", error, exc_info=None if isinstance(error, DATABASE_AWAY) else error)
    return _fault(error)


def _fault(error: Exception) -> Problem:
    """The server's own trouble. Its particulars go to the log, not to the client."""
    if is_disk_full(error):
        return Problem(507, "disk_full", "The server's disk is full, and nothing was stored. Free space and retry.")
    if isinstance(error, DATABASE_AWAY):
        return Problem(503, "database_unavailable", "The database does not answer. Try again shortly.", RETRY)
    if isinstance(error, OSError):
        return Problem(503, "storage_unavailable", "The file storage does not answer. Try again shortly.", RETRY)
    if isinstance(error, MemoryError):
        return Problem(413, "out_of_memory", "The server has too little memory for this request. Send less at once.")
    return Problem(500, "internal_error", "The server failed. Its log has the cause, under this X-Request-Id.")


def is_disk_full(error: Exception) -> bool:
    cause = error.orig if isinstance(error, sql.DBAPIError) else error
    return (
        getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(cause, "sqlstate", None) == POSTGRES_DISK_FULL
        or getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    )


def invalid(error: ValidationError) -> InputError:
    """For input that is validated by hand, the refusal that FastAPI's own validation would have led to."""
    return InputError("invalid_request", describe(error.errors(include_url=False)))


def describe(errors: Sequence[Mapping[str, Any]], skip: int = 0) -> str:
    """Validation errors as sentences. `skip` drops leading parts of a field's path, such as FastAPI's `body`."""
    sentences = [_sentence(error, skip) for error in errors[:5]]
    if len(errors) > len(sentences):
        sentences.append(f"There are {len(errors) - len(sentences):,} more errors.")
    return " ".join(sentences)


def _sentence(error: Mapping[str, Any], skip: int) -> str:
    field = ".".join(map(str, error["loc"][skip:]))
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if error["type"] == "extra_forbidden":
        message = "There is no such field; check its spelling against /docs"
    elif isinstance(value := error.get("input"), str | int | float):
        message += f" (got {value!r:.80})"
    return f"`{field}`: {message}." if field else f"The body: {message}."


def install(app: FastAPI) -> None:
    """Replace FastAPI's own answers. All other errors rise to the middleware, which also calls `as_problem`."""

    async def respond(request: Request, error: Exception) -> Response:
        response = as_problem(error).response()
        path = getattr(request.scope.get("route"), "path", None)
        if response.status_code == 405 and (operations := app.openapi()["paths"].get(path)):
            response.headers["Allow"] = ", ".join(operations).upper()  # FastAPI names only the first route's methods
        return response

    app.add_exception_handler(HTTPException, respond)
    app.add_exception_handler(RequestValidationError, respond)
