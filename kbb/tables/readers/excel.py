"""xlsx workbooks, streamed row by row."""

import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.info import Parsing, name_key
from kbb.tables.readers import grid
from kbb.tables.readers.source import Source, Upload

# The last row of a sheet. A file that claims a later one would be read as endless blank rows.
_LAST_ROW = 2**20


def read_workbook(upload: Upload, member_sizes: dict[str, int]) -> Source:
    # Sheets are streamed, but the workbook's texts and styles are parsed whole, at several times their size.
    whole = sum(
        size
        for name, size in member_sizes.items()
        if name.endswith(("xml", "rels")) and not name.startswith("xl/worksheets/")
    )
    upload.limits.check("memory_bytes", 10 * whole, "The memory in bytes for the workbook's texts and styles")
    source = Source([], Parsing(format="xlsx"))
    source.batches = _batches(upload, source)
    return source


def _batches(upload: Upload, source: Source) -> Iterator[pa.Table]:
    import openpyxl  # slow to import, and few tables need it

    options, parsing = upload.options, source.parsing
    with upload.path.open("rb") as file:
        # A program that writes formulas leaves their results to Excel, and stores nothing or 0 in their place.
        calculated = b'fullCalcOnLoad="1"' not in zipfile.ZipFile(file).read("xl/workbook.xml")
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=calculated, keep_links=False)
        sheet = _choose(workbook.worksheets, options.sheet)
        parsing.sheet = sheet.title
        rows = _rows(sheet)
        head = list(islice(rows, (options.header_row or 0) + grid.HEAD_ROWS))
        header_line, header = grid.find_header(head, options, parsing)
        width = max(len(cells) for line, cells in head if line >= header_line)
        upload.limits.check("columns", width, "The number of columns")
        names, source.unnamed = grid.column_names(header, width)
        body = (_padded(row, width) for row in chain(head, rows) if row[0] > header_line)
        yield from grid.data_rows(grid.from_rows(body, names), [], options, parsing)


def _choose(sheets: list[Any], wanted: str | None) -> Any:
    """The sheet that was named, or the only visible one that holds a table."""
    if wanted is not None:
        found = [sheet for sheet in sheets if name_key(sheet.title) == name_key(wanted)]
    else:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        found = [sheet for sheet in visible if _holds_table(sheet)] or visible[:1]
    if len(found) != 1:
        cause = "Several sheets hold a table" if wanted is None else f"There is no sheet {wanted!r}"
        titles = [sheet.title for sheet in found or sheets]
        raise InputError("which_sheet", f"{cause}. Set the upload field `sheet` to one of {titles}.")
    return found[0]


def _holds_table(sheet: Any) -> bool:
    return sum(len(grid.filled(cells)) > 1 for _, cells in islice(_rows(sheet), grid.HEAD_ROWS)) > 1


def _rows(sheet: Any) -> Iterator[grid.Row]:
    """Each row that is not blank, as text, up to its last filled cell."""
    # Some programs declare a wrong size for the sheet, which would cut it short.
    sheet.reset_dimensions()
    sheet._get_row = partial(_up_to_last_value, sheet)
    for line, row in enumerate(sheet.iter_rows(), 1):
        if line > _LAST_ROW:
            raise InputError("unreadable_file", "The sheet has more rows than Excel allows. Save it as CSV.")
        if row:
            yield line, [_text(cell) for cell in row]


def _up_to_last_value(sheet: Any, stored: list[dict[str, Any]], *arguments: Any) -> tuple[Any, ...]:
    """Stands in for openpyxl's padding of a row, which would make 16,384 cells to reach one that only has a format."""
    while stored and (stored[-1]["value"] is None or not str(stored[-1]["value"]).strip()):
        stored.pop()
    return type(sheet)._get_row(sheet, stored, *arguments)


def _text(cell: Any) -> str:
    if cell.data_type == "f":
        raise InputError(
            "uncalculated_formula",
            f"Cell {cell.coordinate} holds a formula that was never calculated. "
            "Open the workbook in a spreadsheet and save it.",
        )
    return "" if cell.value is None else str(cell.value)


def _padded(row: grid.Row, width: int) -> grid.Row:
    line, cells = row
    if len(cells) > width:
        raise grid.ragged_row(row)
    return line, cells + [""] * (width - len(cells))
