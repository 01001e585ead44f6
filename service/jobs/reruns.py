"""A fit's question asked again of another dataset, and what that moved."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from kbb.question import Strict
from kbb.report import Interval


class RerunOptions(Strict):
    """Where to ask the question again."""

    dataset: str = Field(description="The id of a dataset, usually one that was appended to the job's own.")


class Figures(BaseModel):
    """The main answers of a fit."""

    policy_value: Interval
    lift: Interval | None
    rows: int
    episodes: int
    warning_codes: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Figures:
        return cls.model_validate(summary["data"] | summary)


class Moved(BaseModel):
    """The new answers less the earlier ones."""

    policy_value: float
    beyond_interval: bool = Field(description="Whether the new `policy_value` lies outside the earlier interval.")
    lift: float | None
    rows: int
    episodes: int
    new_warnings: list[str] = Field(description="The codes of warnings that the earlier fit did not give.")
    cleared_warnings: list[str] = Field(description="The codes of warnings that only the earlier fit gave.")


class Rerun(BaseModel):
    """The earlier job, whose answers are kept here even if it or its model is deleted."""

    job: str
    before: Figures
    after: Figures | None = Field(default=None, description="Once this job has succeeded.")
    moved: Moved | None = Field(default=None, description="Once this job has succeeded.")

    def finished(self, summary: dict[str, Any]) -> Rerun:
        before, after = self.before, Figures.of(summary)
        moved = Moved(
            policy_value=after.policy_value.estimate - before.policy_value.estimate,
            beyond_interval=not before.policy_value.low <= after.policy_value.estimate <= before.policy_value.high,
            lift=after.lift.estimate - before.lift.estimate if after.lift and before.lift else None,
            rows=after.rows - before.rows,
            episodes=after.episodes - before.episodes,
            new_warnings=sorted({*after.warning_codes} - {*before.warning_codes}),
            cleared_warnings=sorted({*before.warning_codes} - {*after.warning_codes}),
        )
        return self.model_copy(update={"after": after, "moved": moved})
