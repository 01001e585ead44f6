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
    source_id: str
    source_name: str
    source: DatasetRow | MdpRow | None  # None once it is deleted
    summary: ModelSummary | None  # of its model, while that exists

    @classmethod
    def of(cls, session: Session, row: JobRow) -> Run:
        model = session.get(ModelRow, row.model) if row.model else None
        source = session.get(DatasetRow, row.source) or session.get(MdpRow, row.source)
        brief = in_brief(session, model, "summary", "question", "policy") if model else None
        if source:
            name = source.name or f"{source.info['kind']} spec"
        else:
            name = f"{row.source_name} (deleted)" if row.source_name else "deleted data"
        summary = ModelSummary.model_validate(brief) if brief else None
        return cls(store.show_in_brief(session, row), row.source, name, source, summary)

    @property
    def form(self) -> str:
        """The address of the form that is filled in with its question."""
        return f"/{'mdps' if isinstance(self.source, MdpRow) else 'datasets'}/{self.source_id}?like={self.job.id}"
