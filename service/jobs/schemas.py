"""Jobs as the API takes and shows them."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.config import JsonDict

from kbb.data.usage import Usage
from kbb.options import OPTIONS, ExactOptions, SampledOptions
from kbb.question import Question, Strict
from kbb.report import Headway, Iteration
from service.jobs.reruns import Rerun
from service.jobs.tables import UNFINISHED, Kind, Status
from service.models.predictions import Extra, StepsLeft

EXAMPLE: JsonDict = {
    "dataset": "ds_066413b255d42555b7fa8dcc",
    "gamma": 0.98,
    "columns": {
        "state": ["engagement", "tenure", "plan"],
        "reward": "revenue",
        "terminal": "churned",
        "episode": "customer",
        "time": "month",
    },
}


class JobRequest(Question):
    """A question about a dataset or an MDP."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE]})

    dataset: str | None = Field(None, description="The id of a dataset. Give this or `mdp`.")
    mdp: str | None = Field(None, description="The id of an MDP. Give this or `dataset`.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset is None) == (self.mdp is None):
            raise ValueError("Give exactly one of `dataset` and `mdp`")
        return self

    @property
    def question(self) -> Question:
        return Question(**{name: getattr(self, name) for name in Question.model_fields})

    def varied(self, changes: dict[str, Any]) -> JobRequest:
        """With some fields changed. Another method takes over the options that are part of the question."""
        fields = self.model_dump() | changes
        if fields["method"] != self.method:
            known = OPTIONS[fields["method"]].model_fields
            kept = ["horizon"] if isinstance(self.options, ExactOptions) else list(SampledOptions.model_fields)
            fields["options"] = {name: fields["options"][name] for name in kept if name in known}
        return JobRequest.model_validate(fields)


class ScoreOptions(Strict):
    """Which table to predict for, and what to write."""

    dataset: str = Field(description="The id of a dataset that has the model's state columns.")
    keep: list[str] | None = Field(
        None,
        description="Columns to copy beside the predictions, such as ids. By default all but the state columns, "
        "and for `latest` only the episode.",
    )
    include: list[Extra] = Field([], description="What to add to the values.")
    rows: Literal["all", "latest"] = Field(
        "all",
        description="`latest` takes a dataset that is laid out as the model's was, and gives one row for each episode "
        "that is still going: what it will earn from the end of the table on, given its history.",
    )
    steps_left: StepsLeft = None
    format: Literal["csv", "parquet"] = Field("csv", description="The format of the result.")


class ScoreRequest(ScoreOptions):
    """A dataset to score with a model."""

    model: str


class JobCheck(BaseModel):
    """What a job would do, found without fitting."""

    request: JobRequest = Field(description="The request with every default filled in.")
    data: Usage | None = Field(description="What it would take from the dataset. Null for an MDP.")


class Progress(BaseModel):
    """How far a job has come. A fit stops when it converges, so there is no total to count towards."""

    iteration: int = Field(default=0, description="The iterations of a fit so far.")
    bellman_residual: float | None = Field(default=None, description="As of the last iteration.")
    policy_value: float | None = Field(default=None, description="As of the last iteration.")
    rows_scored: int = Field(default=0, description="The rows that a scoring job has written.")
    headway: Headway | None = Field(default=None, description="While a fit passes over a large dataset's shards.")


class JobError(BaseModel):
    """Why a job failed."""

    code: str = Field(description="The kind of failure, for programs.", examples=["memory_limit"])
    detail: str = Field(description="The cause, and the remedy.")


class Job(BaseModel):
    """A fit, or the scoring of a dataset. Once it has ended, it never changes."""

    id: str = Field(examples=["job_066413b255d42555b7fa8dcc"])
    kind: Kind
    status: Status
    request: JobRequest | ScoreRequest = Field(description="The request with every default filled in.")
    progress: Progress
    model: str | None = Field(description="The id of the model, once a fit has succeeded.")
    result: str | None = Field(description="The path of the scored table, once a scoring job has succeeded.")
    error: JobError | None
    rerun: Rerun | None = Field(description="For a job that asks an earlier one's question again: what moved.")
    attempt: int = Field(description="Counts from 1. It grows when a crash or a restart makes the job start again.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.status not in UNFINISHED


class IterationPage(BaseModel):
    """A part of a convergence log, oldest first."""

    data: list[Iteration]
    has_more: bool = Field(description="Whether more are there now. Pass the last `iteration` as `after` to get them.")
