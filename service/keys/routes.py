from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from service.bodies import api_router
from service.dependencies import SessionDep
from service.keys.keyring import digest
from service.keys.tables import KeyRow
from service.pagination import CursorDep, Page, paginate
from service.settings import new_token

router = api_router("keys")


class KeyRequest(BaseModel):
    """What a key is for, and what it may do."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(min_length=1, max_length=200, description="Who or what uses it.", examples=["checkout"])
    scopes: list[Literal["predict", "read", "write"]] = Field(
        min_length=1,
        max_length=3,
        description="`predict` queries models, `read` allows every GET, and `write` all else. None implies another.",
        examples=[["predict"]],
    )


class Key(KeyRequest):
    """A named key. Its token cannot be shown again."""

    model_config = ConfigDict(extra="ignore", from_attributes=True)

    id: str
    created_at: datetime


class NewKey(Key):
    """A key, with the only sight of its token."""

    token: str = Field(description="Send it as `Authorization: Bearer <token>`. Only its hash is stored.")


def _refresh_afterwards(request: Request) -> Iterator[None]:
    """Entered before the route's session, so it resumes once that has committed, and before the response."""
    yield
    request.app.state.keyring.refresh()


CHANGES_KEYS = [Depends(_refresh_afterwards, scope="function")]


@router.post("", status_code=201, dependencies=CHANGES_KEYS)
def create_key(wanted: KeyRequest, session: SessionDep) -> NewKey:
    """Make a named key."""
    token = new_token()
    row = KeyRow(id=KeyRow.new_id(), name=wanted.name, scopes=sorted(set(wanted.scopes)), digest=digest(token))
    session.add(row)
    session.flush()
    return NewKey(**Key.model_validate(row).model_dump(), token=token)


@router.get("")
def list_keys(session: SessionDep, cursor: CursorDep) -> Page[Key]:
    """List the keys, without their tokens."""
    return paginate(session, KeyRow, cursor, Key.model_validate)


@router.delete("/{id}", status_code=204, dependencies=CHANGES_KEYS)
def revoke_key(id: str, session: SessionDep) -> None:
    """Revoke a key, and the dashboard sign-ins made with it. Other API processes follow within a second."""
    session.delete(KeyRow.hold(session, id))
