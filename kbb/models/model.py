"""A fitted value function with its findings: what an evaluation returns, and what a saved file holds."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from kbb.arrays import Floats
from kbb.data.usage import Usage
from kbb.errors import InputError
from kbb.functions.encoding import Encoding, Feature
from kbb.functions.predictor import Prediction, Predictor
from kbb.functions.sources import Records, Rows, Source
from kbb.models import artifact
from kbb.models.latest import latest
from kbb.models.profiles import Profile, profile_of
from kbb.models.summary import ModelSummary, StateColumn
from kbb.models.trial import try_out
from kbb.question import Question
from kbb.report import Findings, Interval, Iteration
from kbb.tables import Derived, Table, flatten, name_key, read

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCORE_ROWS = 65_536
SHOWN_LABELS = 200


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    summary: ModelSummary
    history: list[Iteration]
    profiles: list[Profile]
    predictor: Predictor

    @classmethod
    def build(
        cls,
        question: Question,
        predictor: Predictor,
        findings: Findings,
        history: list[Iteration],
        sample: tuple[Floats, Floats],
        usage: Usage | None = None,
    ) -> Model:
        """Assemble a model. `sample` holds typical encoded states and their values."""
        (states, values), encoding, policy = sample, predictor.encoding, predictor.policy
        profiles = [profile_of(feature, states[:, j], values) for j, feature in enumerate(encoding.features)]
        state = [feature.name for feature in encoding.features]
        summary = ModelSummary(
            **findings.model_dump(),
            gamma=question.gamma,
            method=question.method,
            question=question,
            iterations=history[-1].iteration if history else 0,
            data=usage,
            state=state,
            state_columns=list(map(_describe, encoding.features, profiles)),
            policy_columns=[name for name in (policy.inputs if policy else []) if name not in state],
            actions=encoding.actions,
        )
        summary.warn(*(usage.caveats if usage else []), first=True)
        return cls(summary, history, profiles, predictor)

    def __repr__(self) -> str:
        return str(self.summary)

    @property
    def policy_value(self) -> Interval:
        return self.summary.policy_value

    @property
    def encoding(self) -> Encoding:
        return self.predictor.encoding

    def predict(self, states: Any, include: Collection[str] = (), *, steps_left: int | None = None) -> Prediction:
        """The values of `states`: a list of dicts, one dict, or any table that `kbb.evaluate` takes.

        `include` may add "q", "std_errors", "actions" and "probabilities". With a horizon, the answers are for all
        of it, or for the `steps_left`.
        """
        source: Source
        if isinstance(states, list | tuple):
            source = Records(states)
        elif isinstance(states, Mapping) and not self._are_columns(states):
            source = Records([states])
        else:
            source = Rows.of(read(states))
        return self.predictor.with_steps_left(steps_left).predict(
            source, [include] if isinstance(include, str) else include
        )

    def _are_columns(self, given: Mapping[str, Any]) -> bool:
        """One state may hold a list too, but that stands for columns such as `obs_0`, and never for `obs` itself."""
        if not all(hasattr(cells, "__len__") and not isinstance(cells, str | Mapping) for cells in given.values()):
            return False
        state = set(map(name_key, self.summary.state))
        return bool(state & {name_key(str(name)) for name in given}) or not state <= set(map(name_key, flatten(given)))

    def score(
        self,
        table: Any,
        keep: Sequence[str] = (),
        include: Collection[str] = (),
        *,
        rows: Literal["all", "latest"] = "all",
        steps_left: int | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Predictions for every row of a table, in bounded memory, beside the table's columns named in `keep`.

        With `rows` "latest", the table is laid out as the model's own was, and each episode that is still going gets
        one row: its id, what it will earn from the end of the table on given its history, and a standard error.
        A missing column is refused by this call, before any batch is asked for.
        """
        if rows not in ("all", "latest"):
            raise InputError("bad_rows", f"`rows` is {rows!r}. Give 'all' or 'latest'.")
        table, include = read(table), {include} if isinstance(include, str) else set(include)
        self.predictor.check_extras(include)
        _require(table, keep)
        if rows == "latest":
            return self._latest(table, keep, include, steps_left)
        events = self.summary.question.columns.layout == "events"
        needed = [*self.summary.state, *([] if "q" in include else self.summary.policy_columns)]
        _require(table, needed, " For a table of events, set `rows` to 'latest'." if events else "")
        predictor = self.predictor.with_steps_left(steps_left)
        return (self._batch(part, keep, predictor.predict(Rows.of(part), include)) for part in table.slices(SCORE_ROWS))

    def _latest(
        self, table: Table, keep: Sequence[str], include: set[str], steps_left: int | None
    ) -> Iterator[pa.RecordBatch]:
        found = latest(table, self.summary, self.predictor, include, steps_left)
        names = list(dict.fromkeys([found.episode, *(table.find(name) or name for name in keep)]))
        return iter([self._batch(Derived(found.table, found.rows), names, found.prediction)])

    def _batch(self, table: Table, keep: Sequence[str], prediction: Prediction) -> pa.RecordBatch:
        columns = {name: table.column(name).combine_chunks() for name in keep}
        for name, cells in prediction.columns(self.encoding.actions).items():
            while name in columns:
                name = f"predicted_{name}"
            columns[name] = cells
        return pa.record_batch(columns)

    def profile(self, column: str) -> Profile:
        """The mean value of states against one state column."""
        if column not in self.summary.state:
            raise InputError("unknown_column", f"{column!r} is not a state column. Choose among {self.summary.state}.")
        return self.profiles[self.summary.state.index(column)]

    def plot(self, column: str | None = None) -> Figure:
        """A matplotlib figure of the convergence log, or of value against a state column."""
        from kbb.models import plots

        if column is None:
            return plots.convergence_figure({self.summary.method: self.history})
        return plots.profile_figure(self.profile(column))

    def to_bytes(self) -> bytes:
        return artifact.pack(
            {
                "summary": self.summary.model_dump(),
                "history": [row.model_dump() for row in self.history],
                "profiles": [profile.model_dump() for profile in self.profiles],
                "predictor": self.predictor,
            }
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `kbb.load` opens and a server accepts. An earlier file survives a failed write."""
        target = Path(path).resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_bytes(self.to_bytes())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def load(source: str | os.PathLike[str] | bytes) -> Model:
    """Open a saved model, from a path or from its bytes."""
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    try:
        contents = artifact.unpack(data)
        model = Model(
            ModelSummary.model_validate(contents["summary"]),
            [Iteration.model_validate(row) for row in contents["history"]],
            [Profile.model_validate(profile) for profile in contents["profiles"]],
            contents["predictor"],
        )
        _check(model)
    except Exception as error:  # a damaged file can fail anywhere, in any way
        if isinstance(error, InputError) and error.code in ("bad_model", "newer_model"):
            raise
        raise artifact.not_a_model(error) from error
    return model


def _require(table: Table, names: Sequence[str], hint: str = "") -> None:
    for name in names:
        if table.find(name) is None:
            raise InputError("missing_column", f"The table has no column {name!r}. It has {table.names}.{hint}")


def _check(model: Model) -> None:
    summary, names = model.summary, [feature.name for feature in model.encoding.features]
    described = ([column.name for column in summary.state_columns], [profile.column for profile in model.profiles])
    if described != (names, names) or summary.state != names or summary.actions != model.encoding.actions:
        raise ValueError("its summary describes other columns or actions")
    if (policy := model.predictor.policy) and not set(policy.inputs) <= {*names, *summary.policy_columns}:
        raise ValueError("its policy reads other columns than its summary names")
    try_out(model.predictor)


def _describe(feature: Feature, profile: Profile) -> StateColumn:
    if feature.labels is None:
        return StateColumn(name=feature.name, type="number", typical=feature.centre)
    labels = [text for text in feature.labels[:SHOWN_LABELS] if text is not None]
    commonest = max(profile.points, key=lambda point: point.share).at
    return StateColumn(name=feature.name, type="category", typical=commonest, labels=labels)
