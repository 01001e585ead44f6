"""Tables in JSON and JSON Lines. Numbers are kept as they were written, like the cells of a CSV file."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.info import Parsing
from kbb.tables.nesting import from_values
from kbb.tables.options import ReadLimits
from kbb.tables.readers import json_text, rllib
from kbb.tables.readers.source import BATCH_CELLS, Source, Upload
from kbb.tables.readers.text import Head, wrong_encoding


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise InputError("duplicate_column", f"An object has the key {repeated!r} twice. Rename or remove one.")
    return record


_AS_WRITTEN = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_without_repeats)


def read_records(upload: Upload, head: Head) -> Source:
    by_line = upload.options.format == "jsonl" or _first_line_is_whole(head)
    parsing = Parsing(format="json", encoding=head.encoding)
    if rllib.is_json_batch(head.text):
        return rllib.read_lines(_values(upload, head, json.JSONDecoder(), by_line), parsing)
    values = _values(upload, head, _AS_WRITTEN, by_line)
    start = list(islice(values, 2))
    if len(start) == 1:
        return Source(_batches(_rows_of(start[0], parsing), upload.limits), parsing)
    parsing.format = "jsonl"
    return Source(_batches(chain(start, values), upload.limits), parsing)


def _first_line_is_whole(head: Head) -> bool:
    """In JSON Lines, the first line closes its object. A first line too long to see is read by itself too."""
    line, *rest = re.split(r"[\r\n]", head.text.lstrip(), maxsplit=1)
    return line.startswith("{") and (not rest or json_text.depths(line.encode())[-1] == 0)


def _values(upload: Upload, head: Head, decoder: json.JSONDecoder, by_line: bool) -> Iterator[Any]:
    limits = upload.limits
    try:
        with upload.path.open(encoding=head.encoding) as file:
            if not by_line:
                json_text.check_size(upload.path.stat().st_size, limits)
            read = partial(file.readline if by_line else file.read, json_text.longest_text(limits) + 1)
            for line, text in enumerate(iter(read, ""), 1):
                if text.strip():
                    yield json_text.parse(text.removeprefix("\ufeff"), decoder, limits, line)
    except UnicodeError as error:
        raise wrong_encoding(head.encoding) from error


def _rows_of(document: Any, parsing: Parsing) -> Iterable[Any]:
    """The rows of one document, in any of the layouts that pandas writes or an API returns."""
    if isinstance(document, list):
        return _named(document[0], document[1:]) if document and isinstance(document[0], list) else document
    if not isinstance(document, dict):
        return [document]
    if document.keys() >= {"columns", "data"} and _all(document["data"], list):
        return _named(document["columns"], document["data"])
    tables = [key for key, value in document.items() if _all(value, dict)]
    if len(tables) == 1 and (len(document) == 1 or not _all(list(document.values()), list)):
        parsing.notes.append(f"The rows are those under the key {tables[0]!r}.")
        return document[tables[0]]
    if _all(list(document.values()), list):
        if len({len(values) for values in document.values()}) > 1:
            lengths = {key: len(values) for key, values in islice(document.items(), 20)}
            raise InputError("ragged_row", f"The lists differ in length: {lengths}. Give each one value per row.")
        return _named(list(document), zip(*document.values(), strict=True))
    if _all(list(document.values()), dict):
        return _indexed(document)
    if tables:
        raise InputError("not_a_table", f"The keys {tables} each hold a table. Save the one to use by itself.")
    return [document]


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _named(names: list[Any], rows: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise InputError("ragged_row", f"Data row {number} does not have one value for each of {names[:20]}.")
        yield _without_repeats(list(zip(map(str, names), row, strict=True)))


def _indexed(document: dict[str, dict[str, Any]]) -> Iterable[dict[str, Any]]:
    """{row: {column: value}} if the outer keys count rows, and otherwise {column: {row: value}}."""
    if all(key.isdigit() for key in document):
        return document.values()
    index = dict.fromkeys(key for column in document.values() for key in column)
    return ({name: column.get(key) for name, column in document.items()} for key in index)


def _batches(rows: Iterable[Any], limits: ReadLimits) -> Iterator[pa.Table]:
    names: dict[str, None] = {}
    held: list[dict[str, Any]] = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InputError("not_a_table", f"Row {number} is not a JSON object. Write each row as {{name: value}}.")
        if not row.keys() <= names.keys():
            names |= dict.fromkeys(row)
            limits.check("columns", len(names), "The number of columns")
        held.append(row)
        # A value may be a long list, so batches are kept well under the usual number of cells.
        if 4 * len(held) * len(names) >= BATCH_CELLS:
            yield _as_table(held, names, limits)
            held = []
    yield _as_table(held, names, limits)


def _as_table(rows: list[dict[str, Any]], names: Iterable[str], limits: ReadLimits) -> pa.Table:
    return pa.table({name: from_values([row.get(name) for row in rows], limits) for name in names})
