"""A prediction from the request's bytes to the answer's, so that all of it can run off the event loop."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import orjson
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError, WithJsonSchema

import kbb
from kbb.errors import LimitError
from kbb.functions.predictor import Prediction
from kbb.models.model import Model
from kbb.tables import read
from kbb.validation import FailsFast
from service.bodies import parse_json, skeleton
from service.problems import invalid
from service.settings import Settings

ARROW = "application/vnd.apache.arrow.stream"

Extra = Literal["q", "std_errors", "actions", "probabilities"]
StepsLeft = Annotated[
    int | None, Field(ge=1, description="For a model with a horizon: how many of its steps remain. By default all.")
]

# The model checks each cell as it reads it, so pydantic need not copy them all first.
State = Annotated[InstanceOf[dict], WithJsonSchema({"title": "State", "type": "object", "additionalProperties": True})]


class PredictRequest(FailsFast):
    """The states to value."""

    model_config = ConfigDict(extra="forbid")

    states: list[State] = Field(
        description="Each maps the model's `state` and `policy_columns` to their cells. A missing cell is null.",
    )
    include: list[Extra] = Field([], description="Further answers to add.")
    steps_left: StepsLeft = None


class Predictions(BaseModel):
    """The answers, in the order of the states."""

    values: list[float | None] | None = Field(
        None, description="Each state's value. Absent only if `q` is asked for without the policy's columns."
    )
    in_support: list[bool] = Field(description="False for a state unlike the data, whose value is a guess.")
    actions: list[str] | None = Field(None, description="The best action: for an optimal policy, or if included.")
    q: list[list[float | None]] | None = Field(
        None, description="If included: a value for each of the model's `actions`; null where one is forbidden."
    )
    std_errors: list[float | None] | None = Field(None, description="If included: each value's standard error.")
    keeps_to_log: list[bool] | None = Field(
        None, description="For an optimal policy: true where it does as the log did, for lack of evidence."
    )
    probabilities: list[list[float]] | None = Field(
        None, description="If included, for any policy but the logged one: its chance of each of the model's `actions`."
    )


@dataclass(frozen=True)
class Query:
    """What a request's headers and URL ask for."""

    arrow_in: bool
    arrow_out: bool
    include: list[str]  # an Arrow body has no place for these two
    steps_left: int | None = None

    @property
    def media_type(self) -> str:
        return ARROW if self.arrow_out else "application/json"


def answer(model: Model, body: bytes, query: Query, settings: Settings) -> bytes:
    if len(body) > 2 * settings.max_predict_states and body.count(b"{") > settings.max_predict_states:
        _check_count(skeleton(body, keep=b",:").count(b"},{") + 1, settings)  # before any state is built
    try:
        request = PredictRequest.model_validate(parse_json(body, settings))
    except ValidationError as error:
        raise invalid(error) from None
    include, steps_left = [*request.include, *query.include], request.steps_left or query.steps_left
    return _encode(model, model.predict(request.states, include, steps_left=steps_left), query)


def answer_in_file(destination: Path, artifact: Path, body: Path, query: Query, settings: Settings) -> None:
    """For a helper process."""
    destination.write_bytes(_answer_file(kbb.load(artifact), body, query, settings))


def _answer_file(model: Model, body: Path, query: Query, settings: Settings) -> bytes:
    """Arrow goes through the reader of uploads, which checks what the bytes declare."""
    if not query.arrow_in:
        return answer(model, body.read_bytes(), query, settings)
    table = read(body, limits=settings.read_limits.model_copy(update={"decompressed_bytes": settings.max_body_bytes}))
    _check_count(table.rows, settings)
    return _encode(model, model.predict(table, query.include, steps_left=query.steps_left), query)


def _check_count(states: int, settings: Settings) -> None:
    if states > settings.max_predict_states:
        raise LimitError(
            "too_many_states",
            f"`states` has {states:,} entries, over the limit of {settings.max_predict_states:,}. Send them in "
            "batches, score them as a dataset, or raise KBB_MAX_PREDICT_STATES.",
        )


def _encode(model: Model, prediction: Prediction, query: Query) -> bytes:
    return _to_arrow(model, prediction) if query.arrow_out else _to_json(prediction)


def _to_json(prediction: Prediction) -> bytes:
    answers: dict[str, Any] = {name: cells for name, cells in vars(prediction).items() if cells is not None}
    return orjson.dumps(answers, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def _to_arrow(model: Model, prediction: Prediction) -> bytes:
    table, sink = pa.table(prediction.columns(model.summary.actions)), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
