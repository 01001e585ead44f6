"""Deciding what each column holds from all of its cells, seen one batch at a time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.tables import dates
from kbb.tables.cells import FLAG_WORDS, MISSING, NO_VALUE, is_among, matches, number_pattern, plain_numbers
from kbb.tables.info import ColumnInfo, Kind, Parsing
from kbb.tables.options import DateOrder, DecimalMark, ReadOptions

# Whole numbers that would not survive as numbers: padded with zeros, or too long for a float.
_CODE = r"^(0\d+|-?\d{16,})$"
# Meant as numbers, though not read as such: "12.5 kg", "(20.25)", "20.25-". They are named, not made categories.
_ORNATE = r"^(-?[\d,.]*\d[.,]\d+ ?(%|[\pL°][\pL/]{0,4})|\([$€£]?\d+([.,]\d{3})*\.\d+\)|[\d,.]+-)$"
_PROBE_ROWS = 256
_MARKS: tuple[DecimalMark, ...] = (".", ",")
_ORDERS: tuple[DateOrder, ...] = ("day_first", "month_first")

Convention = TypeVar("Convention", bound=str)


@dataclass
class Survey:
    """Counts of one column's cells by what they could be."""

    type: pa.DataType = field(default_factory=pa.null)
    # Each present cell counts under one of: missing, none, flag, whole, ".", ",", either, ornate,
    # time, day_first, month_first, either_order, word. "." and "," are numbers that need that mark.
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    present: int = 0
    has_codes: bool = False
    categorical: bool = False

    def add(self, cells: pa.ChunkedArray) -> None:
        if cells.null_count < len(cells) or pa.types.is_null(self.type):
            self.type = cells.type
        self.present += len(cells) - cells.null_count
        if pa.types.is_floating(cells.type):
            self._count_floats("whole", cells)
        elif pa.types.is_string(cells.type):
            cells = cells.drop_null()
            # The first few cells show which quick test is worth trying on the rest.
            parts = [cells] if self.counts else [cells[:_PROBE_ROWS], cells[_PROBE_ROWS:]]
            for part in parts:
                if len(part) and not self._count_alike(part):
                    self._count_each(part)

    def _count_floats(self, kind: str, numbers: pa.ChunkedArray) -> None:
        nans = pc.sum(pc.is_nan(numbers), min_count=0).as_py()
        self.counts.update({"missing": nans, kind: len(numbers) - nans})

    def _count_alike(self, cells: pa.ChunkedArray) -> bool:
        """Count the cells at once if all are of a kind that needs no closer look."""
        for mark in _MARKS:
            if self.counts[mark] and (numbers := plain_numbers(cells, mark)) is not None:
                self._count_floats(mark, numbers)
                return True
        if pc.all(pc.ascii_is_decimal(cells)).as_py():
            lengths = pc.binary_length(cells)
            padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
            self.has_codes |= pc.any(padded).as_py() or pc.max(lengths).as_py() > 15
            self.counts["whole"] += len(cells)
            return True
        if self.counts["time"] and dates.iso_times(cells) is not None:
            self.counts["time"] += len(cells)
            return True
        return False

    def _count_each(self, cells: pa.ChunkedArray) -> None:
        texts, repeats = pc.value_counts(cells).flatten()
        point, comma = matches(texts, number_pattern(".")), matches(texts, number_pattern(","))
        others = pc.if_else(point | comma, None, texts)
        day_first, month_first = (~np.isnan(dates.to_times(others, order)) for order in _ORDERS)
        kinds = {
            "missing": is_among(others, MISSING),
            "none": is_among(others, NO_VALUE),
            "flag": is_among(others, FLAG_WORDS),
            "either": point & comma & matches(texts, "[.,]"),
            "whole": point & comma,
            ".": point,
            ",": comma,
            "ornate": matches(others, _ORNATE),
            "either_order": day_first & month_first & matches(others, dates.EITHER_ORDER),
            "time": day_first & month_first,
            "day_first": day_first,
            "month_first": month_first,
            "word": np.ones(len(texts), bool),
        }
        first_fit = np.argmax(list(kinds.values()), axis=0)
        for index, kind in enumerate(kinds):
            if len(fits := np.flatnonzero(first_fit == index)):
                self.counts[kind] += int(repeats.to_numpy()[fits].sum())
                self.examples.setdefault(kind, texts[fits[0]].as_py())
        self.has_codes |= bool(matches(texts, _CODE).any())

    def total(self, *kinds: str) -> int:
        return sum(self.counts[kind] for kind in kinds)

    def kind(self, decimal_commas: bool) -> Kind:
        """The kind of most cells. `decimal_commas` says whether "1,2" is a number in this file."""
        if pa.types.is_boolean(self.type):
            return "flag"
        if pa.types.is_temporal(self.type):
            return "time"
        if self.categorical:
            return "text"
        if not pa.types.is_string(self.type) or not self.present:
            return "number"
        filled = self.present - self.total("missing", "none")
        numbers = self.total("whole", ".", "either", "ornate") + decimal_commas * self.counts[","]
        if not filled:
            return "text"
        if self.counts["flag"] == filled and not self.counts["none"]:
            return "flag"
        if 2 * numbers >= filled:
            return "text" if self.has_codes and not self.total(".", ",") else "number"
        return "time" if 2 * self.total("time", "either_order", "day_first", "month_first") > filled else "text"

    def shown(self, conventions: tuple[Convention, ...]) -> Convention | None:
        """Which of two conventions more of the cells demand, if any demands one."""
        return max(conventions, key=self.counts.__getitem__) if self.total(*conventions) else None


