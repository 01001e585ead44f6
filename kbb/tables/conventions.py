"""Each column's kind, decimal mark and date order. What its cells leave open, the options or other columns settle."""

import unicodedata
from collections.abc import Iterable
from typing import TypeVar

import pyarrow as pa

from kbb.tables.cells import label
from kbb.tables.info import ColumnInfo, Parsing
from kbb.tables.options import ReadOptions
from kbb.tables.survey import FEW_LABELS, MARKS, ORDERS, Survey

Convention = TypeVar("Convention", bound=str)


def describe(surveys: dict[str, Survey], rows: int, parsing: Parsing, options: ReadOptions) -> list[ColumnInfo]:
    numeric = [survey for survey in surveys.values() if survey.kind(decimal_commas=True) == "number"]
    dated = [survey for survey in surveys.values() if survey.kind(decimal_commas=True) == "time"]
    commas = options.decimal == "," if options.decimal else _may_have_decimal_commas(parsing, numeric)
    marks = MARKS if commas else MARKS[:1]
    parsing.decimal = options.decimal or _agreed(numeric, marks)
    order = _agreed(dated, ORDERS)

    columns = []
    for name, survey in surveys.items():
        column = ColumnInfo(name=name, type=survey.kind(commas), missing=rows - survey.present)
        column.missing += survey.total("missing", "none") if column.type != "text" else 0
        if pa.types.is_string(survey.type):
            if column.type == "number":
                stated = options.decimal if options.decimal and survey.total(options.decimal, "either_mark") else None
                column.decimal = stated or _shown(survey, marks) or parsing.decimal
            elif column.type == "time":
                column.date_order = options.date_order or _shown(survey, ORDERS) or order
            elif column.type == "text":
                column.warning = _lookalikes(name, survey.labels)
            column.problem = _ambiguity(column, survey, parsing)
        columns.append(column)
    return columns


def _is_regional(parsing: Parsing) -> bool:
    """Spreadsheets turn to semicolons or tabs where the comma is the decimal mark."""
    return parsing.delimiter not in (None, ",", " ")


def _may_have_decimal_commas(parsing: Parsing, numeric: list[Survey]) -> bool:
    """Where a program chose the types, or other columns have decimal points, "1,2" is a label such as a grid cell."""
    if _is_regional(parsing) or parsing.delimiter == " " or parsing.sheet is not None:
        return True
    return parsing.delimiter == "," and not any(_shown(survey, MARKS) == "." for survey in numeric)


def _shown(survey: Survey, conventions: tuple[Convention, ...]) -> Convention | None:
    """The convention that most cells demand, if any demands one."""
    return max(conventions, key=survey.total) if survey.total(*conventions) else None


def _agreed(surveys: Iterable[Survey], conventions: tuple[Convention, ...]) -> Convention | None:
    shown = {_shown(survey, conventions) for survey in surveys} - {None}
    return shown.pop() if len(shown) == 1 else None


def _ambiguity(column: ColumnInfo, survey: Survey, parsing: Parsing) -> str | None:
    number, date = survey.examples.get("either_mark"), survey.examples.get("either_order")
    if column.type == "number" and number and not column.decimal and (_is_regional(parsing) or "," in number):
        return (
            f"Column {column.name!r} has numbers such as {number}, where the mark may set off decimals or "
            "thousands. Upload the file with the field `decimal` set to '.' or ','."
        )
    if column.type == "time" and date and not column.date_order:
        return (
            f"Column {column.name!r} has dates such as {date}, where the day or the month may come first. "
            "Upload the file with the field `date_order` set to day_first or month_first."
        )
    return None


def _lookalikes(name: str, cells: set[str]) -> str | None:
    """Among many labels, as among ids, letter case is no slip."""
    seen: dict[str, str] = {}
    for word in sorted(set(map(label, cells))) if len(cells) <= FEW_LABELS else ():
        other = seen.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if other != word and len(word) > 2:
            return f"Column {name!r} has both {other!r} and {word!r}, as two labels. If they are one, spell them alike."
    return None
