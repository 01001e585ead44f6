"""Serving under the sub-path at which a reverse proxy shows the service.

The proxy takes the sub-path off each request and names it in `X-Forwarded-Prefix`. The header needs no trust: it
changes only the links in the answer to whoever sent it.
"""

from __future__ import annotations

import re

from starlette.types import Scope

PREFIX = re.compile(rb"(/[\w~-][\w.~-]*)+")
LINK = re.compile(rb'(\s(?:href|src|action|formaction|data-[a-z-]+)=")(?=/(?!/))')

Headers = list[tuple[bytes, bytes]]


def mount(scope: Scope) -> bytes:
    """Put the sub-path back as ASGI's `root_path`, and return it. It is empty if there is none."""
    prefix = next((value for name, value in scope["headers"] if name == b"x-forwarded-prefix"), b"").rstrip(b"/")
    if not (prefix and PREFIX.fullmatch(prefix) and scope["path"].startswith("/")):
        return b""
    scope["root_path"] = prefix.decode()
    scope["path"], scope["raw_path"] = prefix.decode() + scope["path"], prefix + scope["raw_path"]
    return prefix


def route_path(scope: Scope) -> str:
    """The request's path within the service."""
    return scope["path"].removeprefix(scope.get("root_path", ""))


def relocate(headers: Headers, prefix: bytes) -> Headers:
    return [(name, prefix + value if name == b"location" and value[:1] == b"/" else value) for name, value in headers]


def relink(page: bytes, prefix: bytes) -> bytes:
    """Templates write their links from the root. Text from users cannot pass for one, as its quotes are escaped."""
    return LINK.sub(lambda found: found[1] + prefix, page)
