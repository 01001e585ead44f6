"""The methods that use a spec's own probabilities: `exact`, and `vi` (value iteration).

Value iteration's log needs the true values, so those are solved for first. Its distance from them, plus their own
bound, is then its error bound and its stopping rule, with or without a discount. It also stops where only rounding
still moves the values.
"""

from __future__ import annotations

import math
from dataclasses import replace

from kbb.core.results import Log
from kbb.mdp.horizon import Induction, backward_induction
from kbb.mdp.task import Answer, Solution, Task, V, relative_error
from kbb.mdp.trail import Measure, Trail
from kbb.options import ExactOptions
from kbb.report import Caveat, Findings, Interval, StopReason

DEFAULT = ExactOptions.model_validate({})
VI_SPACING = 0.01
EXACT_SPACING = 0.2  # each of these rows holds a value for every state until the end
NEGLIGIBLE = 1e-6  # an error bound, as a share of the values, that deserves no warning


def exact(task: Task[V], options: ExactOptions, log: Log) -> tuple[Answer, Findings]:
    trail: Trail[V] = Trail(log, EXACT_SPACING, preview=task.policy_value)
    induction = backward_induction(task, options.horizon) if options.horizon else None
    if induction:
        following, truth = induction.following, induction.solution
        trail.add(truth.values, 0.0)
    else:
        truth = task.solve(options.tolerance, options.rounds, trail)
        following = truth.values
    reference = truth if truth.finished else task.solve(options.tolerance, DEFAULT.rounds)
    trail.publish(_measure(task, reference.values), last=True)
    return _answer(task, following, reference, options, "solved" if truth.finished else "iteration_limit", induction)


def value_iteration(task: Task[V], options: ExactOptions, log: Log) -> tuple[Answer, Findings]:
    horizon = options.horizon
    induction = backward_induction(task, horizon) if horizon else None
    truth = induction.solution if induction else task.solve(options.tolerance / 100, DEFAULT.rounds)
    close_enough = options.tolerance - truth.error_bound
    trail: Trail[V] = Trail(log, VI_SPACING)
    measure, values, done = _measure(task, truth.values), task.first(horizon), False
    for step in range(1, options.rounds + 1):
        following, values = values, task.backup(values)
        change = task.distance(values, following)
        trail.add(values, change)
        trail.publish(measure)
        if horizon:
            done = step == horizon
        else:
            done = task.distance(values, truth.values) <= close_enough or change <= task.rounding(values)
        if done:
            break
    trail.publish(measure, last=True)
    return _answer(task, following, truth, options, "converged" if done else "iteration_limit", induction)


def _measure(task: Task[V], truth: V) -> Measure[V]:
    target, weights = task.at_probe(truth), task.probe[1]
    return lambda values: (task.policy_value(values), relative_error(task.at_probe(values), target, weights))


def _answer(
    task: Task[V],
    following: V,
    truth: Solution[V],
    options: ExactOptions,
    stop_reason: StopReason,
    induction: Induction[V] | None,
) -> tuple[Answer, Findings]:
    result, values = task.result(following, settled=stop_reason != "iteration_limit")
    estimate, distance = task.policy_value(values), task.distance(values, truth.values)
    bound = distance + truth.error_bound
    margin = bound if math.isfinite(bound) else distance
    findings = Findings(
        policy_value=Interval(estimate=estimate, low=estimate - margin, high=estimate + margin),
        stop_reason=stop_reason,
        error_bound=bound if math.isfinite(bound) else None,
    )
    if induction and stop_reason != "iteration_limit":
        result, findings.reward_by_step = replace(result, stages=induction.stages(task)), induction.by_step(task)
    if stop_reason == "iteration_limit":
        findings.warn(
            Caveat(
                "iteration_limit",
                f"The run stopped at its limit of {options.rounds:,} iterations before it converged, and values may be "
                f"off by {margin:.3g}. Raise `rounds` in the options.",
            )
        )
    elif bound > max(options.tolerance, NEGLIGIBLE * task.distance(values, task.first(horizon=1))):
        effect = f"values may be off by {bound:.3g}" if math.isfinite(bound) else "the error cannot be bounded"
        findings.warn(
            Caveat(
                "rounding",
                "The values satisfy the Bellman equation to within rounding. But episodes can last so many steps that "
                f"rounding adds up, so {effect}. A smaller gamma gives a tight bound.",
            )
        )
    return result, findings
