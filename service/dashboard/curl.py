"""The API calls that match a page, ready to paste into a shell."""

from __future__ import annotations

import json
from shlex import quote
from typing import Any

from fastapi import Request


def curl(request: Request, path: str, *, body: dict[str, Any] | None = None, file: str | None = None) -> str:
    lines = [f"curl {quote(f'{request.base_url}v1{path}')}", '-H "Authorization: Bearer $KBB_TOKEN"']
    if file:
        lines.append(f"-F {quote(f'file=@{file}')}")
    if body:
        fields = (f"{_json(name)}: {_json(value)}" for name, value in body.items())
        lines += ["-H 'Content-Type: application/json'", "-d " + quote("{" + ",\n       ".join(fields) + "}")]
    return " \\\n  ".join(lines)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
