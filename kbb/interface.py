"""The Python interface: a job's request as keyword arguments, on data that is already at hand."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, TypeAdapter, ValidationError

from kbb import evaluation
from kbb.data import Usage, proposal
from kbb.errors import InputError
from kbb.models.model import Model, load
from kbb.options import Method, with_horizon
from kbb.question import Columns, FunctionPolicy, Layout, Question, policy_from_text
from kbb.report import Iteration, OnHeadway
from kbb.shards.workplace import SHARD_ROWS, Workplace
from kbb.tables import ReadOptions, Table, read

if TYPE_CHECKING:
    from kbb.mdp import Mdp

T = TypeVar("T")

MATRIX_BYTES = 2**20
MATRIX_FIELDS = ("reward", "start", "states", "terminal_states")


def evaluate(
    data: Any,
    gamma: float,
    *,
    policy: Any = None,
    goal: Literal["maximise", "minimise"] = "maximise",
    alternatives: Mapping[str, Any] | None = None,
    outcomes: str | Sequence[str] = (),
    segments: str | Sequence[str] = (),
    horizon: int | None = None,
    method: Method = "kbb",
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    reading: Mapping[str, Any] | None = None,
    on_iteration: Callable[[Iteration], None] | None = None,
    on_headway: OnHeadway | None = None,
    scheduler: Any = None,
    scratch: str | PathLike[str] | None = None,
    shard_rows: int = SHARD_ROWS,
    **roles: Any,
) -> Model:
    """Estimate a policy's value function. A job with the same request gives the same numbers.

    Args:
        data: A pandas, polars or Arrow table, a dict of columns, a list of rows, an Arrow stream, the path of a
            file, a folder or a glob, a spec, or a square matrix of probabilities, which takes `reward`, `start` and
            `terminal_states`.
        gamma: What a reward one step later is worth, from 0 to 1.
        policy: "logged" (the default), "uniform", "optimal", a short form of the command line such as
            "constant:discount", a dict as in a job, a `Model` to be greedy in, or a function from a table of states
            to actions or probabilities. Its table is a pandas or polars frame or a dict if `data` is, and else Arrow.
        goal: "minimise" where the reward is a cost.
        alternatives: More policies to compare, by name, in any of those forms but a `Model`.
        outcomes: More columns to total as the reward is.
        segments: Columns by whose value in an episode's first row the answers are also split.
        horizon: Count only the next so many steps. It is short for `options={"horizon": ...}`.
        method: "kbb", "fvi", "brm" or "lstd", and for a spec also "vi" or "exact".
        options: The method's options.
        seed: The same seed gives the same answer.
        reading: How to read a file where that is ambiguous, such as `{"decimal": ","}`.
        on_iteration: Called with each row of the convergence log as it is made.
        on_headway: Called as a large table is read, and after each of its shards.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, to work on a large table's shards.
        scratch: The folder or URI for those shards, which Dask's workers must reach. By default a temporary one.
        shard_rows: The rows of a shard. A table of fewer than eight shards is fitted in memory.
        **roles: The fields of `kbb.question.Columns`, such as `state`, `reward`, `episode` and `time`.

    Raises:
        InputError: Names the field, row or value at fault, and the remedy.
    """
    data, roles = _with_matrix_as_spec(data, reading, roles)
    asked = {"gamma": gamma, "goal": goal, "outcomes": outcomes, "segments": segments, "method": method, "seed": seed}
    question, earlier = _question(data, policy, alternatives, roles, options=with_horizon(options, horizon), **asked)
    workplace = Workplace(scheduler, scratch, shard_rows, on_headway)
    return evaluation.run(
        _source(data, reading, on_headway),
        question,
        policy_model=earlier,
        on_iteration=on_iteration,
        workplace=workplace,
    )


def check(
    data: Any,
    gamma: float,
    *,
    policy: Any = None,
    goal: Literal["maximise", "minimise"] = "maximise",
    alternatives: Mapping[str, Any] | None = None,
    outcomes: str | Sequence[str] = (),
    segments: str | Sequence[str] = (),
    horizon: int | None = None,
    reading: Mapping[str, Any] | None = None,
    **roles: Any,
) -> Usage | None:
    """What `evaluate` would take from a table, without fitting. For a spec, only that it can be answered."""
    data, roles = _with_matrix_as_spec(data, reading, roles)
    asked = {"gamma": gamma, "goal": goal, "outcomes": outcomes, "segments": segments}
    question, earlier = _question(data, policy, alternatives, roles, options=with_horizon(None, horizon), **asked)
    return evaluation.check(_source(data, reading), question, earlier)[1]


def propose(data: Any, layout: Layout | None = None, *, reading: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A guess at a table's layout and roles and at a discount, as keywords of `evaluate`. Read it before you use it.

    What the rows do not settle is left out. With a `layout`, the roles are guessed for that one.
    """
    layout = _validated(Columns, {"layout": layout}).layout
    return proposal.propose(read(data, _validated(ReadOptions, reading or {})), layout).keywords


