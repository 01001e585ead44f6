"""What the readers of RL tools' logs share: the names of their columns, and the roles that those play."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.errors import InputError
from kbb.tables.info import Hints, Parsing
from kbb.tables.options import ReadLimits
from kbb.tables.readers.frames import from_array
from kbb.tables.readers.source import Source, gathered

_ROLES = {
    "episode": "episode",
    "time": "step",
    "state": "obs",
    "action": "action",
    "reward": "reward",
    "terminal": "terminal",
    "truncated": "truncated",
    "next_state": "next_obs",
}
PROBABILITY = "logged_probability"


def as_source(tables: Iterable[pa.Table], parsing: Parsing, labels: Iterable[str] = ()) -> Source:
    """Steps with the columns above, as a source. `labels` names the state columns whose integers are labels."""
    hints: Hints = {}
    if labels := list(labels):
        hints["categorical"] = labels
    return Source(_hinting(gathered(tables), hints), parsing, hints)


def _hinting(batches: Iterable[pa.Table], hints: Hints) -> Iterator[pa.Table]:
    valid, varied = True, False
    for batch in batches:
        hints.update({role: name for role, name in _ROLES.items() if name in batch.column_names})
        valid = valid and PROBABILITY in batch.column_names and _has_propensities(batch)
        varied = varied or (valid and pc.any(pc.less(batch[PROBABILITY], 1)).as_py())
        yield batch
    # Tools log a 1 throughout where they have no probability to give.
    if valid and varied:
        hints["propensity"] = PROBABILITY


def _has_propensities(batch: pa.Table) -> bool:
    """Beside continuous actions, the column holds densities instead."""
    if pa.types.is_nested(batch["action"].type):
        return False
    actions, chances = batch["action"].to_numpy(), batch[PROBABILITY].to_numpy()
    whole = actions.dtype.kind != "f" or (actions == actions.round()).all()
    return bool(whole and ((chances > 0) & (chances <= 1)).all())


def load(array: Any, limits: ReadLimits, rows: slice = slice(None)) -> pa.Array:
    """Rows of a numpy or HDF5 array as a column, or of a group of them as a column of objects."""
    if isinstance(array, Mapping):
        # Minari names the members of a tuple _index_0, _index_1 and so on.
        members = {key.removeprefix("_index_"): member for key, member in array.items()}
        keys = sorted(members, key=lambda key: (len(key), key) if key.isdigit() else (0, ""))
        return pa.StructArray.from_arrays([load(members[key], limits, rows) for key in keys], keys)
    width = math.prod(array.shape[1:])
    limits.check("columns", width, "The number of values in one observation or action")
    size = len(range(len(array))[rows]) * width * array.dtype.itemsize
    limits.check("memory_bytes", size, "The size in bytes of one episode's array")
    return from_array(array[rows])


def single(column: pa.Array) -> pa.Array:
    """Tools store one value per step as a vector of length 1."""
    return column.flatten() if pa.types.is_fixed_size_list(column.type) and column.type.list_size == 1 else column


def check_aligned(where: str, columns: Mapping[str, Sized]) -> None:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError("ragged_row", f"The arrays of {where} differ in their steps: {lengths}. Export it again.")


def episode(number: int, **columns: Any) -> pa.Table:
    check_aligned(f"episode {number}", columns)
    length = len(columns["reward"])
    return pa.table({"episode": np.full(length, number), "step": np.arange(length), **columns})
