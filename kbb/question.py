"""What a user asks: which columns play which role, which policy to evaluate, and by what method."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from kbb.errors import InputError
from kbb.options import OPTIONS, Method, Options
from kbb.validation import FailsFast

# Probabilities that were rounded for export may miss 1 by this much. They are rescaled.
PROBABILITY_SLACK = 0.011

MOST_DEPTH, MOST_RULES, MOST_ALTERNATIVES, MOST_OUTCOMES, MOST_SEGMENTS = 6, 1000, 20, 10, 5
OWN, LOGGED = "policy", "logged"  # the names, in comparisons, of the job's policy and of the log's

Label = str | int | float | bool
Layout = Literal["log", "pairs", "events", "spells", "wide", "paths"]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _keys_as_text(value: Any) -> Any:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else value


Names = Annotated[list[str], BeforeValidator(_as_list)]
Labels = Annotated[list[Label], BeforeValidator(_as_list)]
ColumnByAction = Annotated[dict[str, str], BeforeValidator(_keys_as_text)]
Distribution = Annotated[dict[str, Annotated[float, Field(ge=0, le=1)]], BeforeValidator(_keys_as_text)]


class Strict(FailsFast):
    """A misspelt field is an error, not a default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Columns(Strict):
    """The roles of a table's columns.

    A role that is left out is taken from its conventional name, or else is absent. An empty string or list says
    that no column has the role, whatever the names suggest.
    """

    layout: Layout | None = Field(None, description="What a row is. `log` and `pairs` are recognised without it.")
    state: Names | None = Field(None, description="What the value depends on. A name may be a pattern like `obs_*`.")
    categorical: Names | None = Field(
        None,
        description="Numeric state columns that hold labels, as text always does. By default a lone column "
        "`state` of whole numbers that recur does too.",
    )
    next_state: Names | None = Field(None, description="For pairs: the next state, in the order of `state`.")
    reward: str | float | None = Field(None, description="What the step earned: a column, or one number for all.")
    action: str | list[str] | None = Field(None, description="The logged action. Several columns are a vector.")
    terminal: str | None = Field(None, description="True where the episode ended, so that nothing more is earned.")
    terminal_values: Labels | None = Field(
        None, description="The values of `terminal` that mark an ending, if not true: such as `cancelled`, or false."
    )
    truncated: str | None = Field(None, description="True where the record stops although the episode went on.")
    episode: str | None = Field(None, description="Whose rows these are: a customer, patient or run.")
    time: str | None = Field(None, description="Orders the rows of an episode. Without it, file order does.")
    order: Literal["ascending", "descending"] | None = Field(
        None, description="`descending` if `time` counts down or, without a `time`, if the newest rows come first."
    )
    weight: str | None = Field(None, description="How much each row counts.")
    count: str | None = Field(
        None, description="How many identical, independent rows this one stands for. It narrows the interval."
    )
    duration: str | None = Field(
        None, description="The step is discounted by gamma to this power. Name a log's time column to use its gaps."
    )
    propensity: str | None = Field(None, description="The probability with which the logged action was chosen.")
    allowed: ColumnByAction | None = Field(
        None, description="By action, a column that is true where it may be taken. Other actions always may."
    )
    continuous_action: bool | None = Field(
        None, description="Whether actions are quantities, not labels. By default, vectors and many-valued numbers are."
    )
    reward_on: Literal["leaving", "arrival"] | None = Field(
        None,
        description="In a log, `arrival` means that a row's reward was earned by the step that led to it. The default "
        "is `leaving`, unless rows that only show an ending have rewards and first rows have none.",
    )
    terminal_row: Literal["last_step", "own_row"] | None = Field(
        None,
        description="In a log, whether a terminal row is the episode's last step, or only shows the state in which "
        "it ended. The default is `last_step`, and `own_row` with rewards on arrival.",
    )
    terminal_states: Labels | None = Field(
        None,
        description="The values of a state column at which an episode is over. Their value is 0. Without a "
        "`terminal` column, the default is those that episodes reach and never leave.",
    )
    stops: Literal["cut_offs", "endings", "early_endings", "final_status"] | None = Field(
        None,
        description="What the last rows of episodes are, where no flag on them says: all `cut_offs`, all `endings`, "
        "endings unless the log stops there too (`early_endings`), or as `terminal` says of the whole episode "
        "(`final_status`).",
    )
    after_end: Literal["new_episode", "reset", "padding"] | None = Field(
        None,
        description="What follows an ending in the file: a `new_episode`, the one dummy step of a `reset`, or "
        "`padding` that stays at the ending.",
    )
    confirmed: Names | None = Field(None, description="Columns that are right as they are, whatever a check suspects.")
    carried: Names | None = Field(
        None, description="For a log: state columns in which a blank takes the episode's last known value."
    )
    length: str | None = Field(None, description="For spells: the steps that the episode has lasted.")
    period: str | None = Field(
        None, description="For events, and for gaps as durations: the length of a step, such as `1d`, `7d` or `1mo`."
    )
    until: str | float | None = Field(
        None, description="For events: when the table was exported. The default is its last time."
    )


