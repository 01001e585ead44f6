from __future__ import annotations

from datetime import datetime

from sqlalchemy import JSON, String
from sqlalchemy.orm import Mapped, mapped_column

from service.database import Base, Resource


class KeyRow(Resource):
    __tablename__ = "keys"
    prefix, noun = "key", "key"

    name: Mapped[str]
    scopes: Mapped[list[str]] = mapped_column(JSON)
    digest: Mapped[str] = mapped_column(String(64), unique=True)  # of the token, which is not kept


class UsedTicket(Base):
    """A sign-in link that has been opened."""

    __tablename__ = "used_tickets"

    id: Mapped[str] = mapped_column(String(40), primary_key=True)


class SignOut(Base):
    """A cookie that works no more. It is kept until it would have expired anyway."""

    __tablename__ = "sign_outs"

    digest: Mapped[str] = mapped_column(String(64), primary_key=True)
    expires_at: Mapped[datetime]
