"""Telling a spec from a log, where a file comes without a word on which it is."""

from __future__ import annotations

from kbb.mdp.importing import COLUMNS
from kbb.tables import TableInfo, name_key


def may_be_spec(info: TableInfo) -> bool:
    """Whether a file that was read as a table lists entries, or has as few rows as a matrix or a JSON document."""
    names = set(map(name_key, info.names))
    lists_entries = all(names & set(COLUMNS[role]) for role in ("state", "next_state", "probability"))
    return lists_entries or info.rows <= len(names) or ("kind" in names and info.parsing.format == "json")
