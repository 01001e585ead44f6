"""The methods that see only samples of a spec, measured against its true values."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.core.results import Log, Result
from kbb.estimators import textbook
from kbb.functions.textbook import Combination
from kbb.mdp.exact import DEFAULT
from kbb.mdp.task import Task, V, relative_error
from kbb.mdp.trail import OnIteration
from kbb.options import FviOptions, KbbOptions, SampledOptions
from kbb.question import OptimalPolicy, Question
from kbb.report import Findings, Interval
from kbb.trust.study import study

NOTABLE_ERROR = 0.05


def fit(task: Task[V], question: Question, on_iteration: OnIteration) -> tuple[Result, Findings]:
    """The method as it runs on a dataset, on one sample."""
    assert isinstance(question.options, SampledOptions)
    rng, encoding = np.random.default_rng(question.seed), task.encoding
    log = _log(task, task.solve(DEFAULT.tolerance, DEFAULT.rounds).values, on_iteration)
    result, findings = study(
        task.sample(question.options.samples, rng),
        question.options,
        optimal=isinstance(question.policy, OptimalPolicy) and bool(encoding.actions),
        columns=encoding.names,
        actions=encoding.actions,
        rng=rng,
        log=log,
        describe=encoding.describe,
    )
    if log.rows and (error := log.rows[-1].true_error or 0) > NOTABLE_ERROR:
        findings.warnings.append(
            f"The fitted values are {error:.0%} off the true ones. Raise `samples` in the options, or use the method "
            "`exact`."
        )
    # These compare with the policy that logged the data, which here is only a way to draw samples.
    unasked = dict.fromkeys(["logged_value", "lift", "calibration", "overlap"])
    return task.adopt(result), findings.model_copy(update=unasked)


def fit_textbook(task: Task[V], question: Question, on_iteration: OnIteration) -> tuple[Result, Findings]:
    """The paper's algorithm, which estimates no interval of its own: the one here is the distance from the truth."""
    options, rng = question.options, np.random.default_rng(question.seed)
    assert isinstance(options, KbbOptions | FviOptions)
    truth = task.solve(DEFAULT.tolerance, DEFAULT.rounds)
    run = textbook.krylov_bellman_boosting if isinstance(options, KbbOptions) else textbook.fitted_value_iteration
    log = _log(task, truth.values, on_iteration)
    result = run(lambda: task.sample(options.samples, rng, chain=True), options.rounds, log)
    margin = abs(result.estimate - task.policy_value(truth.values)) + truth.error_bound
    findings = Findings(
        policy_value=Interval(estimate=result.estimate, low=result.estimate - margin, high=result.estimate + margin),
        stop_reason=result.stop_reason,
        warnings=[
            f"The textbook form has no stopping rule. After its {options.rounds} rounds the true error is "
            f"{log.rows[-1].true_error:.2%}, and the interval is drawn to reach the true value."
        ],
    )
    assert isinstance(result.value, Combination)
    error = np.sqrt(task.probe[1] @ (task.estimates(result.value) - task.at_probe(truth.values)) ** 2)
    return replace(result, value=replace(result.value, error=float(error))), findings


def _log(task: Task[V], truth: V, on_iteration: OnIteration) -> Log:
    target, weights = task.at_probe(truth), task.probe[1]
    return Log(on_iteration, lambda value: relative_error(task.estimates(value), target, weights))
