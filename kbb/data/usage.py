"""The account of what became of a table's rows."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from kbb.report import Warned


class UnusedRows(BaseModel):
    """Rows that gave no transition, for one reason."""

    reason: str
    count: int
    examples: list[str] = Field(description="The first few of them.")


class Usage(Warned):
    """What a question takes from a table."""

    layout: Literal["log", "pairs"] = Field(description="Whether the next state is the next row, or in the same row.")
    rows: int
    transitions: int
    episodes: int = Field(description="0 for independent pairs.")
    terminals: int = Field(description="Transitions that end an episode.")
    cut_offs: int = Field(description="Episodes whose record stops before they end.")
    unused: list[UnusedRows] = Field(default_factory=list)
