"""What a job computes. This runs in a process of its own, which reads the storage but never the database."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

import kbb
from kbb import evaluation, mdp
from kbb.models.model import Model
from kbb.report import Headway, Iteration
from kbb.shards import Workplace
from kbb.tables import Table, write_table
from service.datasets.service import open_table
from service.datasets.tables import DatasetRow
from service.jobs.schemas import JobCheck, JobRequest, ScoreRequest
from service.mdps.tables import MdpRow
from service.models.service import read_artifact, summary_json
from service.settings import Settings
from service.storage import Storage

if TYPE_CHECKING:
    from service.context import Context

Report = Callable[[Iteration | Headway | int], None]  # takes a fit's progress, or the number of rows scored so far


@dataclass(frozen=True)
class Inputs:
    """What a request refers to, as far as the database holds it."""

    settings: Settings
    source: DatasetRow | MdpRow
    model_id: str | None
    artifact: bytes | None

    @classmethod
    def of(cls, context: Context, request: JobRequest | ScoreRequest) -> Inputs:
        mdp_id = getattr(request, "mdp", None)
        model_id = request.model if isinstance(request, ScoreRequest) else getattr(request.policy, "model", None)
        with context.database.session() as session:
            source = DatasetRow.get(session, str(request.dataset)) if mdp_id is None else MdpRow.get(session, mdp_id)
            artifact = None if model_id is None else read_artifact(session, model_id)
        return cls(context.settings, source, model_id, artifact)

    def open_source(self) -> Table | mdp.Mdp:
        storage = Storage(self.settings)
        if isinstance(self.source, MdpRow):
            return mdp.load(storage.read(self.source.file_key))
        return open_table(storage, self.source)

    def load_model(self) -> Model | None:
        return None if self.artifact is None else kbb.load(self.artifact)


@dataclass(frozen=True)
class Fitted:
    summary: dict[str, Any]
    artifact: bytes


def check_fit(inputs: Inputs, request: JobRequest) -> JobCheck:
    with Storage(inputs.settings).scratch() as folder:
        workplace = Workplace(scratch=folder, shard_rows=inputs.settings.shard_rows)
        question, usage = evaluation.check(inputs.open_source(), request.question, inputs.load_model(), workplace)
    resolved = JobRequest(**dict(question), dataset=request.dataset, mdp=request.mdp)
    return JobCheck(request=resolved, data=usage)


def fit(inputs: Inputs, request: JobRequest, scratch: str, report: Report) -> Fitted:
    source, policy_model = inputs.open_source(), inputs.load_model()
    workplace = Workplace(inputs.settings.dask_scheduler, scratch, inputs.settings.shard_rows, report)
    model = evaluation.run(
        source, request.question, policy_model=policy_model, on_iteration=report, workplace=workplace
    )
    return Fitted(summary_json(model.summary), model.to_bytes())


def check_score(inputs: Inputs, request: ScoreRequest) -> ScoreRequest:
    """Fill in `keep`, and score the first rows to find what would go wrong with all of them."""
    table, model = _scoring(inputs)
    if request.rows == "latest":  # histories need the whole table
        model.score(table, request.keep or (), request.include, rows="latest", steps_left=request.steps_left)
        return request.model_copy(update={"keep": request.keep or []})
    if request.keep is None:
        state = {table.find(name) for name in model.summary.state}
        request = request.model_copy(update={"keep": [name for name in table.names if name not in state]})
    next(model.score(next(table.slices(1000)), request.keep or (), request.include, steps_left=request.steps_left))
    return request


def score(inputs: Inputs, request: ScoreRequest, destination: Path, report: Report) -> None:
    table, model = _scoring(inputs)
    batches = model.score(table, request.keep or (), request.include, rows=request.rows, steps_left=request.steps_left)
    write_table(_counted(batches, report), destination, request.format)


def _scoring(inputs: Inputs) -> tuple[Table, Model]:
    table, model = inputs.open_source(), inputs.load_model()
    assert isinstance(table, Table) and model is not None  # a ScoreRequest names a dataset and a model
    return table, model


def _counted(batches: Iterator[pa.RecordBatch], report: Report) -> Iterator[pa.RecordBatch]:
    rows = 0
    for batch in batches:
        yield batch
        rows += batch.num_rows
        report(rows)
