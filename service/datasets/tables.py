from __future__ import annotations

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from service.database import Resource


class DatasetRow(Resource):
    __tablename__ = "datasets"
    prefix, noun = "ds", "dataset"

    name: Mapped[str]
    info: Mapped[dict[str, Any]] = mapped_column(JSON)  # a kbb.tables.TableInfo

    @property
    def file_key(self) -> str:
        return f"datasets/{self.id}"