def describe(surveys: dict[str, Survey], rows: int, parsing: Parsing, options: ReadOptions) -> list[ColumnInfo]:
    """Each column's kind and conventions. What its own cells leave open, the options or other columns settle."""
    marks = {survey.shown(_MARKS) for survey in surveys.values() if survey.kind(True) == "number"} - {None}
    orders = {survey.shown(_ORDERS) for survey in surveys.values() if survey.kind(True) == "time"}
    orders -= {None}
    # Where a program chose the types, or commas part the fields and points the decimals, "1,2" is a label.
    regional = parsing.delimiter not in (None, ",")
    typed_by_people = parsing.header_row is not None
    commas = options.decimal == "," if options.decimal else regional or (typed_by_people and "." not in marks)
    if not commas:
        marks -= {","}
    mark = options.decimal or (next(iter(marks)) if len(marks) == 1 else None)
    order = options.date_order or (next(iter(orders)) if len(orders) == 1 else None)
    parsing.decimal = mark

    columns = []
    for name, survey in surveys.items():
        column = ColumnInfo(name=name, type=survey.kind(commas), missing=rows - survey.present)
        if column.type != "text":
            column.missing += survey.total("missing", "none")
        if pa.types.is_string(survey.type) and column.type == "number":
            _settle_decimal(column, survey, mark, commas, regional)
        if pa.types.is_string(survey.type) and column.type == "time":
            _settle_order(column, survey, options.date_order or survey.shown(_ORDERS) or order)
        columns.append(column)
    return columns


def _settle_decimal(column: ColumnInfo, survey: Survey, mark: DecimalMark | None, commas: bool, regional: bool) -> None:
    own = survey.shown(_MARKS)
    column.decimal = (own if commas or own == "." else None) or mark
    example = survey.examples.get("either")
    if column.decimal is None and example and (regional or "," in example):
        column.problem = (
            f"Column {column.name!r} has numbers such as {example}, where the mark may set off decimals or "
            "thousands. Upload the file with the field `decimal` set to '.' or ','."
        )


def _settle_order(column: ColumnInfo, survey: Survey, order: DateOrder | None) -> None:
    column.date_order = order
    if order is None and (example := survey.examples.get("either_order")):
        column.problem = (
            f"Column {column.name!r} has dates such as {example}, where the day or the month may come first. "
            "Upload the file with the field `date_order` set to day_first or month_first."
        )