class LoggedPolicy(Strict):
    """Whatever produced the data."""

    kind: Literal["logged"] = "logged"


class UniformPolicy(Strict):
    """Every allowed action with the same probability."""

    kind: Literal["uniform"] = "uniform"


class ConstantPolicy(Strict):
    """Always the same action."""

    kind: Literal["constant"] = "constant"
    action: Label | list[float] = Field(description="A label, or for continuous actions a number or a vector.")


class ColumnsPolicy(Strict):
    """A policy that was scored into the table. In pairs, `next_<name>` holds each column for the next state."""

    kind: Literal["columns"] = "columns"
    probabilities: ColumnByAction | None = Field(None, description="By action, the column of its probability.")
    action: str | list[str] | None = Field(None, description="The column of the action to take, or a vector's columns.")

    @model_validator(mode="after")
    def _one_form(self) -> ColumnsPolicy:
        if bool(self.probabilities) == bool(self.action):
            raise ValueError("give either `probabilities` or `action`")
        return self


class TablePolicy(Strict):
    """Probabilities by state, for finite states."""

    kind: Literal["table"] = "table"
    probabilities: Annotated[dict[str, Distribution], BeforeValidator(_keys_as_text)] = Field(
        description="By state, each action's probability. Join the labels of several state columns with `|`."
    )

    @field_validator("probabilities")
    @classmethod
    def _sum_to_one(cls, table: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        for state, row in table.items():
            total = math.fsum(row.values())
            if total and abs(total - 1) > PROBABILITY_SLACK:  # an empty row suits a state with no decision
                raise ValueError(f"the probabilities of state {state!r} sum to {total:g}; make them sum to 1")
        return table


class ModelPolicy(Strict):
    """Greedy in an earlier model's Q."""

    kind: Literal["model"] = "model"
    model: str = Field(description="The earlier model's id.")


class OptimalPolicy(Strict):
    """The best policy that the data or spec supports."""

    kind: Literal["optimal"] = "optimal"
    depth: int | None = Field(
        None, ge=1, le=MOST_DEPTH, description="Keep to trees of this depth. The model's `rules` gives the best one."
    )
    budget: Distribution | None = Field(
        None, description="By action, the largest share of the policy's discounted steps that may take it."
    )


@with_config(Strict.model_config)
class Range(TypedDict, total=False):
    """A test of a number. An empty cell fails it."""

    at_least: float
    below: float


def _can_hold(test: Range) -> Range:
    if not test:
        raise ValueError("give `below`, `at_least` or both")
    if test.get("at_least", -math.inf) >= test.get("below", math.inf):
        raise ValueError(f"no number is {_in_words(test)}")
    return test


def _in_words(test: Range | list[Label | None]) -> str:
    if isinstance(test, list):
        return " or ".join("empty" if value is None else str(value) for value in test)
    return " and ".join(f"{side.replace('_', ' ')} {end:.12g}" for side, end in test.items())


Among = Annotated[list[Label | None], BeforeValidator(_as_list), Field(min_length=1)]


class Rule(Strict):
    """An action, and where to take it."""

    when: dict[str, Annotated[Range, AfterValidator(_can_hold)] | Among] = Field(
        description="By column, a range for a number, or a category's values, among which null is an empty cell."
    )
    action: Label

    @property
    def where(self) -> str:
        """The conditions in words."""
        return " and ".join(f"{name} is {_in_words(test)}" for name, test in self.when.items()) or "always"


class RulesPolicy(Strict):
    """The first rule whose conditions all hold, and whose action is allowed, decides."""

    kind: Literal["rules"] = "rules"
    rules: list[Rule] = Field(max_length=MOST_RULES)
    otherwise: Label = Field(description="The action where no rule holds.")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for rule in self.rules for name in rule.when))

    def __str__(self) -> str:
        lines = [f"{'else if' if at else 'if'} {rule.where}: {rule.action}" for at, rule in enumerate(self.rules)]
        return "\n".join([*lines, f"{'otherwise' if lines else 'always'}: {self.otherwise}"])


