"""The question form's fields, in its own words. The template draws them, and refusals are reworded with them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

NO_COLUMN, EACH_STEP = "none", "each"  # choices beside the columns: the role is absent; the reward is 1
EMPTY_LIST = "[]"

LAYOUTS = {
    "log": "a step: one period of a customer, patient or run",
    "events": "an event: an order, visit or claim",
    "spells": "a customer so far: how long, and whether it ended",
    "wide": "an episode, with a column for each step",
    "paths": "a path, such as search > email > buy",
}
STEP_NAMES = {"1d": "a day", "7d": "a week", "1mo": "a month", "3mo": "a quarter", "1y": "a year"}


@dataclass(frozen=True)
class Field:
    kind: Literal["column", "columns", "choice", "text", "list"]
    label: str
    hint: str = ""
    main: tuple[str, ...] = ()  # the layouts that always ask it
    more: tuple[str, ...] = ()  # those that have it under "More roles" until it is filled in
    choices: dict[str, str] = field(default_factory=dict)
    numeric: bool = False


ALL, STEPWISE = tuple(LAYOUTS), ("log", "wide")
LOG, EVENTS, SPELLS = ("log",), ("events",), ("spells",)

ROLES = {
    "state": Field(
        "columns", "What does the value depend on?", "The state. Tick only what was known at the time.", ALL
    ),
    "reward": Field("column", "What was earned?", "The reward, such as revenue.", ALL, numeric=True),
    "episode": Field(
        "column", "Whose rows are these?", "A customer, patient or run.", LOG + EVENTS + SPELLS, ("wide", "paths")
    ),
    "time": Field("column", "When was it?", "A date or a count that orders the rows.", LOG + EVENTS),
    "length": Field("column", "How long has it lasted?", "In steps, such as months.", SPELLS, numeric=True),
    "terminal": Field("column", "What marks an ending?", "True where it ends, as with churn.", LOG + SPELLS, ALL),
    "action": Field("column", "What was done?", "The action. Needed to value another policy.", LOG, ("wide", "spells")),
    "terminal_values": Field("list", "Values that mean an ending", "If not true. With commas.", more=ALL),
    "terminal_states": Field(
        "list", "Final states", "States in which an episode is over, with commas.", ("wide", "paths"), LOG
    ),
    "period": Field("text", "Period", "The length of a step in the time column, such as 14d or 30.", more=LOG + EVENTS),
    "until": Field("text", "Date of the export", "By default, the last in the table.", more=EVENTS),
    "truncated": Field("column", "Cut off", "True where the record stops but the episode went on.", more=STEPWISE),
    "weight": Field("column", "Weight", "How much each row counts.", more=ALL, numeric=True),
    "count": Field("column", "Count", "How many identical rows this one stands for.", more=ALL, numeric=True),
    "duration": Field("column", "Duration", "How many periods the step took.", more=STEPWISE),
    "propensity": Field("column", "Propensity", "The probability of the logged action.", more=STEPWISE, numeric=True),
    "next_state": Field("list", "Next state", "Its columns, with commas, unless named next_….", more=LOG),
    "reward_on": Field(
        "choice",
        "A row's reward was earned",
        more=(*STEPWISE, "paths"),
        choices={"leaving": "on leaving its state", "arrival": "on arriving there"},
    ),
    "terminal_row": Field(
        "choice",
        "A row that marks an ending is",
        more=STEPWISE,
        choices={"last_step": "the last step", "own_row": "only the final state"},
    ),
    "stops": Field(
        "choice",
        "Last rows without a flag are",
        more=(*STEPWISE, "paths"),
        choices={
            "cut_offs": "cut-offs",
            "endings": "endings",
            "early_endings": "endings, unless the log stops there",
            "final_status": "as a final status says",
        },
    ),
    "after_end": Field(
        "choice",
        "After an ending comes",
        more=STEPWISE,
        choices={"new_episode": "a new episode", "reset": "a reset's dummy step", "padding": "padding"},
    ),
    "order": Field(
        "choice", "The order of time", more=LOG, choices={"ascending": "ascending", "descending": "descending"}
    ),
    "categorical": Field(
        "columns", "Which numbers are really labels?", "Such as a region's code.", more=ALL, numeric=True
    ),
    "carried": Field(
        "columns", "Where a blank is the last known value", "As the rows suggest, if none.", more=STEPWISE
    ),
    "confirmed": Field("columns", "Columns that are right as they are", "Whatever a check suspects.", more=ALL),
}

FIELDS = ROLES | {
    "layout": Field("choice", "A row is", main=ALL, choices=LAYOUTS),
    "policy": Field("text", "Which policy should be valued?", main=ALL),
    "segments": Field("columns", "Split the answer by", "As it is in an episode's first row.", more=ALL),
    "outcomes": Field("columns", "Also add up", "Further outcomes, such as cost or churn.", more=ALL),
    "horizon": Field("text", "Steps to look ahead", "Leave it empty for all that is to come.", ALL),
    "gamma": Field("text", "Discount for a step", "Gamma: what 1 earned a step later is worth now.", ALL),
    "seed": Field("text", "Seed", more=ALL),
}


def roles_of(layout: str) -> dict[str, Field]:
    return {name: each for name, each in ROLES.items() if layout in each.main + each.more}
