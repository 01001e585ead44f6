"""The estimator for each method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kbb.core.results import Estimator, Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.estimators.boosting import Grow
from kbb.estimators.bounds import check_bounds
from kbb.estimators.brm import bellman_residual_minimisation
from kbb.estimators.containment import contained
from kbb.estimators.crossfit import without_luck
from kbb.estimators.fvi import FittedValueIteration
from kbb.estimators.horizon import within_horizon
from kbb.estimators.inference import BIAS_SHARE, conclude, record
from kbb.estimators.krylov import krylov_bellman_boosting
from kbb.estimators.lstd import Fit
from kbb.estimators.policy_iteration import PolicyIteration
from kbb.estimators.reuse import SharedBasis
from kbb.estimators.setup import Setup
from kbb.estimators.start import SmoothStart
from kbb.estimators.tabular.estimator import TabularEstimator
from kbb.estimators.tabular.states import is_finite
from kbb.functions.encoding import Encoding
from kbb.options import LstdOptions
from kbb.question import Question
from kbb.report import StopReason
from kbb.threads import serial_blas


@dataclass(frozen=True)
class Lstd:
    """LSTD in a smooth basis, which `grow` may carry further."""

    options: LstdOptions
    rng: np.random.Generator
    grow: Grow = lambda fit, _: (fit, "solved")
    setup: Callable[..., Setup] = Setup  # which a log in shards replaces

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        with serial_blas():
            setup, on_fit = self.setup(data, self.rng, self.options.tuning), partial(record, log)
            start = SmoothStart(setup, self.options, self.rng)
            fit, stop_reason = self.grow(contained(start.fit(setup.sample, on_fit)), on_fit)
            fit, finish = setup.on_all_rows(fit, setup.data, log), partial(_finish, setup, stop_reason)
            return replace(finish(fit, data), again=SharedBasis(data, fit, start.retuned, finish))

    def optimise(self, data: Transitions, log: Log) -> Search:
        with serial_blas():
            setup = Setup(data, self.rng, self.options.tuning)
            start = SmoothStart(setup, self.options, self.rng)
            search = PolicyIteration(setup, start, self.grow, self.options.cautious, log, self.rng)
            found = search.by_stages(data.objective) if data.objective.horizon else search.result()
            return without_luck(data, found)


def _finish(setup: Setup, stop_reason: StopReason, fit: Fit, data: Transitions) -> Evaluation:
    result = conclude(fit, stop_reason, setup.logged)
    if data.objective.horizon:
        result = within_horizon(fit, result, data.objective)
    allowance = np.hypot(result.bias_allowance, BIAS_SHARE * setup.edge.bias(data, result.occupancy))
    return check_bounds(data, replace(result, bias_allowance=float(allowance)))


# For states that are not finite. Each takes the method's options and a random generator.
ESTIMATORS: dict[str, Callable[[Any, np.random.Generator], Estimator]] = {
    "lstd": Lstd,
    "kbb": lambda options, rng: Lstd(options, rng, partial(krylov_bellman_boosting, rounds=options.rounds)),
    "brm": lambda options, rng: Lstd(
        options,
        rng,
        partial(bellman_residual_minimisation, rounds=options.rounds, boosted=options.function_class == "boosted"),
    ),
    "fvi": lambda options, rng: FittedValueIteration(Lstd(LstdOptions(cautious=options.cautious), rng), options.rounds),
}


def estimator_for(
    data: Transitions, question: Question, encoding: Encoding, rng: np.random.Generator, served: bool = True
) -> Estimator:
    """On finite states every method converges to the empirical chain, so that is solved directly."""
    options: Any = question.options
    if is_finite(data):
        return TabularEstimator(encoding, rng, options.cautious, served)
    return ESTIMATORS[question.method](options, rng)
