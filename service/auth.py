"""Who is calling, and what they may do. A bearer token and the dashboard's cookie pass through the same checks."""

from __future__ import annotations

import re
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers

from service.keys.keyring import Caller, Keyring, make_cookie
from service.problems import Problem

COOKIE = "kbb_session"
COOKIE_SECONDS = 7 * 24 * 3600
SAFE_METHODS = ("GET", "HEAD")


def required_scope(method: str, path: str) -> str | None:
    """The scope that a call needs, or None if it is open. Going by the path, a new route cannot be left unguarded."""
    if not path.startswith(("/v1/", "/metrics")):
        return None
    if path.startswith("/v1/keys"):
        return "keys"
    if method in SAFE_METHODS:
        return "read"
    return "predict" if method == "POST" and path.endswith("/predict") else "write"


async def authorize(request: Request, scope: str) -> Caller:
    """The caller, or a 401 or 403. The body is not read."""
    caller = await _identify(request)
    if scope not in caller.scopes:
        remedy = "Only the first token manages keys." if scope == "keys" else "Use a key that has it."
        raise Problem(403, "forbidden", f"This key lacks the scope `{scope}`. {remedy}")
    return caller


def is_known(request: Request) -> bool:
    """Whether a caller who was let in still would be: for an answer that takes long."""
    keyring: Keyring = request.app.state.keyring
    token = _bearer_token(request)
    return bool(keyring.by_cookie(request.cookies.get(COOKIE, "")) if token is None else keyring.by_token(token))


def _bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


async def _identify(request: Request) -> Caller:
    keyring: Keyring = request.app.state.keyring
    if (token := _bearer_token(request)) is not None:
        return await _by_token(keyring, token)
    caller = keyring.by_cookie(request.cookies.get(COOKIE, ""))
    if caller is None:
        raise _unauthorized("Send the header `Authorization: Bearer <token>`.")
    if request.method not in SAFE_METHODS:
        _check_origin(request)
    return caller


async def _by_token(keyring: Keyring, token: str) -> Caller:
    if caller := keyring.by_token(token) or await keyring.by_new_token(token):
        return caller
    raise _unauthorized("The token is wrong, or its key was revoked.")


def _check_origin(request: Request) -> None:
    """SameSite does not tell ports or subdomains apart, so a write by cookie must also come from this origin."""
    if not _is_same_origin(request.headers):
        raise Problem(403, "cross_origin", "A write with the sign-in cookie must come from this server's own pages.")


def _is_same_origin(headers: Headers) -> bool:
    """Over HTTPS and on loopback, the browser says so itself, whatever a proxy does to `Host`."""
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"
    origin = headers.get("origin", "").partition("://")[2]
    return bool(origin) and headers.get("host") in (origin, re.sub(r":\d+$", "", origin))  # a proxy may drop the port


def _unauthorized(detail: str) -> Problem:
    where = "The first token is KBB_TOKEN, or else the file `token` in the server's data folder."
    return Problem(401, "unauthorized", f"{detail} {where}", {"WWW-Authenticate": "Bearer"})


async def sign_in(request: Request, response: Response, credential: str) -> None:
    """Set the cookie for a token, or for a ticket from a sign-in link. A browser may open its used link again."""
    keyring: Keyring = request.app.state.keyring
    caller = await run_in_threadpool(keyring.redeem, credential)
    if caller is None and request.method == "GET" and keyring.by_cookie(request.cookies.get(COOKIE, "")):
        return
    caller = caller or await _by_token(keyring, credential.strip())
    cookie = make_cookie(keyring.first_token, COOKIE_SECONDS, caller.key_id)
    response.set_cookie(COOKIE, cookie, COOKIE_SECONDS, **_cookie_attributes(request))


def sign_out(request: Request, response: Response) -> None:
    request.app.state.keyring.sign_out(request.cookies.get(COOKIE, ""), COOKIE_SECONDS)
    response.delete_cookie(COOKIE, **_cookie_attributes(request))


def _cookie_attributes(request: Request) -> dict[str, Any]:
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    return {"path": request.scope.get("root_path") or "/", "secure": secure, "httponly": True, "samesite": "strict"}