class FunctionPolicy(Strict):
    """A Python function of the states. Only the library can be given one."""

    kind: Literal["function"] = "function"
    name: str = Field(description="The function's name.")
    _call: Callable[[Any], Any] | None = PrivateAttr(None)

    @classmethod
    def of(cls, name: str, call: Callable[[Any], Any]) -> FunctionPolicy:
        """`call` takes an Arrow table of states."""
        policy = cls(name=name)
        policy._call = call
        return policy

    @property
    def call(self) -> Callable[[Any], Any]:
        if self._call is None:
            remedy = "Pass the function itself to `kbb.evaluate`, or use a `rules` or `columns` policy."
            raise InputError("bad_policy", f"A request cannot hold the function {self.name!r}. {remedy}")
        return self._call


Policy = Annotated[
    LoggedPolicy
    | UniformPolicy
    | ConstantPolicy
    | ColumnsPolicy
    | TablePolicy
    | RulesPolicy
    | FunctionPolicy
    | ModelPolicy
    | OptimalPolicy,
    Field(discriminator="kind"),
]


def policy_from_text(text: str) -> dict[str, Any]:
    """A policy as the API takes it, from one of the short forms, from JSON, or from @FILE of JSON."""
    if text.startswith(("{", "@")):
        try:
            given = json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
        except ValueError as error:
            raise InputError("bad_policy", f"The policy is not JSON: {error}.") from error
        if not isinstance(given, dict):
            raise InputError("bad_policy", 'The JSON must be an object, such as {"kind": "uniform"}.')
        return given
    match text.split(":", 1):
        case ["logged" | "uniform" | "optimal" as kind]:
            return {"kind": kind}
        case ["constant" | "columns" as kind, action]:
            return {"kind": kind, "action": action}
        case ["model", model]:
            return {"kind": "model", "model": model}
    raise InputError(
        "bad_policy",
        f"The policy {text!r} is not logged, uniform, optimal, constant:ACTION, columns:COLUMN, model:MODEL, JSON "
        "or @FILE.",
    )


@contextmanager
def naming_alternative(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(error.code, f"Alternative {name!r}: {error.detail}") from None


class Question(Strict):
    """Everything about an evaluation but its data."""

    gamma: float = Field(ge=0, le=1, description="What a reward one step later is worth. 1 needs episodes that end.")
    method: Method = Field("kbb", description="`vi` and `exact` need a spec.")
    columns: Columns = Field(default_factory=lambda: Columns.model_validate({}), description="For a dataset.")
    policy: Policy | None = Field(None, description="The policy to evaluate. For a dataset the default is `logged`.")
    options: Options = Field(default_factory=dict, validate_default=True, description="The method's options.")
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same answer.")
    goal: Literal["maximise", "minimise"] = Field("maximise", description="`minimise` for a reward that is a cost.")
    alternatives: dict[str, Policy] = Field(
        default_factory=dict, max_length=MOST_ALTERNATIVES, description="More policies to compare, by name."
    )
    outcomes: Names = Field(
        default_factory=list, max_length=MOST_OUTCOMES, description="More columns to total as the reward is."
    )
    segments: Names = Field(
        default_factory=list,
        max_length=MOST_SEGMENTS,
        description="Columns by whose value in an episode's first row the answers are also split, each by itself.",
    )

    @property
    def policies(self) -> list[Policy]:
        return [*([self.policy] if self.policy else []), *self.alternatives.values()]

    @property
    def compares(self) -> bool:
        return bool(self.alternatives or self.outcomes or self.segments)

    @field_validator("alternatives")
    @classmethod
    def _names_are_free(cls, alternatives: dict[str, Policy]) -> dict[str, Policy]:
        if taken := sorted(alternatives.keys() & {OWN, LOGGED, ""}):
            raise ValueError(f"{OWN!r} and {LOGGED!r} are always compared; give {taken[0]!r} another name")
        return alternatives

    @field_validator("options", mode="before")
    @classmethod
    def _options_of_method(cls, options: Any, info: ValidationInfo) -> Any:
        if "method" not in info.data:  # the method is already reported as invalid
            return options
        if isinstance(options, BaseModel):
            options = options.model_dump(exclude_unset=True)
        return OPTIONS[info.data["method"]].model_validate({} if options is None else options)
