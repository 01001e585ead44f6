"""From transitions to a fit, with all that tells the user how far to trust it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.results import Log, Result
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.estimators import fitted
from kbb.estimators.finite.gaps import Names
from kbb.estimators.finite.solver import FiniteSolver
from kbb.estimators.finite.states import is_finite
from kbb.options import FviOptions, LstdOptions, Options
from kbb.report import Findings
from kbb.trust.bounds import check_bounds
from kbb.trust.calibration import calibrate
from kbb.trust.cross_checks import cross_check_warnings, cross_checks
from kbb.trust.crossfit import Solver, cross_fit, pooled
from kbb.trust.importance import importance
from kbb.trust.intervals import Estimate, policy_estimate
from kbb.trust.overlap import overlap, overlap_warnings

FEW_TRANSITIONS = 30


def study(
    data: Transitions,
    options: Options,
    *,
    optimal: bool,
    columns: list[str],
    actions: list[str],
    rng: np.random.Generator,
    log: Log,
    logged: Transitions | None = None,
    describe: Callable[[Floats], str] = str,
) -> tuple[Result, Findings]:
    """Evaluate the policy that `data` asks about or, if `optimal`, the best one that it supports.

    `columns` and `actions` name the encoded ones, and `describe` names an encoded state. `logged` is the same rows'
    question about the logged policy, where that is not simply `data.as_logged()`.
    """
    assert isinstance(options, LstdOptions | FviOptions)

    def solver_for(rows: Transitions, served: bool) -> Solver:
        if is_finite(rows):
            return FiniteSolver(Names(describe, actions), rng, options.cautious, served)
        return FittedSolver(options, rng)

    solver = solver_for(data, served=True)
    result = solver.optimise(data, log) if optimal else solver.solve(data, log)
    asked = data.following(result.choices)
    estimate = policy_estimate(asked, result)
    findings = Findings(
        policy_value=estimate.interval(),
        stop_reason=result.stop_reason,
        warnings=list(result.warnings),
        importance=importance(asked, result, columns, rng),
        settings=result.settings,
    )
    if optimal:
        estimate = _unbiased(data, estimate, result, solver_for(data, served=False), findings)
        findings.policy_value = estimate.interval()
    else:
        findings.cross_checks = cross_checks(data, result, estimate)

    if logged is None and data.action is None:
        findings.calibration = calibrate(data, result)
    else:
        findings.overlap = overlap(result)
        logged = data.as_logged() if logged is None else logged
        _compare(logged, estimate, solver_for(logged, served=False), findings)
    findings.warnings += _edge_warnings(data, result, columns, isinstance(solver, FiniteSolver))
    findings.warnings += _warnings(findings, len(data), optimal)
    return replace(result, estimate=estimate.value), findings


@dataclass(frozen=True)
class FittedSolver:
    """The chosen method, for states that are not finite. No fit leaves here unchecked against the rewards."""

    options: LstdOptions | FviOptions
    rng: np.random.Generator

    def solve(self, data: Transitions, log: Log) -> Result:
        result = fitted.solve(data, self.options, self.rng, log)
        return replace(result, warnings=result.warnings + check_bounds(data, result))

    def optimise(self, data: Transitions, log: Log) -> Result:
        result = fitted.optimise(data, self.options, self.rng, log)
        return replace(result, warnings=result.warnings + check_bounds(data.following(result.choices), result))


def _unbiased(data: Transitions, own: Estimate, result: Result, solver: Solver, findings: Findings) -> Estimate:
    """A learned policy's value by cross-fitting, or else its `own` estimate with a warning."""
    assert result.influence is not None
    noiseless = isinstance(solver, FiniteSolver) and np.abs(result.influence).sum() <= 1e-9 * np.abs(data.reward).max()
    if noiseless and not result.slack:
        return own
    with suppress(InputError):
        if not noiseless and (trials := result.trials or cross_fit(data, solver)):
            return pooled(trials[0], trials[1], own.value)
    findings.warnings.append(
        "Half of this log is too little to test the best policy on episodes that did not choose it. Its value comes "
        "from the same rows, so it is too high if they were lucky."
    )
    return own


def _compare(logged: Transitions, estimate: Estimate, solver: Solver, findings: Findings) -> None:
    """Add the logged policy's value, the lift over it, and the calibration, which only its returns can show."""
    try:
        result = solver.solve(logged, Log())
    except InputError as error:
        findings.warnings.append(f"There is no lift, because the logged policy has no value. {error.detail}")
        return
    baseline = policy_estimate(logged, result)
    findings.logged_value = baseline.interval()
    findings.lift = (estimate - baseline).interval()
    findings.calibration = calibrate(logged, result)


def _edge_warnings(data: Transitions, result: Result, columns: list[str], finite: bool) -> list[str]:
    warnings = [
        f"{columns[column]!r} runs past the edge of the log. Values assume that things go on as they do at that edge."
        for column in result.open_columns
    ]
    if data.unmatched is not None:
        cause = (
            f"In the log's last period {data.unmatched.sum():,} episodes end, and those that go on have no next state"
        )
        warnings.append(
            f"{cause}, so the empirical chain overstates the rate of endings. Make that period's rows all non-terminal."
            if finite
            else f"{cause}. Those endings were given no weight, as they would overstate the rate of endings."
        )
    return warnings


def _warnings(findings: Findings, transitions: int, optimal: bool) -> list[str]:
    warnings = cross_check_warnings(findings.cross_checks)
    if findings.overlap:
        warnings += overlap_warnings(findings.overlap)
    if findings.stop_reason == "iteration_limit":
        warnings.append(
            "The search stopped at its iteration limit while the policy was still changing, so a better one may exist."
            if optimal
            else "The fit stopped at its iteration limit before it converged, so the values may be off by more than "
            "the interval shows. Raise `rounds` in the options."
        )
    if findings.calibration and findings.calibration.state_misses_something:
        warnings.append(
            "The state seems to miss something: how an episode has gone so far predicts its returns beyond what the "
            "fitted values do. Add columns that describe its history or its kind, such as recent rewards or a segment."
        )
    if transitions < FEW_TRANSITIONS:
        warnings.append(f"With so few transitions ({transitions}), the interval is only a rough guide.")
    return warnings
