"""What a model says about itself, as data and as text."""

from __future__ import annotations

import math
import textwrap
from typing import Literal

from pydantic import BaseModel, Field

from kbb.data.usage import Usage
from kbb.options import Method
from kbb.question import Question
from kbb.report import CORRECTIONS, Findings, Interval


class StateColumn(BaseModel):
    """One column of a state, as a prediction must supply it."""

    name: str
    type: Literal["number", "category"]
    typical: str | float | None = Field(description="The median, or the commonest label.")
    labels: list[str] = Field(default_factory=list, description="A category's labels, up to the first 200.")


class ModelSummary(Findings):
    """A model's answer, and what it was asked."""

    gamma: float
    method: Method
    question: Question = Field(description="The question, with every default filled in.")
    iterations: int
    data: Usage | None = Field(description="What was used of the dataset. Null for a spec.")
    state: list[str] = Field(description="The state columns, which every prediction supplies.")
    state_columns: list[StateColumn] = Field(description="The same columns, described.")
    policy_columns: list[str] = Field(description="Further columns that a prediction supplies, for the policy to read.")
    actions: list[str] = Field(description="The actions, in the order of `q`. Empty if the model has no Q.")

    @property
    def concerns(self) -> list[str]:
        """The warnings that are a reason for care."""
        return [text for code, text in self.caveats if code not in CORRECTIONS]

    def __str__(self) -> str:
        policy = self.question.policy.kind if self.question.policy else "given"
        lines = {f"Value of the {policy} policy": _interval(self.policy_value)}
        if self.logged_value and self.lift:
            lines |= {"Value of the logged policy": _interval(self.logged_value), "Lift": _interval(self.lift)}
        if horizon := self.question.options.horizon:
            lines["Horizon"] = "the next step" if horizon == 1 else f"the next {horizon:,} steps"
        if self.error_bound is not None:
            lines["Error bound"] = f"{self.error_bound:.2g}"
        stop = self.stop_reason.replace("_", " ")
        lines["Method"] = f"{self.method} at gamma {self.gamma:g}; stopped at iteration {self.iterations}: {stop}"
        if self.data:
            lines["Data"] = _usage(self.data)
        if self.data is None:
            lines["The value is that of"] = "the spec's start states"
        elif self.data.roles:
            lines |= {"Read as": f"{self.data.layout}; {self.data.roles}", "The value is that of": self.data.value_of}
        if self.history:
            lines["History"] = "an episode's earlier rows inform its value"
        if test := self.backtest:
            lines["Backtest"] = (
                f"last {test.steps:,} steps of {test.episodes:,} episodes: forecast {test.forecast.estimate:,.6g}, "
                f"actual {test.actual:,.6g}, naive {test.naive:,.6g}"
            )
        if self.overlap:
            lines["Overlap"] = (
                f"{self.overlap.effective_rows:,.0f} effective rows; "
                f"{self.overlap.uncovered:.0%} of the policy's visits are hardly covered"
            )
        if len(self.importance) > 1:
            leading = list(self.importance.items())[:5]
            lines["Columns that matter"] = ", ".join(f"{name} {share:.0%}" for name, share in leading)
        width = max(map(len, lines)) + 2
        warnings = [textwrap.fill(f"Warning: {text}", 100, subsequent_indent="  ") for text in self.warnings]
        return "\n".join([f"{name:{width}}{text}" for name, text in lines.items()] + warnings)


def figures(interval: Interval) -> tuple[str, str, str]:
    """The estimate and both ends, to the digits that the interval's width leaves meaningful."""
    width = interval.high - interval.low
    has_width = max(1e-12, 1e-6 * abs(interval.estimate)) < width < math.inf
    form = f",.{max(0, 2 - math.floor(math.log10(width)))}f" if has_width else ",.7g"
    return format(interval.estimate, form), format(interval.low, form), format(interval.high, form)


def _interval(interval: Interval) -> str:
    estimate, low, high = figures(interval)
    return estimate if low == high else f"{estimate} (95% interval {low} to {high})"


def _usage(usage: Usage) -> str:
    episodes = f" in {usage.episodes:,} episodes" if usage.episodes else ""
    return f"{usage.transitions:,} transitions{episodes}; {usage.terminals:,} endings, {usage.cut_offs:,} cut-offs"
