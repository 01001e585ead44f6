"""CSV and TSV. Every cell is read as text, since Arrow's own typing would strip zeros and round long ids."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import mode
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.csv

from kbb.errors import InputError
from kbb.tables.info import LINE, Parsing
from kbb.tables.readers import grid
from kbb.tables.readers.source import Source, Upload, gathered
from kbb.tables.readers.text import Head, read_head, wrong_encoding

_DELIMITERS = [",", ";", "\t", "|"]
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_SNIFF_CHARACTERS = 2**15
# Arrow reads some dozens of blocks ahead, and a row must fit in one.
_BLOCK_BYTES = 2**20
# A quote and a line end, in UTF-16.
_ENDING_BYTES = 6


def read_delimited(upload: Upload, head: Head) -> Source:
    options = upload.options
    csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))  # as long a cell as Arrow takes further down
    lines = list(islice(io.StringIO(head.text, newline=""), (options.header_row or 0) + grid.HEAD_ROWS))
    if options.delimiter in (None, "space", " ") and not options.format and _is_aligned(lines):
        return _read_aligned(upload, head)
    dialect = _dialect(lines[max((options.header_row or 0) - 1, 0) :], upload)
    parsing = Parsing(
        format="tsv" if dialect["delimiter"] == "\t" else "csv", encoding=head.encoding, delimiter=dialect["delimiter"]
    )
    if not head.encoding.startswith("utf") and head.encoding != "cp1252" and not options.encoding:
        parsing.notes.append(f"The text was read as {head.encoding}. If its letters look wrong, set `encoding`.")
    upload.limits.check("columns", lines[0].count(dialect["delimiter"]) if lines else 0, "The number of columns")
    reader = csv.reader(lines, **dialect)
    rows = [(reader.line_num, cells) for cells in reader]
    header_line, header = grid.find_header(rows, options, parsing)
    width = _width(header, [cells for line, cells in rows if line > header_line and grid.filled(cells)])
    upload.limits.check("columns", width, "The number of columns")
    names, unnamed = grid.column_names(header, width)

    body = _Body(upload, head.encoding, dialect, names, header_line)
    return Source(grid.data_rows(body.batches(), body.ragged, options, parsing), parsing, unnamed=unnamed)


def _is_aligned(lines: list[str]) -> bool:
    """Whether runs of spaces part the fields: the rows have equally many, with numbers, and no delimiter does."""
    rows = [cells for cells in _split_at_spaces(lines[: grid.HEAD_ROWS - 1]) if cells]
    body = rows[-max(1, len(rows) // 2) :]
    if len(rows) < 2 or len(body[0]) < 2 or any(len(cells) != len(body[0]) for cells in body):
        return False
    header = next(cells for cells in rows if len(cells) == len(body[0]))
    ends = "".join(cell[:1] + cell[-1:] for cell in body[0])
    return not set("".join(header) + ends) & set(_DELIMITERS) and all(map(grid.has_values, body))


def _split_at_spaces(lines: Iterable[str]) -> Iterator[list[str]]:
    return csv.reader((line.strip(" \r\n") for line in lines), delimiter=" ", skipinitialspace=True)


def _read_aligned(upload: Upload, head: Head) -> Source:
    """Arrow knows no runs of delimiters, so the text is written again with tabs, line for line."""
    path = upload.scratch / "aligned"
    try:
        with upload.path.open(encoding=head.encoding) as given, path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t").writerows(_split_at_spaces(given))
    except UnicodeError as error:
        raise wrong_encoding(head.encoding) from error
    options = upload.options.model_copy(update={"delimiter": "tab", "encoding": "utf-8"})
    tabbed = replace(upload, path=path, options=options)
    source = read_delimited(tabbed, read_head(tabbed))
    source.parsing.format, source.parsing.delimiter, source.parsing.encoding = "csv", " ", head.encoding
    return source


def _dialect(lines: list[str], upload: Upload) -> dict[str, Any]:
    given = upload.options.delimiter or ("\t" if upload.options.format == "tsv" else None)
    if given:
        delimiter = _SPELLED.get(given.lower(), given)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise InputError("bad_option", f"`delimiter` must be one character such as ';', or tab, not {given!r}.")
        return {"delimiter": delimiter, "escapechar": None}
    sample = "\n".join(line.rstrip("\r\n") for line in lines)[:_SNIFF_CHARACTERS].replace("\0", "")
    found = clevercsv.Sniffer().sniff(sample, delimiters=_DELIMITERS)
    if found is None:
        raise InputError(
            "unknown_delimiter", "It is unclear what separates the file's fields. Set the upload field `delimiter`."
        )
    return {"delimiter": found.delimiter or ",", "escapechar": "\\" if found.escapechar == "\\" else None}


def _width(header: list[str], body: list[list[str]]) -> int:
    """The header's number of fields, unless it and the rows differ only by a separator at the end."""
    usual = mode(map(len, body)) if body else len(header)
    beyond = (cells[min(usual, len(header)) :] for cells in [header, *body])
    return len(header) if header and any(map(grid.filled, beyond)) else usual


