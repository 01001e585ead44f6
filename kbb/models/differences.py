"""The difference between the values of two models that were fitted apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from kbb.models.summary import ModelSummary
from kbb.question import LoggedPolicy
from kbb.report import Interval


@dataclass(frozen=True)
class Difference:
    interval: Interval
    paired: bool  # otherwise the interval is wide enough for any correlation of the two errors
    changed: list[str]  # the parts of the question that differ, such as "policy" and "gamma"


def difference(model: ModelSummary, baseline: ModelSummary, same_data: bool) -> Difference:
    """The model's value less the baseline's. Policies on the same rows share most of their error, which lifts omit."""
    ours, theirs = _parts(model), _parts(baseline)
    changed = ["data"] * (not same_data) + [part for part in ours if ours[part] != theirs[part]]
    if changed == ["policy"]:
        none = Interval(estimate=0, low=0, high=0)
        lifts = [none if isinstance(each.question.policy, LoggedPolicy) else each.lift for each in (model, baseline)]
        if lifts[0] and lifts[1]:
            return Difference(_less(lifts[0], lifts[1]), none in lifts, changed)
    return Difference(_less(model.policy_value, baseline.policy_value), False, changed)


def _parts(summary: ModelSummary) -> dict[str, Any]:
    asked = summary.question
    parts = {name: getattr(asked, name) for name in ("policy", "method", "gamma", "goal")}
    roles = asked.columns.model_dump(exclude={"action", "continuous_action"})  # the logged policy needs neither
    return parts | {"roles": roles, "horizon": asked.options.horizon}


def _less(one: Interval, other: Interval) -> Interval:
    """The standard error of a difference is at most the sum of the two."""
    return Interval(estimate=one.estimate - other.estimate, low=one.low - other.high, high=one.high - other.low)
