"""From a fit in a basis to a result: the value function to serve, and what its uncertainty is computed from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.results import Log, Result
from kbb.core.transitions import Transitions
from kbb.estimators.lstd import Fit
from kbb.functions.smooth import KERNEL
from kbb.functions.values import LinearValue
from kbb.report import StopReason
from kbb.trust.bounds import possible_values

SLACK = 0.5  # of a shift that may be all bias, taken as a standard error


def conclude(fit: Fit, stop_reason: StopReason, log: Log) -> Result:
    basis = fit.design.basis
    return replace(
        outcome(fit, fit.held_out_errors),
        value=linear_value(fit, error_draws(fit)),
        stop_reason=stop_reason,
        history=log.rows,
        held_out=fit.sample.unit * _held_out(fit),
        settings={
            "features": len(basis.smooth.centres),
            "learned_functions": len(basis.learned),
            "degrees_of_freedom": float(fit.freedom.sum()),
            "ridge": float(fit.ridges[2 * KERNEL]) if len(fit.ridges) > 2 * KERNEL else 0.0,
            "lambda": fit.sample.trace,
        },
    )


def outcome(fit: Fit, td_errors: Floats) -> Result:
    """The policy's value and its errors.

    The noise is that of a fit with little ridge. The slack is for how far the ridge and the controls moved the value.
    """
    data, unit, value, bolder = fit.sample.data, fit.sample.unit, linear_value(fit), fit.bolder
    q = unit * fit.q
    starts = fit.mean_basis(data.start, data.start_weight)
    visits = bolder.visits(starts)
    moved = visits @ (fit.td_errors * (1 / fit.sample.balance - 1) + fit.sample.luck / 2)
    through_laws = fit.sample.shocks.influence(data, visits) if fit.sample.shocks else 0
    return Result(
        value=value,
        stop_reason="solved",
        history=[],
        estimate=policy_value(data, q.clip(*value.bounds)),
        q=q,
        visits=visits,
        influence=unit * (visits * td_errors + through_laws),
        slack=unit * float(np.hypot(starts @ (bolder.theta - fit.theta), moved) * SLACK),
    )


def record(log: Log, fit: Fit) -> None:
    data, unit = fit.sample.data, fit.sample.unit
    residual = float(np.sqrt(np.average(data.td_errors(fit.q) ** 2, weights=data.weight)))
    log.record(lambda: linear_value(fit), len(data), unit * residual, unit * policy_value(data, fit.q))


def policy_value(data: Transitions, q: Floats) -> float:
    return float(data.start_weight @ data.expect(q)[data.start])


def linear_value(fit: Fit, errors: Floats | None = None) -> LinearValue:
    errors = np.zeros((len(fit.theta), 1)) if errors is None else errors
    basis, unit, bounds = fit.design.basis, fit.sample.unit, np.array(possible_values(fit.sample.data)[:2])
    return LinearValue(basis.expansion(unit * fit.theta[:, None]), basis.expansion(unit * errors), unit * bounds)


def error_draws(fit: Fit) -> Floats:
    """(size, c) whose outer products add up to the covariance of theta's error. They take no credit for the shocks."""
    noise = fit.noise_of(fit.held_out_errors + fit.sample.luck)
    return np.column_stack([fit.bolder.whole(noise), (fit.bolder.theta - fit.theta) * SLACK])


def _held_out(fit: Fit) -> Floats:
    data, sample = fit.sample.data, fit.sample
    held_out = np.full(len(data.states), np.nan)
    for states in (data.after, data.here):
        held_out[states] = np.einsum("na,na->n", fit.fold_q[states, :, sample.fold], sample.policy(states))
    return held_out
