"""A flag for each field of `kbb.question.Columns`. They are listed here so that `--help` need not import pydantic."""

from typing import Any

import click

from service.cli.arguments import Command, assignments, names

ONE: dict[str, Any] = {"metavar": "COLUMN"}
SEVERAL: dict[str, Any] = {"metavar": "COLUMNS", "multiple": True, "callback": names}

ROLES: dict[str, tuple[dict[str, Any], str]] = {
    "layout": (
        {"type": click.Choice(["log", "pairs", "events", "spells", "wide", "paths"])},
        "What a row is. A log and pairs are recognised without it.",
    ),
    "state": (SEVERAL, "What the value depends on, such as tenure,plan or 'obs_*'."),
    "reward": (ONE, "What the step earned, or a number that every step earns."),
    "episode": (ONE, "Whose rows these are: a customer, patient or run."),
    "time": (ONE, "Orders the rows of an episode."),
    "terminal": (ONE, "True where the episode ended."),
    "action": (SEVERAL, "The logged action. Several columns are a vector."),
    "categorical": (SEVERAL, "Numeric state columns that hold labels."),
    "next_state": (SEVERAL, "For pairs: the next state, in the order of --state."),
    "truncated": (ONE, "True where the record stops although the episode went on."),
    "weight": (ONE, "How much each row counts."),
    "count": (ONE, "How many identical, independent rows this one stands for."),
    "duration": (ONE, "The step is discounted by gamma to this power. Name the time column to use its gaps."),
    "propensity": (ONE, "The probability with which the logged action was chosen."),
    "allowed": (
        {"metavar": "ACTION=COLUMN", "multiple": True, "callback": assignments},
        "A column that is true where the action may be taken.",
    ),
    "continuous_action": ({"type": bool}, "Whether actions are quantities, not labels."),
    "reward_on": ({"type": click.Choice(["leaving", "arrival"])}, "When a row's reward was earned."),
    "terminal_row": ({"type": click.Choice(["last_step", "own_row"])}, "What a terminal row of a log is."),
    "terminal_states": (SEVERAL | {"metavar": "STATES"}, "The states in which an episode is over."),
    "terminal_values": (SEVERAL | {"metavar": "VALUES"}, "The values of --terminal that mark an ending, if not true."),
    "stops": (
        {"type": click.Choice(["cut_offs", "endings", "early_endings", "final_status"])},
        "What the last rows of episodes are, where no flag on them says.",
    ),
    "after_end": ({"type": click.Choice(["new_episode", "reset", "padding"])}, "What follows an ending in the file."),
    "order": ({"type": click.Choice(["ascending", "descending"])}, "Which way --time runs, or else the file."),
    "confirmed": (SEVERAL, "Columns that are right as they are, whatever a check suspects."),
    "carried": (SEVERAL, "State columns in which a blank takes the episode's last known value."),
    "length": (ONE, "For spells: the steps that the episode has lasted."),
    "period": ({"metavar": "LENGTH"}, "For events: the length of a step, such as 1d, 7d or 1mo."),
    "until": ({"metavar": "TIME"}, "For events: when the table was exported.  [default: its last time]"),
}


def flag_of(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def role_options(command: Command) -> Command:
    for role, (kind, help) in reversed(ROLES.items()):
        command = click.option(flag_of(role), help=help, **kind)(command)
    return command
