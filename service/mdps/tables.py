from __future__ import annotations

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from service.database import Resource


class MdpRow(Resource):
    __tablename__ = "mdps"
    prefix, noun = "mdp", "MDP"

    name: Mapped[str]
    info: Mapped[dict[str, Any]] = mapped_column(JSON)  # the Mdp's `info`

    @property
    def file_key(self) -> str:
        return f"mdps/{self.id}"
