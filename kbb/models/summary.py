"""What a model says about itself, as data and as text."""

from __future__ import annotations

import math
import textwrap
from itertools import groupby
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
        for check in self.cross_checks:
            verdict = "agrees" if check.agrees else "disagrees"
            lines[check.method.replace("_", " ").capitalize()] = f"{_interval(check)}; {verdict}"
        if len(self.importance) > 1:
            lines["Columns that matter"] = _leading(self.importance)
        lines |= self._decision_lines()
        width = max(map(len, lines)) + 2
        warnings = [textwrap.fill(f"Warning: {text}", 100, subsequent_indent="  ") for text in self.warnings]
        indent = "\n" + " " * width
        named = [f"{name:{width}}" + text.replace("\n", indent) for name, text in lines.items()]
        return "\n".join(named + _comparison_table(self) + warnings)

    def _decision_lines(self) -> dict[str, str]:
        lines = {
            "Goal": "minimise" * (self.question.goal == "minimise"),
            "Actions": _leading(self.action_shares),
            "Columns behind the choice": _leading(self.choice_importance) * (len(self.state) > 1),
            "Rules": str(self.rules or ""),
            "Budget": "\n".join(
                f"{use.action} takes {use.used:.1%} of the steps, of {use.budget:.1%}; "
                f"one more point would move the value by {use.value_of_a_point:,.3g}"
                for use in self.budgets
            ),
            "Try in the next log": "\n".join(
                f"{each.action} {'where ' + each.where if each.when else 'anywhere'} "
                f"({each.share:.0%} of the policy's steps)"
                for each in self.experiments
            ),
        }
        if self.robustness is not None:
            lines["Robustness"] = f"a hidden cause of strength {self.robustness:.1%} could erase the lift"
            if column := self.strongest_column:
                lines["Robustness"] += f"; {column.column} has {column.strength:.1%}"
        if self.episodes_to_settle:
            units = "episodes" if self.data and self.data.episodes else "rows"
            lines["To settle the lift"] = f"about {self.episodes_to_settle:,} more {units}"
        return {name: text for name, text in lines.items() if text}


def _leading(shares: dict[str, float]) -> str:
    leading = sorted(shares.items(), key=lambda each: -each[1])[:5]
    return ", ".join(f"{name} {share:.0%}" for name, share in leading if share)


def _comparison_table(summary: ModelSummary) -> list[str]:
    """For each outcome and segment, each policy's value and its difference from the last, which is the logged one."""
    if not summary.comparisons:
        return []
    last, reward = summary.comparisons[-1].baseline, summary.comparisons[0].outcome
    rankings = {str(ranking.segment): ranking for ranking in summary.rankings}
    table = [("", "Value (95% interval)", f"Less {last}", "")]
    against_last = [row for row in summary.comparisons if row.baseline == last]
    for (outcome, segment), rows in groupby(against_last, lambda row: (row.outcome, row.segment)):
        ranking = rankings[str(segment)]
        marks = dict.fromkeys(ranking.tied, "not shown to be worse") | {ranking.best: "best"}
        marks = marks if outcome == reward else {}
        heading = [outcome, *(f"{name} {value or 'empty'}" for name, value in segment.items())]
        table.append((", ".join(heading), "", "", ""))
        for row in rows:
            table.append((f"  {row.policy}", _range(row.value), _range(row.difference), marks.get(row.policy, "")))
        table.append((f"  {last}", _range(row.baseline_value), "", marks.get(last, "")))
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return ["", *("".join(map(str.ljust, row, widths)).rstrip() for row in table), *[""] * bool(summary.warnings)]


def _range(interval: Interval) -> str:
    estimate, low, high = figures(interval)
    return estimate if low == high else f"{estimate} ({low} to {high})"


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
