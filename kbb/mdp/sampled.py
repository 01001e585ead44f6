"""The methods that see only samples of a spec, measured against its true values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from kbb.core.results import Log
from kbb.estimators import textbook
from kbb.mdp.exact import DEFAULT
from kbb.mdp.horizon import backward_induction, staged
from kbb.mdp.task import Answer, Solution, Task, V, relative_error
from kbb.options import SampledOptions
from kbb.question import Question
from kbb.report import Caveat, Findings, Interval
from kbb.trust.study import study

NOTABLE_ERROR = 0.05


def fit(task: Task[V], question: Question, log: Log) -> tuple[Answer, Findings]:
    """The method as it runs on a dataset, on one sample."""
    assert isinstance(question.options, SampledOptions)
    rng = np.random.default_rng(question.seed)
    _measure_against_truth(task, log, question.options.horizon)
    data = task.sample(question.options.samples, rng)
    found = study(data, question, task.encoding, rng, log)
    if found.stages and log.rows[-1].policy_value != found.evaluation.estimate:
        # The rows so far are of a fit in which a discount stood in for the horizon.
        residual = float(np.sqrt(np.mean(found.evaluation.td_errors**2)))
        row = log.row(len(log.rows) + 1, len(data), residual, found.evaluation.estimate)
        log.add(row.model_copy(update={"true_error": log.true_error and log.true_error(found.evaluation.value)}))
    if log.rows and (error := log.rows[-1].true_error or 0) > NOTABLE_ERROR:
        remedy = "Raise `samples` in the options, or use the method `exact`."
        found.findings.warn(Caveat("true_error", f"The fitted values are {error:.0%} off the true ones. {remedy}"))
    # These compare with the policy that logged the data, which here is only a way to draw samples.
    unasked = dict.fromkeys(["logged_value", "lift", "calibration", "overlap"])
    answer = task.adopt(Answer(found.evaluation.value, found.chooser))
    if found.stages:
        steps = found.stages.steps
        answer = replace(answer, stages=staged(steps, [task.adopt(Answer(*found.stages.at(h))) for h in steps]))
    return answer, found.findings.model_copy(update=unasked)


def fit_textbook(task: Task[V], question: Question, log: Log) -> tuple[Answer, Findings]:
    """The paper's algorithm, which estimates no interval of its own: the one here is the distance from the truth."""
    options: Any = question.options
    rng, truth = np.random.default_rng(question.seed), _measure_against_truth(task, log)
    weigh = textbook.lstd if question.method == "kbb" else textbook.unit_weights
    value = textbook.algorithm_1(lambda: task.sample(options.samples, rng, chain=True), options.rounds, log, weigh)
    estimate = log.rows[-1].policy_value or 0.0
    margin = abs(estimate - task.policy_value(truth.values)) + truth.error_bound
    interval = Interval(estimate=estimate, low=estimate - margin, high=estimate + margin)
    findings = Findings(policy_value=interval, stop_reason="iteration_limit")
    text = (
        f"The textbook form has no stopping rule. After its {options.rounds} rounds the true error is "
        f"{log.rows[-1].true_error:.2%}, and the interval is drawn to reach the true value."
    )
    findings.warn(Caveat("iteration_limit", text))
    error = np.sqrt(task.probe[1] @ (task.estimates(value) - task.at_probe(truth.values)) ** 2)
    return Answer(replace(value, error=float(error)), None), findings


def _measure_against_truth(task: Task[V], log: Log, horizon: int | None = None) -> Solution[V]:
    truth = backward_induction(task, horizon).solution if horizon else task.solve(DEFAULT.tolerance, DEFAULT.rounds)
    target, weights = task.at_probe(truth.values), task.probe[1]
    log.true_error = lambda value: relative_error(task.estimates(value), target, weights)
    return truth
