"""The account of what became of a table's rows."""

from __future__ import annotations

from pydantic import BaseModel, Field

from kbb.question import Columns, Layout
from kbb.report import Warned
from kbb.tables import label

LISTED = 12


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
    roles: str = Field("", description="The roles as they were read, in words.")
    value_of: str = Field("", description="Whose value the policy's value is, in words.")
    unused: list[UnusedRows] = Field(default_factory=list)


def roles_in_words(columns: Columns) -> str:
    """Such as "state: plan, tenure; reward: revenue". What goes without saying is left out."""
    roles = columns.model_dump(exclude={"layout", "categorical"})
    usual: tuple[object, ...] = (None, "", [], {}, False, "leaving", "last_step")
    return "; ".join(
        f"{role.replace('_', ' ')}: {_listed(value)}" for role, value in roles.items() if value not in usual
    )


def _listed(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key} if {name}" for key, name in value.items()]
    if not isinstance(value, list):
        return label(value)
    return ", ".join(map(label, value[:LISTED])) + (f" and {len(value) - LISTED} more" if len(value) > LISTED else "")
