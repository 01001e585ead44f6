from __future__ import annotations

from typing import Self

from sqlalchemy import JSON, String, select, update
from sqlalchemy.orm import Mapped, Session, aliased, mapped_column

from service.database import FileResource


class DatasetRow(FileResource):
    """`info` is a `TableInfo`. An appended dataset's own file holds only the rows that it added."""

    __tablename__ = "datasets"
    prefix, noun = "ds", "dataset"

    # The id of the upload that it grew from. Only the datasets of one family share files.
    family: Mapped[str] = mapped_column(String(40), index=True, default=lambda row: row.get_current_parameters()["id"])
    earlier_keys: Mapped[list[str]] = mapped_column(JSON, default=list)

    @property
    def file_keys(self) -> list[str]:
        return [*self.earlier_keys, self.file_key]

    @classmethod
    def hold(cls, session: Session, id: str) -> Self:
        """With its family, or two that are deleted at once could each leave a shared file to the other."""
        own = aliased(cls)
        family = select(own.family).where(own.id == id).scalar_subquery()
        lock = update(cls).where(cls.family == family).values(created_at=cls.created_at)
        session.execute(lock, execution_options={"synchronize_session": False})
        return super().hold(session, id)

    def unshared_keys(self, session: Session) -> list[str]:
        others = session.scalars(select(DatasetRow).where(DatasetRow.family == self.family, DatasetRow.id != self.id))
        shared = {key for other in others for key in other.file_keys}
        return [key for key in self.file_keys if key not in shared]
