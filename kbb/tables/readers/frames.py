"""Tables that are Python objects: pandas, a dict of columns, a list of rows, or whatever offers an Arrow stream."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.info import Parsing
from kbb.tables.nesting import from_values
from kbb.tables.options import ReadLimits
from kbb.tables.readers.source import Source, gathered

# The methods that lead from an Arrow dataset, a database cursor or a lazy frame to its stream.
_TO_STREAM = ("scanner", "to_reader", "fetch_record_batch", "collect_batches")


def read_frame(frame: Any, limits: ReadLimits) -> Source:
    try:
        stream = _stream_of(frame)
        return Source([_as_arrow(frame, limits)] if stream is None else gathered(stream), Parsing(format="frame"))
    except (TypeError, pa.ArrowException) as error:
        raise InputError(
            "unsupported_format",
            f"This {type(frame).__name__} cannot be read as a table ({error}). Give a path, a pandas, polars or Arrow "
            "table, an Arrow stream, a dict of columns or a list of rows.",
        ) from error


def _stream_of(frame: Any) -> pa.RecordBatchReader | None:
    if hasattr(frame, "reset_index") or isinstance(frame, pa.Table):
        return None
    for method in _TO_STREAM:
        if not hasattr(frame, "__arrow_c_stream__") and hasattr(frame, method):
            frame = getattr(frame, method)()
    return pa.RecordBatchReader.from_stream(frame) if hasattr(frame, "__arrow_c_stream__") else None


def _as_arrow(frame: Any, limits: ReadLimits) -> pa.Table:
    if isinstance(frame, list) and all(isinstance(row, Mapping) for row in frame):
        frame = {name: [row.get(name) for row in frame] for name in dict.fromkeys(key for row in frame for key in row)}
    if hasattr(frame, "reset_index"):
        # A named pandas index is data, such as the customer and month of a panel.
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
    elif isinstance(frame, pa.Table):
        return frame
    elif not isinstance(frame, Mapping):
        raise TypeError("it has no named columns")
    columns = [_column(values, limits) for _, values in frame.items()]
    names = [str(name) for name in frame]
    if len(set(map(len, columns))) > 1:
        lengths = dict(zip(names, map(len, columns), strict=True))
        raise InputError("ragged_row", f"The columns differ in length: {lengths}. Give each one value per row.")
    return pa.table(columns, names=names)


def _column(values: Any, limits: ReadLimits) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.dtype != object:
        return from_array(values)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        # Mixed types or very long integers: as text, each cell is judged like one in a file.
        plain = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
        return from_values([None if isinstance(value, float) and np.isnan(value) else value for value in plain], limits)


def from_array(array: np.ndarray) -> pa.Array:
    """An array whose first axis is the row, with each further axis as a list."""
    column = pa.array(np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1))
    for length in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, length)
    return column
