"""The flat arrays of D4RL and d3rlpy 1, from HDF5 or npz.

They carry no episode id, so episodes are numbered from where they stop.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Flags, Ints
from kbb.errors import InputError
from kbb.tables.readers import steps
from kbb.tables.readers.source import BATCH_BYTES, Upload

_COLUMNS = {"obs": "observations", "action": "actions", "reward": "rewards", "next_obs": "next_observations"}
# D4RL marks the steps at which a time limit struck, and d3rlpy 1 every last step.
_STOPS = ("timeouts", "episode_terminals")
_LOG_PROBABILITIES = "infos/action_log_probs"


def is_log(arrays: Mapping[str, Any]) -> bool:
    return all(name in arrays for name in ("observations", "actions", "rewards", "terminals"))


def batches(arrays: Mapping[str, Any], upload: Upload) -> Iterator[pa.Table]:
    limits, length = upload.limits, len(arrays["terminals"])
    present = {column: arrays[name] for column, name in _COLUMNS.items() if name in arrays}
    steps.check_aligned(
        "the log", {name: arrays[name] for name in (*_COLUMNS.values(), "terminals", *_STOPS) if name in arrays}
    )
    limits.check("memory_bytes", 40 * length, "The memory in bytes for numbering the log's steps")
    width = math.prod(arrays["observations"].shape[1:])
    limits.check("columns", width, "The number of values in one observation")
    size = BATCH_BYTES // (16 * width + 64)
    parts = [slice(start, start + size) for start in range(0, length, size)]

    terminal = _flags(arrays["terminals"], upload)
    truncated = _cuts(arrays, terminal, parts, upload) & ~terminal
    stops = terminal | truncated
    episode: Ints = np.cumsum(stops) - stops
    step = _steps_since(stops)
    for rows in parts:
        columns = {name: steps.load(array, limits, rows) for name, array in present.items()}
        columns |= {name: steps.single(columns[name]) for name in ("action", "reward")}
        if _LOG_PROBABILITIES in arrays and arrays[_LOG_PROBABILITIES].shape == (length,):
            columns[steps.PROBABILITY] = pc.exp(steps.load(arrays[_LOG_PROBABILITIES], limits, rows))
        flags = {"terminal": terminal[rows], "truncated": truncated[rows]}
        yield pa.table({"episode": episode[rows], "step": step[rows], **columns, **flags})


def _flags(array: Any, upload: Upload) -> Flags:
    return steps.single(steps.load(array, upload.limits)).cast(pa.bool_()).to_numpy(zero_copy_only=False)


def _cuts(arrays: Mapping[str, Any], terminal: Flags, parts: list[slice], upload: Upload) -> Flags:
    """The rows after which another episode begins, whether or not this one has ended."""
    limit = upload.options.max_episode_steps
    if marks := [_flags(arrays[name], upload) for name in _STOPS if name in arrays]:
        return np.logical_or.reduce(marks)
    if limit is not None:
        return (_steps_since(terminal) + 1) % limit == 0 if limit else np.zeros_like(terminal)
    if "next_observations" in arrays:
        return np.concatenate([np.zeros(0, bool), *(_jumps(arrays, rows) for rows in parts)])
    raise InputError(
        "unmarked_timeouts",
        "The log has neither `timeouts` nor `next_observations`, so it does not show where a time limit cut an "
        "episode off. Set the upload field `max_episode_steps` to that limit, or to 0 if there was none.",
    )


def _jumps(arrays: Mapping[str, Any], rows: slice) -> Flags:
    """Where a row's next observation is not the following row's observation."""
    promised, following = arrays["next_observations"][rows], arrays["observations"][rows.start + 1 : rows.stop + 1]
    differs = ~np.isclose(promised[: len(following)], following, equal_nan=True)
    return np.pad(differs.any(axis=tuple(range(1, differs.ndim))), (0, len(promised) - len(following)))


def _steps_since(stops: Flags) -> Ints:
    """Each row's position after the last stop before it."""
    rows = np.arange(len(stops))
    return rows - np.maximum.accumulate(np.where(np.roll(stops, 1), rows, 0))