def _question(
    data: Any, policy: Any, alternatives: Mapping[str, Any] | None, roles: dict[str, Any], **rest: Any
) -> tuple[Question, Model | None]:
    earlier, asked = policy if isinstance(policy, Model) else None, _policy(policy, data)
    if isinstance(policy, str) and asked.get("kind") == "model" and "model" in asked:
        earlier = load(asked["model"])
    if isinstance(alternatives, Mapping):
        alternatives = {name: _policy(each, data) for name, each in alternatives.items()}
    columns = dict(roles.pop("columns", None) or {}) | roles
    fields = {"policy": asked, "alternatives": alternatives or {}, "columns": columns}
    return _validated(Question, fields | rest), earlier


def _policy(policy: Any, data: Any) -> Any:
    """As a request has it."""
    if isinstance(policy, Model):
        return {"kind": "model", "model": "(given)"}
    if callable(policy):
        convert = _in_form_of(data)
        return FunctionPolicy.of(getattr(policy, "__name__", "function"), lambda states: policy(convert(states)))
    return policy_from_text(policy) if isinstance(policy, str) else policy


def _in_form_of(data: Any) -> Callable[[pa.Table], Any]:
    """What turns an Arrow table into the kind of table that the user works with."""
    if isinstance(data, Mapping):
        return lambda table: {name: table[name].to_numpy() for name in table.column_names}
    package = type(data).__module__.partition(".")[0]
    if package == "polars":
        return sys.modules[package].from_arrow
    return lambda table: table.to_pandas() if package == "pandas" else table


def _with_matrix_as_spec(
    data: Any, reading: Mapping[str, Any] | None, roles: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """A square matrix of probabilities is a spec, whose other fields are given as keywords."""
    if not (spec := None if roles.keys() & {"state", "layout", "columns"} else _matrix_in(data, reading)):
        return data, roles
    fields = {field: np.asarray(roles[field]).tolist() for field in MATRIX_FIELDS if field in roles}
    if fields.get("reward") == "reward":  # the table's own column
        del fields["reward"]
    return spec | fields, {role: value for role, value in roles.items() if role not in MATRIX_FIELDS}


def _matrix_in(data: Any, reading: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """An array, a frame with the same labels on both axes, or a small table whose first column names its others."""
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return {"kind": "matrix", "P": data.tolist()}
    if isinstance(data, list) and data and all(isinstance(row, list) for row in data):
        return {"kind": "matrix", "P": data}
    is_frame = hasattr(data, "iloc") and 1 < len(data) <= len(data.columns)
    if is_frame and list(data.index) == list(data.columns):
        return {"kind": "matrix", "P": data.to_numpy().tolist(), "states": data.index.tolist()}
    if is_frame or (
        isinstance(data, str | PathLike) and Path(data).is_file() and Path(data).stat().st_size < MATRIX_BYTES
    ):
        table = read(data, _validated(ReadOptions, reading or {}))
        if table.rows < len(table.names) and table.kind(table.names[0]) == "text":
            from kbb.mdp.square import as_matrix

            return matrix.model_dump() if (matrix := as_matrix(table)) else None
    return None


def _source(data: Any, reading: Mapping[str, Any] | None, on_headway: OnHeadway | None = None) -> Table | Mdp:
    is_spec = isinstance(data, BaseModel) or (isinstance(data, Mapping) and isinstance(data.get("kind"), str))
    if not is_spec and not type(data).__module__.startswith("kbb.mdp"):
        return read(data, _validated(ReadOptions, reading or {}), on_headway=on_headway)
    from kbb import mdp  # imports scipy, which a table may never need
    from kbb.mdp.specs import Spec, SpecLimits

    return mdp.build(_validated(Spec, data), SpecLimits()) if is_spec else data


def _validated(kind: type[T] | Any, value: Any) -> T:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:5]]
        raise InputError("invalid_request", "; ".join(faults) + ".") from None
