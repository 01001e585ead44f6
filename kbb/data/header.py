"""Looking up the columns that a question names."""

from __future__ import annotations

from collections.abc import Iterable

from kbb.data.conventions import STATE_NAMES
from kbb.errors import InputError
from kbb.tables import TableInfo, name_key

LISTED_COLUMNS = 60


class Header:
    """A table's column names, looked up as forgivingly as its reader does."""

    def __init__(self, info: TableInfo) -> None:
        self.info = info
        self.names = info.names
        self.kinds = {column.name: column.type for column in info.columns}
        self._by_key = {name_key(name): name for name in reversed(self.names)}

    def listing(self) -> str:
        more = len(self.names) - LISTED_COLUMNS
        return ", ".join(map(repr, self.names[:LISTED_COLUMNS])) + (f" and {more} more" if more > 0 else "")

    def named(self, conventions: Iterable[str]) -> list[str]:
        """The columns that have these conventional names, in that order."""
        return [self._by_key[name] for name in conventions if name in self._by_key]

    def expand(self, names: str | list[str], field: str) -> list[str]:
        found: list[str] = []
        for name in [names] if isinstance(names, str) else names:
            if not (matches := self.info.expand(name)):
                raise InputError(
                    "unknown_column", f"`{field}` names {name!r}, which is not a column. Choose among {self.listing()}."
                )
            found += matches
        return found

    def one(self, name: str, field: str) -> str:
        first, *others = self.expand(name, field)
        if others:
            raise InputError("bad_role", f"`{field}` takes one column, and {name!r} is {len(others) + 1}. Name one.")
        return first

    def next_of(self, name: str) -> str | None:
        """The column that holds this one's value at the next state."""
        key = name_key(name)
        forms = [f"next_{key}", f"{key}_next"]
        if key in STATE_NAMES:  # beside other names these are too loose: `new_users` does not follow `users`
            forms += [f"next{key}", f"new_{key}", f"{key}_prime", f"{key}'"]
        return next(iter(self.named(forms)), None)
