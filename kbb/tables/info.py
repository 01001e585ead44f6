"""What is known of a table without reading its cells."""

import re
import unicodedata
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, Field

from kbb.errors import InputError
from kbb.tables.options import DateOrder, DecimalMark

Kind = Literal["number", "flag", "time", "text"]
Hints = dict[str, str | list[str]]

# A stored column, hidden from users, that holds each row's line in the original file. Names are
# stripped of spaces on reading, so it cannot meet one of theirs.
LINE = " line"
# Likewise, for rows that were taken out of their order: each one's index in the whole table.
ROW = " row"


def name_key(name: str) -> str:
    """The form in which names are compared: `Next State`, `next-state` and `next_state` are one."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


class ColumnInfo(BaseModel):
    """One column, and how its cells are read."""

    name: str = Field(description="The column's name.")
    type: Kind = Field(description="What its cells hold. A stray word does not turn numbers into text.")
    missing: int = Field(description="How many of its cells are empty.")
    group: str | None = Field(default=None, description="The column of lists or objects that it was expanded from.")
    decimal: DecimalMark | None = Field(
        default=None, description="The decimal mark, where numbers are written as text."
    )
    date_order: DateOrder | None = Field(default=None, description="The order of day and month, where it matters.")
    problem: str | None = Field(default=None, description="Why its values cannot be used as they are, and the remedy.")
    warning: str | None = Field(default=None, description="What looks like a slip among its labels.")


class Part(BaseModel):
    """One of the files that a table came in."""

    name: str = Field(description="The file's name, with its folders.")
    rows: int = Field(description="The number of its data rows.")


class Parsing(BaseModel):
    """How a file was read."""

    format: str = Field(description="The format that was found, such as csv, parquet or minari.")
    compression: str | None = Field(default=None, description="The archive that held it.")
    encoding: str | None = Field(default=None, description="The encoding of its text.")
    delimiter: str | None = Field(default=None, description="The character between its fields.")
    decimal: DecimalMark | None = Field(default=None, description="The decimal mark, if its columns agree on one.")
    header_row: int | None = Field(default=None, description="The line that holds the column names.")
    sheet: str | None = Field(default=None, description="The sheet that was read.")
    parts: list[Part] = Field(default_factory=list, description="Its files in order, if it came in parts.")
    notes: list[str] = Field(default_factory=list, description="What was left out, and what needs attention.")


class TableInfo(BaseModel):
    """A table's size, columns and first rows."""

    rows: int = Field(description="The number of data rows.")
    columns: list[ColumnInfo] = Field(description="The columns, in order.")
    preview: list[dict[str, bool | int | float | str | None]] = Field(
        default_factory=list, description="The first rows, as they were understood."
    )
    parsing: Parsing = Field(description="How the file was read.")
    hints: Hints = Field(default_factory=dict, description="The roles that the file's format fixes.")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _by_key(self) -> dict[str, list[ColumnInfo]]:
        index: dict[str, list[ColumnInfo]] = {}
        for column in self.columns:
            index.setdefault(name_key(column.name), []).append(column)
        return index

    def find(self, name: str) -> str | None:
        """The column's own name, given that name in any letter case or spacing."""
        matches = [column.name for column in self._by_key.get(name_key(name), [])]
        if name in matches:
            return name
        if len(matches) > 1:
            raise InputError("ambiguous_column", f"{name!r} could be any of the columns {matches}. Spell it exactly.")
        return matches[0] if matches else None

    def column(self, name: str) -> ColumnInfo:
        found = self.find(name)
        if found is None:
            raise InputError("unknown_column", f"There is no column {name!r}. The columns are {self.names[:50]}.")
        return next(column for column in self._by_key[name_key(found)] if column.name == found)

    def expand(self, pattern: str) -> list[str]:
        """The columns meant by a name, a pattern such as `obs_*`, or a list or object column's name."""
        if found := self.find(pattern):
            return [found]
        key = name_key(pattern)
        if "*" in key or "?" in key:
            literal_brackets = key.replace("[", "[[]")
            return [name for name in self.names if fnmatchcase(name_key(name), literal_brackets)]
        return [
            column.name
            for column in self.columns
            if column.group and key.startswith(name_key(column.group)) and _is_within(name_key(column.name), key)
        ]


def _is_within(member: str, parent: str) -> bool:
    return member.startswith((f"{parent}.", f"{parent}_"))
