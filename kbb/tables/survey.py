"""Counting what each column's cells could be, one batch at a time."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Flags
from kbb.tables import dates
from kbb.tables.cells import FLAG_WORDS, MISSING, NO_VALUE, is_among, made_of, matches, number_pattern, plain_numbers
from kbb.tables.info import Kind
from kbb.tables.options import DateOrder, DecimalMark

MARKS: tuple[DecimalMark, ...] = (".", ",")
ORDERS: tuple[DateOrder, ...] = ("day_first", "month_first")
FEW_LABELS = 200

# Meant as numbers, though not read as such: "12.5 kg", "20.25-", or one that kept its quotes.
# They are named, not made categories.
_ORNATE = (
    r"^(-?[\d,.]*\d[.,]\d+ ?(%|[a-zA-Z°µ][a-zA-Z/]{0,4})|[\d,.]+-"
    r'|"-?\d[\d,.]*")$'
)
# "3 months" and "6 months" are labels, but dozens of such cells are measurements.
_QUANTITY = r"^-?\d+( ?%| [a-zA-Z°µ][a-zA-Z/]*)$"
_FEW_QUANTITIES = 30
_PROBE_ROWS = 256


def _is_number(texts: pa.Array, mark: DecimalMark) -> Flags:
    return matches(texts, number_pattern(mark))


def _is_time(texts: pa.Array, order: DateOrder) -> Flags:
    return ~np.isnan(dates.to_times(texts, order))


def _is_ornate(texts: pa.Array) -> Flags:
    quantities = matches(texts, _QUANTITY)
    return matches(texts, _ORNATE) | (quantities & (quantities.sum() > _FEW_QUANTITIES))


def _needs_order(texts: pa.Array, *fitting: DateOrder) -> Flags:
    """Dates such as 01/02/2024 that exist in each of the `fitting` orders."""
    candidates = pc.if_else(matches(texts, dates.EITHER_ORDER), texts, None)
    return np.all([_is_time(candidates, order) for order in fitting], axis=0)


# A cell counts under the first test that it passes, or else under none.
_TESTS: dict[str, Callable[[pa.Array], Flags]] = {
    "missing": partial(is_among, words=MISSING),
    "none": partial(is_among, words=NO_VALUE),
    "flag": partial(is_among, words=FLAG_WORDS),
    "word": lambda texts: ~matches(texts, r"\d|^[-+]?(?i:inf)"),
    # Whole numbers that would not survive as numbers: padded with zeros, or too long for a float.
    "code": partial(matches, pattern=r"^(0\d+|-?\d{16,})$"),
    "whole": lambda texts: _is_number(texts, ".") & ~matches(texts, "[.,]"),
    "either_mark": lambda texts: _is_number(texts, ".") & _is_number(texts, ","),
    ".": partial(_is_number, mark="."),
    ",": partial(_is_number, mark=","),
    "ornate": _is_ornate,
    "either_order": lambda texts: _needs_order(texts, *ORDERS),
    "day_first": lambda texts: _needs_order(texts, "day_first"),
    "month_first": lambda texts: _needs_order(texts, "month_first"),
    "time": partial(_is_time, order="day_first"),
}


@dataclass
class Survey:
    """One column's cells, counted by the test that they pass."""

    type: pa.DataType = field(default_factory=pa.null)
    categorical: bool = False
    present: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    # The distinct cells, until there are more than a few.
    labels: set[str] = field(default_factory=set)

    def add(self, cells: pa.ChunkedArray) -> None:
        if first := not self.present:
            self.type = cells.type
        self.present += len(cells) - cells.null_count
        cells = cells.drop_null()
        if pa.types.is_floating(cells.type):
            self._count_floats("whole", cells)
        elif pa.types.is_string(cells.type):
            # The first few cells show which quick test is worth trying on the rest.
            for part in [cells[:_PROBE_ROWS], cells[_PROBE_ROWS:]] if first else [cells]:
                self._count_texts(part)

    def _count_texts(self, cells: pa.ChunkedArray) -> None:
        if spelling := self.examples.get("missing"):
            given, cells = len(cells), cells.filter(pc.not_equal(cells, spelling))
            self.counts["missing"] += given - len(cells)
        if len(cells) and not self._count_alike(cells):
            self._count_each(cells)

    def _count_floats(self, test: str, numbers: pa.ChunkedArray) -> None:
        nans = pc.sum(pc.is_nan(numbers), min_count=0).as_py()
        self.counts.update({"missing": nans, test: len(numbers) - nans})

    def _count_alike(self, cells: pa.ChunkedArray) -> bool:
        """Count the cells at once if all are of a kind that needs no closer look."""
        mark = max(MARKS, key=self.total)
        # Only the majority matters here. A cell such as "1.2.3" is still named when the numbers are read.
        if self.counts[mark] and made_of(cells, "+", "9"):
            self.counts[mark] += len(cells)
            return True
        if self.counts[mark] and (numbers := plain_numbers(cells, mark)) is not None:
            self._count_floats(mark, numbers)
            return True
        digits = cells if made_of(cells, "0", "9") else pc.ascii_ltrim(cells, "-")
        if pc.all(pc.ascii_is_decimal(digits)).as_py():
            lengths = pc.binary_length(digits)
            padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
            has_codes = pc.any(padded).as_py() or pc.max(lengths).as_py() > 15
            self.counts["code" if has_codes else "whole"] += len(cells)
            return True
        if self.counts["time"] and dates.iso_times(cells) is not None:
            self.counts["time"] += len(cells)
            return True
        return len(self.labels) > FEW_LABELS and self._count_by_sample(cells)

    def _count_by_sample(self, cells: pa.ChunkedArray) -> bool:
        """Ids, free text and dates in a known order rarely repeat, so testing each cell would be slow."""
        sample = Survey()
        sample._count_each(cells.take(np.linspace(0, len(cells) - 1, _PROBE_ROWS, dtype=np.int64)))
        for order in ORDERS:
            if sample.counts.keys() <= {order, "either_order"} and (sample.counts[order] or self.counts[order]):
                self.counts[order] += sample.total(order, "either_order") * len(cells) // _PROBE_ROWS
                return True
        return sample.counts.keys() <= {"word"}

    def _count_each(self, cells: pa.ChunkedArray) -> None:
        texts, repeats = pc.value_counts(cells).flatten()
        if len(self.labels) <= FEW_LABELS:
            self.labels.update(texts[: FEW_LABELS + 1].to_pylist())
        for name, test in _TESTS.items():
            if not len(texts):
                break
            if (passed := test(texts)).any():
                self.counts[name] += pc.sum(repeats.filter(passed)).as_py()
                self.examples.setdefault(name, texts[passed.argmax()].as_py())
                texts, repeats = texts.filter(~passed), repeats.filter(~passed)

    def total(self, *tests: str) -> int:
        return sum(self.counts[test] for test in tests)

    def kind(self, decimal_commas: bool) -> Kind:
        """The kind of most cells. `decimal_commas` says whether "1,2" is a number in this file."""
        if self.categorical:
            return "text"
        if pa.types.is_boolean(self.type):
            return "flag"
        if pa.types.is_temporal(self.type):
            return "time"
        if not pa.types.is_string(self.type) or not self.present:
            return "number"
        filled = self.present - self.total("missing", "none")
        numbers = self.total("code", "whole", "either_mark", ".", "ornate") + decimal_commas * self.counts[","]
        if not filled:
            return "text"
        if self.counts["flag"] == filled and not self.counts["none"]:
            return "flag"
        if 2 * numbers >= filled:
            return "text" if self.counts["code"] and not self.total(*MARKS) else "number"
        return "time" if 2 * self.total("time", "either_order", *ORDERS) > filled else "text"
