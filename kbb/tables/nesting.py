"""Columns of lists and objects become plain columns: `obs` gives `obs_0`, `obs_1`; `user` gives `user.age`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Flags
from kbb.errors import InputError
from kbb.tables.cells import NO_VALUE, blank_out, is_among, matches, tidy
from kbb.tables.info import LINE
from kbb.tables.options import ReadLimits

# A vector as Python, JSON or numpy prints it.
_VECTOR_ENTRY = r"([-+]?[\d.]+([eE][-+]?\d+)?|(?i:[-+]?inf(inity)?|nan|null|none|true|false))"
_VECTOR = rf"^\[\s*{_VECTOR_ENTRY}([\s,]+{_VECTOR_ENTRY})*\s*\]$"
_JSON = r'^(\{\s*["}]|\[\s*\[)'


def member_name(parent: str, key: object) -> str:
    return f"{parent}_{key}" if str(key).isdigit() else f"{parent}.{key}"


def flatten(record: Mapping[str, Any]) -> dict[str, Any]:
    """One row's lists and objects under the names that a table's would have."""
    flat = {}
    for name, value in record.items():
        if isinstance(value, Mapping | list | tuple | np.ndarray):
            members = value.items() if isinstance(value, Mapping) else enumerate(value)
            flat.update(flatten({member_name(name, key): member for key, member in members}))
        else:
            flat[name] = value
    return flat


def from_values(values: Sequence[Any], limits: ReadLimits) -> pa.Array:
    """Python values as an Arrow column whose leaves are text, so that no batch fixes a type for the next."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return pa.array(values, pa.string())
    absent = pa.array([value is None for value in values])
    if types == {dict}:
        keys = dict.fromkeys(key for value in values if value for key in value)
        limits.check("columns", len(keys), "The number of keys")
        members = [from_values([value.get(key) if value else None for value in values], limits) for key in keys]
        return pa.StructArray.from_arrays(members, list(map(str, keys)), mask=absent) if keys else pa.nulls(len(values))
    if types <= {list, tuple}:
        offsets = np.cumsum([0, *(len(value or ()) for value in values)])
        entries = from_values([entry for value in values for entry in value or ()], limits)
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), entries, mask=absent)
    return pa.array([_text(value) for value in values], pa.string())


def _text(value: Any) -> str | None:
    if isinstance(value, list):
        return f"[{', '.join(_text(entry) or 'null' for entry in value)}]"
    if isinstance(value, dict | bool):
        return json.dumps(value, default=str)
    return None if value is None else str(value)


