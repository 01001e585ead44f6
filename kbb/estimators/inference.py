"""From a fit in a basis to a result: the value function to serve, and what its uncertainty is computed from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.results import Evaluation, Log
from kbb.estimators.behaviour import uncovered_share
from kbb.estimators.bounds import possible_values
from kbb.estimators.lstd import Fit
from kbb.estimators.sample import FOLDS
from kbb.functions.smooth import KERNEL
from kbb.functions.values import Expansion, LinearValue
from kbb.report import StopReason

BIAS_SHARE = 0.5  # of a shift that may be all bias, taken as a standard error


def conclude(fit: Fit, stop_reason: StopReason, logged: Floats | None, td_errors: Floats) -> Evaluation:
    """The policy's value, with the noise of an undersmoothed fit. `logged` is the logging policy, (m, n_actions).

    The allowance for bias covers how far the ridge and the control variates moved the value. Where the log hardly
    covers the target, values are extrapolated, so they are unknown within their spread.
    """
    data, unit, undersmoothed = fit.sample.data, fit.sample.unit, fit.undersmoothed
    value, q = linear_value(fit, with_errors=True), unit * fit.q
    starts = fit.mean_basis(data.start, data.start_weight)
    occupancy = undersmoothed.occupancy(starts)
    moved = occupancy @ (fit.td_errors * (1 / fit.sample.balance - 1) + fit.sample.control_variate / 2)
    bias = unit * BIAS_SHARE * np.hypot(starts @ (undersmoothed.theta - fit.theta), moved)
    through_laws = fit.sample.innovations.influence(data, occupancy) if fit.sample.innovations else 0
    uncovered = 0.0 if logged is None else uncovered_share(data, logged, occupancy)
    return Evaluation(
        value=value,
        stop_reason=stop_reason,
        estimate=data.policy_value(q.clip(*value.bounds)),
        q=q,
        td_errors=unit * data.td_errors(fit.q),
        occupancy=occupancy,
        influence=unit * (occupancy * td_errors + through_laws),
        held_out=unit * data.expect(fit.held_out_q),
        bias_allowance=float(np.hypot(bias, uncovered * q[data.here, data.taken].std())),
        uncovered=uncovered,
        caveats=[],
        by_step=[],
        stages=[],
        settings={
            "features": len(fit.design.basis.smooth.centres),
            "learned_functions": len(fit.design.basis.learned),
            "degrees_of_freedom": float(fit.degrees_of_freedom.sum()),
            "ridge": float(fit.ridges[2 * KERNEL]) if len(fit.ridges) > 2 * KERNEL else 0.0,
            "lambda": fit.sample.trace,
        },
    )


def record(log: Log, fit: Fit) -> None:
    data, unit = fit.sample.data, fit.sample.unit
    log.record(lambda: linear_value(fit), replace(data, reward=unit * data.reward), unit * fit.q)


def linear_value(fit: Fit, with_errors: bool = False) -> LinearValue:
    basis, unit, bounds = fit.design.basis, fit.sample.unit, np.array(possible_values(fit.sample.data)[:2])
    mean = basis.expansion(unit * fit.theta[:, None])
    return LinearValue(mean, error_functions(fit) if with_errors else mean, unit * bounds)


def error_functions(fit: Fit) -> Expansion:
    """Functions whose squares add up to the variance of Q's error, as if there were no control variate.

    They are draws of the coefficients' noise, the shift that the ridges cause, and for each fold, how the learned
    functions move when it is left out.
    """
    basis, noise = fit.design.basis, fit.noise_of(fit.held_out_errors + fit.sample.control_variate)
    shift = (fit.undersmoothed.theta - fit.theta) * BIAS_SHARE
    draws = np.column_stack([fit.undersmoothed.whole(noise), shift, np.zeros((basis.size, FOLDS))])
    tilts = np.zeros((len(basis.learned), FOLDS, draws.shape[1]))
    tilts[:, :, -FOLDS:] = fit.theta[basis.smooth_size :, None, None] * (np.eye(FOLDS) - 1 / FOLDS) / np.sqrt(FOLDS)
    return basis.expansion(fit.sample.unit * draws, fit.sample.unit * tilts)
