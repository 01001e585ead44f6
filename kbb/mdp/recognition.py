"""Telling a spec from a log, where a file comes without a word on which it is."""

from __future__ import annotations

from kbb.mdp.importing import COLUMNS
from kbb.tables import TableInfo, name_key


def lists_entries(info: TableInfo) -> bool:
    """Whether a table has the columns of a spec's entries. Read as a log, its probabilities would be ignored."""
    names = set(map(name_key, info.names))
    return all(names & set(COLUMNS[role]) for role in ("state", "next_state", "probability"))


def may_be_spec(info: TableInfo) -> bool:
    """Whether a file that was read as a table lists entries, or has as few rows as a matrix or a JSON document."""
    names_its_kind = info.parsing.format == "json" and "kind" in info.names
    return lists_entries(info) or names_its_kind or info.rows <= len(info.columns)
