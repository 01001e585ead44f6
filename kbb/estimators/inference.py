"""From a fit in a basis to a result: the value function to serve, and what its uncertainty is computed from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.estimates import standard_error
from kbb.core.results import Evaluation, Log
from kbb.estimators.behaviour import coverage, exact_ratio_weights
from kbb.estimators.bounds import possible_values
from kbb.estimators.lstd import Fit
from kbb.estimators.sample import FOLDS, Sample
from kbb.functions.shifts import raised
from kbb.functions.smooth import KERNEL
from kbb.functions.values import Expansion, LinearValue
from kbb.report import StopReason

BIAS_SHARE = 0.5  # of a shift that may be all bias, taken as a standard error


def conclude(fit: Fit, stop_reason: StopReason, logged: Floats | None, served: bool = True) -> Evaluation:
    """The policy's value, with the noise of an undersmoothed fit. `logged` is the logging policy, (m, n_actions).

    The allowance for bias covers how far the ridge and the control variates moved the value, what the basis may have
    missed, and what the log hardly covers. A fit that is not `served` has no errors for single states.
    """
    sample, data, unit, undersmoothed = fit.sample, fit.sample.data, fit.sample.unit, fit.undersmoothed
    starts, td_errors = fit.mean_basis(data.start, data.start_weight), fit.held_out_errors if served else fit.td_errors
    occupancy, missed, uncovered = undersmoothed.occupancy(starts), 0.0, 0.0
    moved = occupancy @ (fit.td_errors * (1 / sample.balance - 1) + sample.control_variate / 2)
    biases = [BIAS_SHARE * float(shift) for shift in (starts @ (undersmoothed.theta - fit.theta), moved)]
    weights, unseen = occupancy, 0.0
    if logged is not None:
        uncovered, beyond = coverage(data, logged, occupancy, fit.q)
        missed, weights, doubt, unseen = doubly_robust(sample, occupancy, td_errors)
        biases += [beyond, doubt, unseen]
    through_laws = sample.innovations.influence(data, weights) if sample.innovations else 0
    value, q = linear_value(fit, with_errors=served), unit * (fit.q + missed)
    free = len(fit.design.basis.learned) - len(fit.pinned)
    return Evaluation(
        value=raised(value, unit * missed),
        stop_reason=stop_reason,
        estimate=data.policy_value(q.clip(*value.bounds)),
        q=q,
        td_errors=unit * data.td_errors(fit.q),
        occupancy=occupancy,
        influence=unit * (weights * td_errors + through_laws),
        held_out=unit * data.expect(fit.held_out_q) if served else np.full(len(q), np.nan),
        bias_allowance=min(unit * float(np.linalg.norm(biases)), float(np.ptp(value.bounds)) / 2 or np.inf),
        unseen_bias=unit * unseen,
        uncovered=uncovered,
        caveats=[],
        by_step=[],
        stages=[],
        settings={
            "features": len(fit.design.basis.smooth.centres),
            "learned_functions": len(fit.design.basis.learned),
            "degrees_of_freedom": float(fit.degrees_of_freedom.sum() + free) if served else 0.0,
            "ridge": float(fit.ridges[2 * KERNEL]) if len(fit.ridges) > 2 * KERNEL else 0.0,
            "lambda": fit.sample.trace,
        },
    )


def doubly_robust(sample: Sample, occupancy: Floats, td_errors: Floats) -> tuple[float, Floats, float, float]:
    """A correction to the value, the TD errors' weights in it, and standard errors for the bias seen and unseen.

    TD errors have mean 0 under the basis's own occupancy, which misses whatever the basis does. Under exact importance
    ratios their mean is the bias, with more noise (Kallus and Uehara, 2022). It counts as far as it beats that noise.
    """
    assert sample.propensity is not None
    mine = sample.weight > 0
    extra = exact_ratio_weights(sample.data, sample.propensity, occupancy) * mine - occupancy
    noise, own = (standard_error(w * td_errors, sample.data.group) for w in (extra, occupancy))
    shift = float(extra @ td_errors) * sample.tuning.doubly_robust
    share = max(0.0, 1 - (2 * noise / shift) ** 2) if shift else 0.0
    left = min((1 - share) * np.sqrt(max(shift**2 - noise**2, 0)), 4 * own)  # wild ratios say little
    return share * shift, occupancy + share * extra, BIAS_SHARE * float(left), BIAS_SHARE * min(noise, 2 * own)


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
    tilts = []
    for weight, versions in zip(fit.theta[basis.smooth_size :], basis.learned, strict=True):
        count = len(versions)
        tilts.append(
            np.pad(weight * (np.eye(count) - 1 / count) / np.sqrt(count), ((0, 0), (draws.shape[1] - count, 0)))
        )
    return basis.expansion(fit.sample.unit * draws, [fit.sample.unit * each for each in tilts])
