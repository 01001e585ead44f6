"""From transitions to a fit, with all that tells the user how far to trust it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kbb.core.estimates import Estimate
from kbb.core.objective import Objective
from kbb.core.results import Chooser, Estimator, Evaluation, Log
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.estimators.crossfit import cross_fitted
from kbb.estimators.edges import find_edge
from kbb.estimators.fallback import as_logged
from kbb.estimators.setup import STORED_ROWS
from kbb.estimators.tabular.states import is_finite
from kbb.functions.encoding import Encoding
from kbb.functions.predictor import Predictor
from kbb.functions.stages import Stages
from kbb.history.estimators import estimator_for
from kbb.question import Question
from kbb.report import Caveat, Findings
from kbb.threads import meanwhile
from kbb.trust.backtest import backtest, widen
from kbb.trust.borrowed import retested
from kbb.trust.calibration import calibrate
from kbb.trust.cross_checks import cross_check_warnings, cross_checks
from kbb.trust.importance import importance
from kbb.trust.overlap import overlap, overlap_warnings

FEW_TRANSITIONS = 30
UNLIKE_ITS_HALVES = 0.03  # of the lift: a standard error for how the served policy differs from those that were tested


class Answer(NamedTuple):
    """A question about the rows, its fit, and the estimate that is reported."""

    asked: Transitions
    evaluation: Evaluation
    estimate: Estimate


class Whole(NamedTuple):
    """A log too large to hold, of which the transitions that are studied are a random sample of episodes."""

    estimator: Estimator  # which solves on all its rows
    transitions: int
    unmatched: int


@dataclass(frozen=True)
class Study:
    evaluation: Evaluation
    findings: Findings
    asked: Transitions  # with the policy that was evaluated
    chooser: Chooser | None  # that policy, where it was searched for
    stages: Stages | None
    estimate: Estimate  # behind `policy_value`
    baseline: Answer | None  # behind `logged_value`


def study(
    data: Transitions,
    question: Question,
    encoding: Encoding,
    rng: np.random.Generator,
    log: Log,
    logged: Transitions | None = None,
    estimator: Estimator | None = None,
    chosen_by: Predictor | None = None,
    whole: Whole | None = None,
) -> Study:
    """`logged` is the same rows' question about the logged policy, where that is not simply `data.as_logged()`.

    `estimator` replaces the method's own for the policy that was asked about, as a search within limits does.
    `chosen_by` is the model that learned the policy, if it did so from these same rows.
    """
    objective = Objective(question.options.horizon)
    data, logged = replace(data, objective=objective), logged and replace(logged, objective=objective)
    events = question.columns.layout == "events"
    estimator = whole.estimator if whole else estimator
    free, estimator, search = estimator is None, estimator or estimator_for(data, question, encoding, rng), None
    on_policy, optimal = logged is None and data.action is None, data.action is not None and data.target is None
    small = not (on_policy or whole) and len(data) <= STORED_ROWS  # two large fits at once would double the memory
    with meanwhile(lambda: _baseline(logged or data.as_logged(), question, encoding, whole), small) as logged_answer:
        if optimal:
            search = estimator.optimise(data, log)
            result, asked = search.evaluation, data.following(search.target)
        else:
            result, asked = estimator.evaluate(data, log), data
        if not question.compares:  # a large log's basis would stay in memory through the next fit
            result = replace(result, again=None)
        baseline, lacking = (None, []) if on_policy else logged_answer()
    estimate, caveats = cross_fitted(data, search) if search else (result.with_errors(data), [])
    caveats += lacking
    if chosen_by and not search:
        result, estimate = retested(data, result, chosen_by, question, encoding)
    if search and baseline and not is_finite(data):
        unlike = UNLIKE_ITS_HALVES * (estimate.value - baseline.estimate.value)
        estimate = replace(estimate, bias_allowance=float(np.hypot(estimate.bias_allowance, unlike)))
    if (
        search
        and data.n_actions > 1
        and baseline
        and estimate.value < baseline.estimate.value
        and getattr(question.options, "cautious", False)
    ):
        fallback = as_logged(data, estimator, rng) if free else None
        caveats.append(_losing(estimate - baseline.estimate, free, fallback is not None))
        if fallback:
            search = fallback
            result, asked, estimate = search.evaluation, data.following(search.target), baseline.estimate
    shares = importance(asked, result, encoding.names, rng)
    findings = Findings(
        policy_value=estimate.interval(),
        stop_reason=result.stop_reason,
        reward_by_step=result.by_step,
        importance=shares,
        cross_checks=[] if optimal or objective.horizon else cross_checks(data, result, estimate),
        settings=result.settings,
    )
    findings.warn(*result.caveats, *caveats)
    if on_policy:
        findings.calibration = calibrate(data, result)
        if objective.horizon or events:
            findings.backtest = backtest(data, lambda past: estimator_for(past, question, encoding, rng, served=False))
            widen(findings)
    else:
        findings.overlap = overlap(result, whole.transitions if whole else 0)
    if baseline:  # only the logged policy's returns are in the log, so the calibration is its own
        findings.logged_value, findings.lift = baseline.estimate.interval(), (estimate - baseline.estimate).interval()
        findings.calibration = calibrate(baseline.asked, baseline.evaluation)
    findings.warn(*([] if events else _edge_warnings(data, encoding.names, whole)))
    findings.warn(*_warnings(findings, len(data), optimal))
    stages = Stages.of(objective, result.stages, search.stages if search else []) if result.stages else None
    return Study(result, findings, asked, search.chooser if search else None, stages, estimate, baseline)


def _baseline(
    logged: Transitions, question: Question, encoding: Encoding, whole: Whole | None
) -> tuple[Answer | None, list[Caveat]]:
    """The logged policy's value, from the seed's first random numbers, just as a job about that policy finds it."""
    rng = np.random.default_rng(question.seed)
    estimator = whole.estimator if whole else estimator_for(logged, question, encoding, rng, served=False)
    try:
        result = estimator.evaluate(logged, Log())
    except InputError as error:
        return None, [Caveat("no_lift", f"There is no lift, because the logged policy has no value. {error.detail}")]
    return Answer(logged, result, result.with_errors(logged)), []


def _losing(lift: Estimate, free: bool, replaced: bool) -> Caveat:
    found = (
        f"On episodes that did not choose it, the best policy found earns {-lift.value:.3g} less than the logged one"
    )
    done = "so this model keeps to the logged policy" if replaced else "which the limits that were set may not allow"
    if free and not replaced:
        done = "so keep to the logged policy. This model cannot serve it, as a prediction always draws the same action"
    return Caveat("no_better_policy", f"{found}, {done}.")


def _edge_warnings(data: Transitions, columns: list[str], whole: Whole | None) -> Iterator[Caveat]:
    finite = is_finite(data)
    for column in [] if finite else np.flatnonzero(np.isfinite(find_edge(data).limits).any(0)):
        assumed = "Values assume that things go on as they do at that edge."
        yield Caveat("past_the_edge", f"{columns[column]!r} runs past the edge of the log. {assumed}")
    if unmatched := whole.unmatched if whole else 0 if data.unmatched is None else data.unmatched.sum():
        yield Caveat(
            "endings_corrected",
            f"In the log's last period {unmatched:,} episodes end, and those that go on have no next state. "
            "Those endings were given no weight, as they would overstate the rate of endings.",
        )


def _warnings(findings: Findings, transitions: int, optimal: bool) -> Iterator[Caveat]:
    yield from cross_check_warnings(findings.cross_checks)
    yield from overlap_warnings(findings.overlap) if findings.overlap else []
    if findings.stop_reason == "iteration_limit":
        yield Caveat(
            "iteration_limit",
            "The search stopped at its iteration limit while the policy was still changing, so a better one may exist."
            if optimal
            else "The fit stopped at its iteration limit before it converged, so the values may be off by more than "
            "the interval shows. Raise `rounds` in the options.",
        )
    if findings.calibration and findings.calibration.state_misses_something:
        yield Caveat(
            "state_misses_something",
            "The state seems to miss something: how an episode has gone so far predicts its returns beyond what the "
            "fitted values do. Unless `options.history` is false, kbb uses what it can of that; a column that tells "
            "kinds of episodes apart, such as a segment, may hold more.",
        )
    if transitions < FEW_TRANSITIONS:
        yield Caveat("few_rows", f"With so few transitions ({transitions}), the interval is only a rough guide.")
