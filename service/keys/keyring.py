"""The keys that this process accepts, kept in memory so that a request needs no database read."""

from __future__ import annotations

import hashlib
import hmac
import threading
import time
from dataclasses import dataclass

from anyio import CapacityLimiter, to_thread
from sqlalchemy import select

from service.database import Database
from service.keys.tables import KeyRow
from service.settings import TOKEN_PREFIX


@dataclass(frozen=True)
class Caller:
    key_id: str
    scopes: frozenset[str]


# Only the first token manages keys, so no key can make a stronger one or outlive its own revocation.
OWNER = Caller("first", frozenset({"predict", "read", "write", "keys"}))


def digest(token: str) -> str:
    """A key is 192 random bits, so a fast hash without salt is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


def make_ticket(first_token: str, seconds: int, key_id: str = OWNER.key_id) -> str:
    """A signed stand-in for a key that expires, for links and cookies, which must not hold the token itself."""
    claim = f"{key_id}.{int(time.time()) + seconds}"
    return f"{claim}.{_signature(first_token, claim)}"


def _signature(first_token: str, claim: str) -> str:
    return hmac.new(first_token.encode(), claim.encode(), "sha256").hexdigest()


class Keyring:
    def __init__(self, first_token: str, database: Database) -> None:
        self.first_token = first_token
        self._database = database
        self._refreshing = threading.Lock()
        self._strangers = CapacityLimiter(1)
        self._callers = {digest(first_token): OWNER}

    def refresh(self) -> None:
        """Reload the keys. The lock keeps an older reading from undoing a newer one."""
        with self._refreshing, self._database.session() as session:
            named = {key.digest: Caller(key.id, frozenset(key.scopes)) for key in session.scalars(select(KeyRow))}
            self._callers = named | {digest(self.first_token): OWNER}

    def by_token(self, token: str) -> Caller | None:
        return self._callers.get(digest(token))

    async def by_new_token(self, token: str) -> Caller | None:
        """Look for a key that another API process has only just made. Strangers can keep at most one thread busy."""
        if token.startswith(TOKEN_PREFIX):
            await to_thread.run_sync(self.refresh, limiter=self._strangers)
        return self.by_token(token)

    def by_ticket(self, ticket: str) -> Caller | None:
        claim, _, signature = ticket.rpartition(".")
        if not hmac.compare_digest(signature.encode(), _signature(self.first_token, claim).encode()):
            return None
        key_id, expires = claim.split(".")
        if int(expires) < time.time():
            return None
        return next((caller for caller in self._callers.values() if caller.key_id == key_id), None)
