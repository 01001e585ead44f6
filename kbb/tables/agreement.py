"""What the parts of one table must have in common, and what is then known of them together."""

from collections.abc import Sequence
from typing import NoReturn

import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.info import ColumnInfo, Parsing, Part, TableInfo
from kbb.tables.storage import is_filled
from kbb.tables.table import Table

_OWN_EPISODES = ("minari", "d3rlpy", "d4rl")
_HOLDS = {"number": "numbers", "flag": "flags", "time": "times", "text": "text"}


def family(kind: pa.DataType) -> str:
    """In words. The types of one family can be widened to a common one."""
    types = pa.types
    if types.is_dictionary(kind):
        return family(kind.value_type)
    if types.is_integer(kind) or types.is_floating(kind):
        return "numbers"
    if types.is_timestamp(kind):
        return f"times in {kind.tz}" if kind.tz else "times"
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return "text"
    if types.is_decimal(kind):
        return "decimals"
    if types.is_nested(kind):
        return "objects" if types.is_struct(kind) or types.is_map(kind) else f"lists of {family(kind.field(0).type)}"
    return "flags" if types.is_boolean(kind) else str(kind)


def refuse_columns(part: str, columns: Sequence[str], other: str, expected: Sequence[str]) -> None:
    lacking, extra = [c for c in expected if c not in columns], [c for c in columns if c not in expected]
    if faults := [f"{verb} {names[:10]}" for verb, names in (("lacks", lacking), ("adds", extra)) if names]:
        detail = f"Beside the columns of {other}, part {part!r} {' and '.join(faults)}. Give all parts the same ones."
        raise InputError("part_mismatch", detail)


def refuse_type(part: str, column: str, holds: str, other: str, expected: str) -> NoReturn:
    detail = f"Column {column!r} holds {holds} in part {part!r}, and {expected} in {other}. Export all parts alike."
    raise InputError("part_mismatch", detail)


def refuse_own_episodes(part: str, parsing: Parsing) -> None:
    if parsing.format in _OWN_EPISODES:
        raise InputError(
            "part_mismatch",
            f"Part {part!r} is a {parsing.format} log, which numbers its episodes from 0, so that they would be taken "
            "for another part's. Join the logs with the tool that wrote them.",
        )


def appended(dataset: Table, part: Table, names: tuple[str, str]) -> TableInfo:
    """What is known of two stored tables as one. `names` are theirs."""
    infos = earlier, later = dataset.info, part.info
    refuse_own_episodes(names[1], later.parsing)
    refuse_columns(names[1], later.names, "the dataset", earlier.names)
    columns = [_joined(dataset, part, column, names[1]) for column in earlier.names]
    parts = [
        part
        for n, info in zip(names, infos, strict=True)
        for part in info.parsing.parts or [Part(name=n, rows=info.rows)]
    ]
    settled = {column.problem for info in infos for column in info.columns} - {column.problem for column in columns}
    notes = [note for note in dict.fromkeys(earlier.parsing.notes + later.parsing.notes) if note not in settled]
    parsing = earlier.parsing.model_copy(update={"parts": parts, "notes": notes})
    return TableInfo(
        rows=earlier.rows + later.rows, columns=columns, preview=earlier.preview, parsing=parsing, hints=earlier.hints
    )


def _joined(dataset: Table, part: Table, column: str, name: str) -> ColumnInfo:
    """A column without values fits any type."""
    old, new = dataset.info.column(column), part.info.column(column)
    was, now = (family(table.schema.field(column).type) for table in (dataset, part))
    if (was, old.type) != (now, new.type):
        for kept, other in ((old, part), (new, dataset)):
            if not is_filled(other.column(column)) and (was != now or kept.type != "text"):
                return kept.model_copy(update={"missing": kept.missing + other.rows})
    if was != now:
        refuse_type(name, column, now, "the dataset", was)
    agreed = _agreed(old, new, name, dataset.info.parsing.delimiter == part.info.parsing.delimiter)
    return agreed.model_copy(update={"missing": old.missing + new.missing})


def _agreed(old: ColumnInfo, new: ColumnInfo, name: str, same_delimiter: bool) -> ColumnInfo:
    """A month's dates may fit either order. What one table leaves open, the other settles."""
    if old.type != new.type and old.type != "text":  # a month's labels may all look like numbers
        refuse_type(name, old.name, _HOLDS[new.type], "the dataset", _HOLDS[old.type])
    if old.type == "text":
        return old.model_copy(update={"warning": old.warning or new.warning, "problem": _misfit(old, new)})
    usual = None if same_delimiter else "."
    for was, now in ((old.decimal or usual, new.decimal or usual), (old.date_order, new.date_order)):
        if was and now and was != now:
            refuse_type(name, old.name, f"cells written with {now!r}", "the dataset", f"with {was!r}")
    decimal, order = old.decimal or new.decimal, old.date_order or new.date_order
    problem = _misfit(old, new) or (None if decimal or order else old.problem or new.problem)
    return old.model_copy(update={"decimal": decimal, "date_order": order, "problem": problem})


def _misfit(old: ColumnInfo, new: ColumnInfo) -> str | None:
    """The problem of a list that does not fit the others, which no other part can settle."""
    return (old.problem or new.problem) if old.group else None