@dataclass
class _Body:
    """The rows under the header, each with its line number."""

    upload: Upload
    encoding: str
    dialect: dict[str, Any]
    names: list[str]
    header_line: int
    ragged: list[grid.Row] = field(default_factory=list)
    _skipped: list[int] = field(default_factory=list)

    def batches(self) -> Iterator[pa.Table]:
        line, batch = self.header_line, None
        try:
            for batch in gathered(self._parse()):
                skipped = [number for number in self._skipped if number > line]
                lines = np.arange(line + 1, line + 1 + batch.num_rows + len(skipped))
                lines = (np.setdiff1d(lines, skipped, assume_unique=True) if skipped else lines)[: batch.num_rows]
                line = int(lines[-1]) if len(lines) else line
                yield batch.rename_columns(self.names).append_column(LINE, pa.array(lines))
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explain(error, line) from error
        if batch:
            self._check_closed(batch.columns[-1][-1].as_py() or "", line)

    def _parse(self) -> Iterator[pa.RecordBatch]:
        positions = [str(position) for position in range(len(self.names))]
        # Arrow reads UTF-8 itself, BOM and all. Its threads would leave a ragged row without its number.
        encoding = self.encoding.removesuffix("-sig")
        reading = pyarrow.csv.ReadOptions(
            column_names=positions,
            skip_rows=self.header_line,
            encoding=encoding,
            block_size=_BLOCK_BYTES,
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.dialect["delimiter"],
            escape_char=self.dialect["escapechar"] or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=self._on_ragged,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(positions, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with (
            pa.OSFile(str(self.upload.path)) as file,
            pyarrow.csv.open_csv(file, reading, parsing, converting) as reader,
        ):
            yield from reader

    def _on_ragged(self, row: pyarrow.csv.InvalidRow) -> str:
        """Keep a row of the wrong length, unless it is blank, and go on while a footer can still explain it."""
        self._skipped.append(row.number)
        cells = row.text.split(self.dialect["delimiter"], row.actual_columns - 1)
        if grid.filled(cells):
            self.ragged.append((row.number, cells))
        return "skip" if len(self.ragged) <= (self.upload.options.footer_rows or 0) else "error"

    def _check_closed(self, last_cell: str, line: int) -> None:
        """A quote that opens in the last column and never closes takes all later rows into one cell."""
        with self.upload.path.open("rb") as file:
            file.seek(max(0, self.upload.path.stat().st_size - _ENDING_BYTES))
            closed = b'"' in file.read()
        if len(last_cell.strip().splitlines()) > 1 and not closed:
            raise InputError("open_quote", f"A quote opens on line {line} and is never closed. Close or remove it.")

    def _explain(self, error: Exception, line: int) -> Exception:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            return wrong_encoding(self.encoding)
        if self.ragged:
            return grid.ragged_row(self.ragged[0])
        if "straddl" in str(error):
            detail = f"A row after line {line} is longer than 1 MB. Look for a quote that is never closed."
            return InputError("open_quote", detail)
        return InputError("empty_table", f"The file has no data rows that can be read ({str(error)[:200]}).")
