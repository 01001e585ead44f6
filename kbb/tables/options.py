"""What a user may state about a file, and how much a file may ask for."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from kbb.errors import LimitError

DecimalMark = Literal[".", ","]
DateOrder = Literal["day_first", "month_first"]
Format = Literal["csv", "tsv", "json", "jsonl"]


class ReadOptions(BaseModel):
    """Each field settles something that a file can leave open. None is needed for an unambiguous file."""

    model_config = ConfigDict(extra="forbid")

    format: Format | None = Field(default=None, description="The format of a text file. By default its content tells.")
    encoding: str | None = Field(default=None, description="The text encoding, such as utf-8, cp1252 or shift_jis.")
    delimiter: str | None = Field(
        default=None, description="The one character between fields, or the word tab or space."
    )
    decimal: DecimalMark | None = Field(default=None, description="The decimal mark, which settles 1.234 and 1,234.")
    date_order: DateOrder | None = Field(default=None, description="How to read a date such as 01/02/2024.")
    header_row: int | None = Field(
        default=None, ge=0, le=1000, description="The line that holds the column names, from 1, or 0 if there is none."
    )
    footer_rows: int | None = Field(
        default=None, ge=0, le=1000, description="How many last rows, such as totals and notes, are not data."
    )
    sheet: str | None = Field(default=None, description="The name of the workbook's sheet to read.")
    max_episode_steps: int | None = Field(
        default=None,
        ge=0,
        le=10**12,
        description="The time limit of a D4RL log that marks no time-outs, or 0 if it had none.",
    )


class ReadLimits(BaseModel):
    """Bounds that are checked against what a file declares, before memory is spent on it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    decompressed_bytes: int = Field(default=20 * 10**9, gt=0, description="The size of a file's content once unpacked.")
    expansion: int = Field(default=200, gt=0, description="How many times its size a file may unpack to, past 100 MB.")
    memory_bytes: int = Field(default=2 * 10**9, gt=0, description="The memory for a part that must be read whole.")
    columns: int = Field(default=2000, gt=0, description="The columns of a table, once lists and objects are expanded.")
    nesting: int = Field(default=32, gt=0, le=200, description="The depth of lists and objects within one another.")

    def check(self, limit: str, amount: int, what: str) -> None:
        """Refuse `amount` if it is past the field named `limit`. `what` says what was measured."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise LimitError(
                "too_large",
                f"{what} is {amount:,}, and the limit `{limit}` is {allowed:,}. Send less, or raise the limit.",
            )
