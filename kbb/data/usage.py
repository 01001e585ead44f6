"""The account of what became of a table's rows."""

from __future__ import annotations

from pydantic import BaseModel, Field

from kbb.question import Layout
from kbb.report import Warned


class UnusedRows(BaseModel):
    """Rows that gave no transition, for one reason."""

    reason: str
    count: int
    examples: list[str] = Field(description="The first few of them.")


class Usage(Warned):
    """What a question takes from a table."""

    layout: Layout = Field(description="What a row of the table was taken to be.")
    rows: int
    transitions: int
    episodes: int = Field(description="0 for independent pairs.")
    terminals: int = Field(description="Transitions that end an episode.")
    cut_offs: int = Field(description="Episodes whose record stops before they end.")
    unused: list[UnusedRows] = Field(default_factory=list)
