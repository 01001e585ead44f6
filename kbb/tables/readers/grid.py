"""The table within a grid of cells, as in a CSV file or a sheet: below any title, and above any totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc

from kbb.errors import InputError
from kbb.tables.cells import FLAG_WORDS, NO_VALUE, tidy
from kbb.tables.info import LINE, Parsing
from kbb.tables.options import ReadOptions
from kbb.tables.readers.source import BATCH_CELLS

# A row's line number, from 1, and its cells.
Row = tuple[int, list[str]]

HEAD_ROWS = 60
_TAIL_ROWS = 6
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_TOTAL = r"((grand |sub)?totals?|sum|summe|gesamt\w*|average|mean|合计|合計|итого):?"
_REMARK = r"#.*|\w+: .*|\S+( \S+){2,}"


def filled(cells: Sequence[str | None]) -> list[str]:
    return [cell.strip() for cell in cells if cell and cell.strip()]


def find_header(head: list[Row], options: ReadOptions, parsing: Parsing) -> Row:
    """The row of column names, which is line 0 and empty if there is none. Rows above it are noted."""
    rows = [row for row in head if filled(row[1])]
    if not rows:
        raise InputError("empty_table", "The file has no rows. Check the export that made it.")
    if options.header_row is None:
        header = _likely_header(rows)
    elif options.header_row == 0:
        header = (0, [])
    elif not (header := next((row for row in rows if row[0] >= options.header_row), (0, [])))[1]:
        raise InputError("no_header", f"`header_row` is {options.header_row}, but the file has no names there.")
    parsing.header_row = header[0]
    parsing.notes += [f"Line {line} is above the header: {_quote(cells)}" for line, cells in rows if line < header[0]]
    return header


def _likely_header(rows: list[Row]) -> Row:
    """The fullest row of words above the first full row of data. Titles fill few cells."""
    counts = [len(filled(cells)) for _, cells in rows]
    usual = median_high(counts[len(counts) // 2 :])
    wide = [row for row, count in zip(rows, counts, strict=True) if 2 * count > usual]
    first_data = next((line for line, cells in wide if len(filled(cells)) >= usual and has_values(cells)), 0)
    above = [row for row in wide if row[0] < first_data and not has_values(row[1])]
    header = max(above, key=lambda row: (len(filled(row[1])), not row[1][0].startswith("#")), default=wide[0])
    if all(map(_NUMBER.fullmatch, filled(header[1]))):
        raise InputError(
            "no_header",
            f"Line {header[0]} holds numbers where column names were expected. Add a header, or set the upload "
            "field `header_row` to its line, or to 0 to name the columns column_1, column_2 and so on.",
        )
    return header


def has_values(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) or cell.lower() in (*NO_VALUE, *FLAG_WORDS) for cell in filled(cells))


def column_names(header: list[str], width: int) -> tuple[list[str], set[str]]:
    """`width` names, and those among them that had to be made up."""
    given = [" ".join(cell.split()) for cell in (header + [""] * width)[:width]]
    names = [name or f"column_{position}" for position, name in enumerate(given, 1)]
    return names, set(names) - set(given)


def from_rows(rows: Iterable[Row], names: list[str]) -> Iterator[pa.Table]:
    """Batches from rows that are as long as `names`."""
    rows = iter(rows)
    while batch := list(islice(rows, max(1, BATCH_CELLS // len(names)))):
        lines, cells = zip(*batch, strict=True)
        columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
        yield pa.table([*columns, pa.array(lines, pa.int64())], names=[*names, LINE])


def data_rows(
    batches: Iterable[pa.Table], ragged: list[Row], options: ReadOptions, parsing: Parsing
) -> Iterator[pa.Table]:
    """The batches without blank rows and the footer.

    The reader adds to `ragged` each row that has the wrong number of fields, and stops once they
    are more than a footer can explain.
    """
    footer_rows, held, blank = options.footer_rows or 0, None, 0
    for given in batches:
        batch = _without_blank_rows(given)
        blank += given.num_rows - batch.num_rows
        if held is not None and batch.num_rows >= footer_rows + _TAIL_ROWS:
            yield held
            held = None
        held = batch if held is None else pa.concat_tables([held, batch])
    if blank:
        parsing.notes.append(f"Blank rows were skipped: {blank:,}.")
    tail = [] if held is None else _as_rows(held[-footer_rows - _TAIL_ROWS :])
    footer = sorted(tail + ragged)[-footer_rows:] if footer_rows else []
    if misfits := [row for row in ragged if row not in footer]:
        raise ragged_row(misfits[0])
    parsing.notes += [f"Line {line} is left out as a footer: {_quote(cells)}" for line, cells in footer]
    if options.footer_rows is None:
        _refuse_footer(tail)
    if held is not None:
        yield held[: held.num_rows - len(footer) + len(ragged)]


def ragged_row(row: Row) -> InputError:
    return InputError(
        "ragged_row",
        f"The row on line {row[0]} has {len(row[1])} fields, unlike the header: {_quote(row[1])}. Correct the row, or "
        "put quotes, with no space before them, around text that holds the delimiter. If the table was misread, the "
        "upload fields `delimiter`, `header_row` and `footer_rows` settle it.",
    )


def _without_blank_rows(batch: pa.Table) -> pa.Table:
    columns = [tidy(column) for column in batch.columns[:-1]]
    batch = pa.table([*columns, batch[LINE]], names=batch.column_names)
    if all(column.null_count for column in columns):
        return batch.filter(reduce(pc.or_, (column.is_valid() for column in columns)))
    return batch


def _as_rows(batch: pa.Table) -> list[Row]:
    rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
    return [(row[-1], [cell or "" for cell in row[:-1]]) for row in rows]


def _refuse_footer(tail: list[Row]) -> None:
    """A total or a remark under the data would pass for one more step, so the user must say which it is."""
    for index, (line, cells) in enumerate(tail[1:], 1):
        # A total fills fewer cells than the data, unless it is the very last row.
        if _looks_like_footer(cells) and not _looks_like_footer(tail[0][1]) and (not all(cells) or line == tail[-1][0]):
            raise InputError(
                "footer_row",
                f"Line {line} looks like a total or a note: {_quote(cells)}. Set the upload field `footer_rows` "
                f"to {len(tail) - index} to leave out the rows from there on, or to 0 if all are data.",
            )


def _looks_like_footer(cells: list[str]) -> bool:
    first, *rest = filled(cells)
    form = _TOTAL if all(cells) else f"{_TOTAL}( .*)?" if rest or len(cells) < 3 else f"{_TOTAL}( .*)?|{_REMARK}"
    return bool(re.fullmatch(form, first, re.IGNORECASE | re.DOTALL))


def _quote(cells: Sequence[str]) -> str:
    return repr(", ".join(filled(cells))[:100])
