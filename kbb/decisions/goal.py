"""The policy that minimises a cost is the one that maximises its negative. This turns such an answer back."""

from __future__ import annotations

from dataclasses import replace

from kbb.core.results import Evaluation, Log
from kbb.functions.costs import Negated
from kbb.functions.stages import Stages
from kbb.report import Findings, Interval


def negating_log(log: Log) -> Log:
    """A log whose rows reach `log` with their values negated."""
    return Log(lambda row: log.add(row.model_copy(update={"policy_value": row.policy_value and -row.policy_value})))


def negated_findings(findings: Findings) -> Findings:
    findings = findings.model_copy(deep=True)
    for field in ("policy_value", "logged_value", "lift"):
        if found := getattr(findings, field):
            setattr(findings, field, Interval(estimate=0 - found.estimate, low=0 - found.high, high=0 - found.low))
    findings.reward_by_step = [0 - reward for reward in findings.reward_by_step]
    if findings.calibration:
        findings.calibration.bins.reverse()
        for each in findings.calibration.bins:
            each.predicted, each.realised = 0 - each.predicted, 0 - each.realised
    return findings


def negated_evaluation(result: Evaluation) -> Evaluation:
    return replace(
        result,
        value=Negated(result.value),
        estimate=-result.estimate,
        q=-result.q,
        td_errors=-result.td_errors,
        influence=-result.influence,
        held_out=-result.held_out,
        by_step=[-reward for reward in result.by_step],
        stages=list(map(Negated, result.stages)),
        again=None,
    )


def negated_stages(stages: Stages | None) -> Stages | None:
    return stages and replace(stages, values=list(map(Negated, stages.values)))