@dataclass
class Expander:
    """Turns each batch into plain columns of a few types, and remembers where they came from."""

    limits: ReadLimits
    groups: dict[str, str] = field(default_factory=dict)
    # Every list or object, at any depth, with a list's length.
    parents: dict[str, int | None] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)
    # For a list or object column, the first row that does not fit the others, and how.
    misfits: dict[str, tuple[int, str]] = field(default_factory=dict)
    rows: int = 0
    _names: set[str] = field(default_factory=set)

    def expand(self, batch: pa.Table) -> pa.Table:
        columns: dict[str, pa.ChunkedArray] = {}
        for given, cells in zip(batch.column_names, batch.columns, strict=True):
            if given == LINE:
                columns[LINE] = cells
                continue
            group = given.strip()
            for name, leaf in self._leaves(group, cells, group, 1):
                if name in columns:
                    raise InputError("duplicate_column", f"Two columns are named {name!r}. Rename or remove one.")
                columns[name] = leaf
                self._names.add(name)
                self.limits.check("columns", len(self._names), "The number of columns")
                if name != group:
                    self.groups[name] = group
        self.rows += batch.num_rows
        return pa.table(columns)

    def _leaves(self, name: str, cells: Any, group: str, depth: int) -> Iterator[tuple[str, pa.ChunkedArray]]:
        self.limits.check("nesting", depth, f"The depth of column {group!r}")
        if pa.types.is_dictionary(cells.type):
            self.categorical.add(name)
        cells = self._plain(cells)
        if pa.types.is_string(cells.type) and name not in self.categorical:
            cells = self._parse_printed(tidy(cells), group)
        if pa.types.is_struct(cells.type):
            self.parents[name] = None
            members = zip(cells.type.names, cells.flatten(), strict=True)
        elif pa.types.is_nested(cells.type):
            members = self._entries(name, cells, group)
        else:
            yield name, tidy(cells) if name in self.categorical and pa.types.is_string(cells.type) else cells
            return
        for key, member in members:
            yield from self._leaves(member_name(name, key), member, group, depth + 1)

    def _plain(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Arrow's many types, narrowed to those that a table stores."""
        kind, types = cells.type, pa.types
        if isinstance(kind, pa.BaseExtensionType):
            return self._plain(pa.chunked_array([chunk.storage for chunk in cells.chunks], kind.storage_type))
        if types.is_dictionary(kind):
            encoded = cells.combine_chunks()
            return self._plain(pa.chunked_array([encoded.dictionary])).take(encoded.indices)
        if types.is_large_string(kind) or types.is_string_view(kind) or types.is_decimal(kind) or types.is_null(kind):
            return cells.cast(pa.string())
        if types.is_float16(kind):
            return cells.cast(pa.float32())
        if types.is_map(kind):
            return self._column([None if pairs is None else dict(pairs) for pairs in cells.to_pylist()])
        if "binary" in str(kind) and not types.is_nested(kind):
            return self._column([(raw and raw.decode(errors="backslashreplace")) or None for raw in cells.to_pylist()])
        if types.is_union(kind) or types.is_interval(kind) or types.is_run_end_encoded(kind):
            return self._column(cells.to_pylist())
        return cells

    def _column(self, values: list[Any]) -> pa.ChunkedArray:
        return pa.chunked_array([from_values(values, self.limits)])

    def _entries(self, name: str, cells: pa.ChunkedArray, group: str) -> Any:
        """Each position of a list column. A list of another length than the first is noted, not padded quietly."""
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy().astype(np.int64)
        self.limits.check("columns", int(lengths.max(initial=0)), f"The length of a list in column {group!r}")
        filled = lengths[lengths > 0]
        usual = self.parents[name] = self.parents.get(name) or (int(np.bincount(filled).argmax()) if len(filled) else 0)
        self._note(group, (lengths > 0) & (lengths != usual), f"a list that is not {usual} long like the others")
        entries, starts = pc.list_flatten(cells), np.cumsum(lengths) - lengths
        return ((index, entries.take(pa.array(starts + index, mask=lengths <= index))) for index in range(usual))

    def _parse_printed(self, cells: pa.ChunkedArray, group: str) -> pa.ChunkedArray:
        """Text that is mostly vectors or JSON objects, as a data frame writes them to CSV, becomes those."""
        sample = (cells.drop_null() if cells.null_count else cells)[:5].to_pylist()
        if not any(text[0] in "[{" for text in sample):
            return cells
        cells = blank_out(original := cells, is_among(cells, NO_VALUE))
        present = cells.is_valid().to_numpy()
        fits = matches(cells, _VECTOR)
        if 2 * fits.sum() > present.sum():
            parsed = pc.split_pattern_regex(pc.utf8_trim(blank_out(cells, ~fits), "[] \n"), r"[\s,]+")
            self._note(group, matches(cells, r"\.\.\."), "a list that was shortened with '...' when it was printed")
        else:
            objects = [self._object(text) for text in blank_out(cells, ~matches(cells, _JSON)).to_pylist()]
            fits = np.array([value is not None for value in objects])
            if 2 * fits.sum() <= present.sum():
                return original
            parsed = self._column(objects)
        self._note(group, present & ~fits, "a cell that is not a list or object like the others")
        return parsed

    def _object(self, text: str | None) -> Any:
        if text is None or text.count("{") + text.count("[") > 4 * self.limits.nesting:
            return None
        try:
            return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
        except ValueError:
            return None

    def _note(self, group: str, misfit: Flags, how: str) -> None:
        if misfit.any():
            self.misfits.setdefault(group, (self.rows + int(misfit.argmax()), how))
