"""A job together with what a page shows beside it."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy.orm import Session

from kbb.models.summary import ModelSummary
from service.answers import in_brief
from service.datasets.tables import DatasetRow
from service.jobs import store
from service.jobs.schemas import Job
from service.jobs.tables import JobRow
from service.mdps.tables import MdpRow
from service.models.tables import ModelRow


@dataclass(frozen=True)
class Run:
    job: Job
    source: DatasetRow | MdpRow | None  # None once it is deleted
    summary: ModelSummary | None  # of its model, while that exists

    @classmethod
    def of(cls, session: Session, row: JobRow) -> Run:
        model = session.get(ModelRow, row.model) if row.model else None
        source = session.get(DatasetRow, row.source) or session.get(MdpRow, row.source)
        summary = in_brief(session, model, "summary", "question", "policy") if model else None
        return cls(store.show_in_brief(session, row), source, ModelSummary.model_validate(summary) if summary else None)

    @property
    def source_name(self) -> str:
        return self.source.name or f"{self.source.info['kind']} spec" if self.source else "deleted data"
