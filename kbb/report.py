"""What a fit tells its user. The API and the artifact hold these as they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from kbb.question import Rule, RulesPolicy

StopReason = Literal["converged", "noise_floor", "solved", "policy_stable", "iteration_limit"]

# The codes of warnings that report a correction, and so ask nothing of the user.
CORRECTIONS = {"endings_corrected"}


class Caveat(NamedTuple):
    """A warning. Its code is for programs, and stays the same when the wording changes."""

    code: str
    text: str


class Warned(BaseModel):
    """A report that carries warnings."""

    warnings: list[str] = Field(default_factory=list)
    warning_codes: list[str] = Field(default_factory=list, description="The kind of each warning, in their order.")

    @property
    def caveats(self) -> list[Caveat]:
        """A stored report may have warnings without codes."""
        return [Caveat(*pair) for pair in zip_longest(self.warning_codes, self.warnings, fillvalue="")]

    def warn(self, *caveats: Caveat, first: bool = False) -> None:
        at = slice(0) if first else slice(len(self.warnings), None)
        self.warning_codes[at], self.warnings[at] = [c.code for c in caveats], [c.text for c in caveats]


class Iteration(BaseModel):
    """One row of a convergence log."""

    iteration: int = Field(description="Counts from 1.")
    seconds: float = Field(description="Time since the fit began.")
    samples: int = Field(description="Transitions used so far; 0 for a method that samples none.")
    bellman_residual: float | None = Field(
        description="On data, the root mean squared TD error, which includes the noise of the transitions. "
        "For `exact` and `vi`, the largest Bellman residual."
    )
    policy_value: float | None = Field(description="The policy's value at this iteration.")
    true_error: float | None = Field(
        default=None, description="For a spec: the norm of the error over that of the truth."
    )


Histories = Mapping[str, Sequence[Iteration]]  # by the name of each run
MEASURES = {"policy_value": "Policy value", "bellman_residual": "Bellman residual", "true_error": "True error"}


class Headway(BaseModel):
    """How far a pass over a large table has come."""

    stage: Literal["reading", "grouping", "checking", "fitting"]
    done: int = Field(description="Rows while reading and grouping them, and shards after that.")
    total: int | None = Field(description="Null while reading, when it is not yet known.")

    def __str__(self) -> str:
        unit = "rows" if self.stage in ("reading", "grouping") else "shards"
        return f"{self.stage}: {self.done:,}{f' of {self.total:,}' if self.total else ''} {unit}"


OnHeadway = Callable[[Headway], None]


class Interval(BaseModel):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class CalibrationBin(BaseModel):
    """States with similar predicted values, and what followed them."""

    predicted: float = Field(description="The mean value predicted by fits that left these episodes out.")
    realised: float = Field(description="The mean discounted return. Where the log stops, the prediction completes it.")
    std_error: float = Field(description="The standard error of `realised` less `predicted`.")
    rows: int


class Calibration(BaseModel):
    """Predicted against realised returns of the logged policy."""

    bins: list[CalibrationBin] = Field(description="From the lowest predictions to the highest.")
    observed_share: float = Field(
        description="How much of the discounted future the log shows, from 0 to 1. The rest of `realised` is predicted."
    )
    memory: float | None = Field(
        description="The correlation of a step's surprise (its TD error) with the surprises before it in the episode. "
        "It is near 0 where the state holds all that matters, and null without consecutive steps."
    )
    state_misses_something: bool = Field(description="Whether `memory` is too large to be chance, and to be ignored.")


class BacktestBin(BaseModel):
    """A tenth of the episodes, with their means."""

    forecast: float
    actual: float
    naive: float
    episodes: int


class Backtest(BaseModel):
    """A forecast of the log's last steps by a fit that saw none of them, for the episodes that were going by then."""

    steps: int
    episodes: int
    forecast: Interval = Field(description="The total that was forecast, with an interval for the actual one.")
    actual: float = Field(description="The total that was earned, discounted as values are.")
    naive: float = Field(description="The total if each episode's steps before the cut had come again.")
    error: float = Field(description="The root mean squared error of an episode's forecast.")
    naive_error: float = Field(description="The same for the naive forecast.")
    deciles: list[BacktestBin] = Field(description="From the lowest forecasts to the highest.")
    miss: float = Field(
        description="0 if the interval holds the actual total. Otherwise the error as a share of the forecast, "
        "which `policy_value` and the standard errors of the latest rows then allow for."
    )


class Overlap(BaseModel):
    """How much of the log bears on the policy that was evaluated."""

    effective_rows: float = Field(description="The number of equally weighted rows that would tell as much.")
    effective_share: float = Field(description="`effective_rows` over the number of transitions.")
    uncovered: float = Field(description="The share of the policy's discounted visits that the log hardly covers.")


