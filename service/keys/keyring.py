"""The keys that this process accepts, kept in memory so that a request needs no database read."""

from __future__ import annotations

import hashlib
import hmac
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from anyio import CapacityLimiter, to_thread
from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from service.database import Database, now
from service.keys.tables import KeyRow, SignOut, UsedTicket
from service.settings import TOKEN_PREFIX

TICKET_PREFIX = "link_"


@dataclass(frozen=True)
class Caller:
    key_id: str
    scopes: frozenset[str]


# Only the first token manages keys, so no key can make a stronger one or outlive its own revocation.
OWNER = Caller("first", frozenset({"predict", "read", "write", "keys"}))


def digest(token: str) -> str:
    """A key is 192 random bits, so a fast hash without salt is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


def make_ticket(first_token: str, seconds: int) -> str:
    """What a sign-in link holds. Links end up in logs, so a ticket works once, and never as a token or a cookie."""
    return _sign(first_token, TICKET_PREFIX + secrets.token_hex(8), seconds)


def make_cookie(first_token: str, seconds: int, key_id: str = OWNER.key_id) -> str:
    """A stand-in for a key, so that a browser need not keep the token. No two are alike, so each can be ended alone."""
    return _sign(first_token, f"{key_id}~{secrets.token_hex(8)}", seconds)


def _sign(first_token: str, subject: str, seconds: int) -> str:
    claim = f"{subject}.{int(time.time()) + seconds}"
    return f"{claim}.{_signature(first_token, claim)}"


def _subject(first_token: str, signed: str) -> str:
    """What `_sign` was given; empty if it is forged or has expired."""
    claim, _, signature = signed.rpartition(".")
    if not hmac.compare_digest(signature.encode(), _signature(first_token, claim).encode()):
        return ""
    subject, expires = claim.split(".")
    return subject if time.time() <= int(expires) else ""


def _signature(first_token: str, claim: str) -> str:
    return hmac.new(first_token.encode(), claim.encode(), "sha256").hexdigest()


class Keyring:
    def __init__(self, first_token: str, database: Database) -> None:
        self.first_token = first_token
        self._database = database
        self._refreshing = threading.Lock()
        self._strangers = CapacityLimiter(1)
        self._callers = {digest(first_token): OWNER}
        self._signed_out: set[str] = set()

    def refresh(self) -> None:
        """Reload the keys. The lock keeps an older reading from undoing a newer one."""
        with self._refreshing, self._database.session() as session:
            named = {key.digest: Caller(key.id, frozenset(key.scopes)) for key in session.scalars(select(KeyRow))}
            self._callers = named | {digest(self.first_token): OWNER}
            self._signed_out = set(session.scalars(select(SignOut.digest)))

    def by_token(self, token: str) -> Caller | None:
        return self._callers.get(digest(token))

    async def by_new_token(self, token: str) -> Caller | None:
        """Look for a key that another API process has only just made. Strangers can keep at most one thread busy."""
        if token.startswith(TOKEN_PREFIX):
            await to_thread.run_sync(self.refresh, limiter=self._strangers)
        return self.by_token(token)

    def by_cookie(self, cookie: str) -> Caller | None:
        """No cookie manages keys, so a sign-in cannot be turned into lasting access."""
        if digest(cookie) in self._signed_out:
            return None
        key_id = _subject(self.first_token, cookie).partition("~")[0]
        found = (Caller(key_id, key.scopes - {"keys"}) for key in self._callers.values() if key.key_id == key_id)
        return next(found, None)

    def sign_out(self, cookie: str, lifetime: int) -> None:
        """End a cookie and every copy of it, for all API processes and across restarts."""
        if self.by_cookie(cookie):
            with suppress(IntegrityError), self._database.session() as session:
                session.execute(delete(SignOut).where(SignOut.expires_at < now()))
                session.add(SignOut(digest=digest(cookie), expires_at=now() + timedelta(seconds=lifetime)))
            self.refresh()

    def redeem(self, ticket: str) -> Caller | None:
        """Use a ticket up, for all API processes and across restarts."""
        id = _subject(self.first_token, ticket)
        if not id.startswith(TICKET_PREFIX):
            return None
        try:
            with self._database.session() as session:
                session.add(UsedTicket(id=id))
        except IntegrityError:
            return None
        return OWNER