class CrossCheck(Interval):
    """The policy's value by an estimator that rests on the logged propensities."""

    method: Literal["weighted_importance_sampling", "doubly_robust"]
    agrees: bool = Field(description="Whether its distance from `policy_value` is within their joint uncertainty.")


class Comparison(BaseModel):
    """Two policies on one outcome, in one segment."""

    policy: str = Field(description="`policy` for the job's own, or an alternative's name.")
    baseline: str = Field(description="An alternative's name, or `logged`.")
    outcome: str = Field(description="The column that is totalled.")
    segment: dict[str, str | None] = Field(description="Empty for everyone, or a column and its value.")
    value: Interval = Field(description="The policy's.")
    baseline_value: Interval
    difference: Interval = Field(description="`value` less `baseline_value`, with a paired interval.")
    episodes_to_settle: int | None = Field(description="As the model's own, for this difference.")


class Ranking(BaseModel):
    """Which policy does best on the reward, by the goal."""

    segment: dict[str, str | None]
    best: str
    tied: list[str] = Field(description="Those that cannot be told from it, allowing for the number of comparisons.")


class BudgetUse(BaseModel):
    """What the policy makes of one action's budget."""

    action: str
    budget: float
    used: float = Field(description="The action's share of the policy's discounted steps.")
    value_of_a_point: float = Field(
        description="How far `policy_value` would move with 0.01 more of budget. 0 where the budget does not bind."
    )


class ColumnStrength(BaseModel):
    """A logged column, measured as `robustness` measures a hidden cause."""

    column: str
    strength: float


class Experiment(Rule):
    """An action that the policy takes, and states in which the log hardly tries it."""

    share: float = Field(description="Of the policy's discounted steps.")


class Findings(Warned):
    """A policy's value, and how far to trust it."""

    policy_value: Interval = Field(description="The mean value of the start states under the policy.")
    logged_value: Interval | None = Field(
        default=None, description="For any other policy: the value of the logged one."
    )
    lift: Interval | None = Field(
        default=None, description="`policy_value` less `logged_value`, with a paired interval."
    )
    stop_reason: StopReason
    reward_by_step: list[float] = Field(
        default_factory=list,
        description="With a horizon: the expected reward of each step, discounted, so that they sum to `policy_value`.",
    )
    history: list[str] = Field(
        default_factory=list, description="What is remembered of an episode's earlier rows. Empty if nothing is."
    )
    importance: dict[str, float] = Field(
        default_factory=dict,
        description="Each state column's share of the variation in value, largest first. The shares sum to 1, "
        "or are all 0 where every state has the same value.",
    )
    calibration: Calibration | None = Field(
        default=None, description="For a dataset: the check against realised returns."
    )
    backtest: Backtest | None = Field(
        default=None, description="For events, and for the logged policy with a horizon, where the log is long enough."
    )
    overlap: Overlap | None = Field(default=None, description="For a policy other than the logged one.")
    cross_checks: list[CrossCheck] = Field(default_factory=list, description="Where the log has propensities.")
    action_shares: dict[str, float] = Field(
        default_factory=dict, description="Each action's share of the policy's discounted steps."
    )
    choice_importance: dict[str, float] = Field(
        default_factory=dict,
        description="Each state column's share of what drives the policy's choice of action, largest first. The "
        "shares sum to 1, or are all 0 where no column does.",
    )
    rules: RulesPolicy | None = Field(default=None, description="With `depth`: the tree, as a policy to submit again.")
    budgets: list[BudgetUse] = Field(default_factory=list, description="With `budget`.")
    comparisons: list[Comparison] = Field(
        default_factory=list,
        description="With `alternatives`, `outcomes` or `segments`: each pair of policies, outcome and segment.",
    )
    rankings: list[Ranking] = Field(default_factory=list, description="With comparisons: everyone, then each segment.")
    robustness: float | None = Field(
        default=None,
        description="With a lift: the share of the unexplained variation in both actions and outcomes that an "
        "unlogged cause would have to explain to erase it.",
    )
    strongest_column: ColumnStrength | None = Field(
        default=None, description="The state column that does most to both actions and outcomes, for scale."
    )
    episodes_to_settle: int | None = Field(
        default=None,
        description="Where the lift's interval holds 0: about how many more episodes (or independent rows) would "
        "settle its sign, if it is as estimated.",
    )
    experiments: list[Experiment] = Field(
        default_factory=list, description="Where overlap is thin: which actions to try, and in which states."
    )
    error_bound: float | None = Field(
        default=None, description="For an exact solution: the most by which any value is off."
    )
    settings: dict[str, float] = Field(default_factory=dict, description="What was chosen from the data.")
