"""The four methods for states that are not finite. The type of the options says which one runs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.core.results import Log, Result
from kbb.core.transitions import Transitions
from kbb.estimators.containment import contained
from kbb.estimators.fvi import FittedIteration
from kbb.estimators.improvement import PolicyIteration
from kbb.estimators.run import Run
from kbb.functions.choosers import Greedy, best_allowed, hesitation
from kbb.functions.values import TreeValue
from kbb.options import FviOptions, LstdOptions
from kbb.threads import serial_blas


def solve(data: Transitions, options: LstdOptions | FviOptions, rng: np.random.Generator, log: Log) -> Result:
    """Evaluate the policy that `data` asks about."""
    with serial_blas():
        run = Run(data, options, rng, log)
        fit, stop_reason = run.grow(contained(run.start.fit(run.sample, run.record)))
        fit = run.on_all_rows(fit, run.data)
        result = run.result(fit, stop_reason)
        if isinstance(options, FviOptions):
            return FittedIteration(run.data, result).result(options.rounds, log)
        return result


def optimise(data: Transitions, options: LstdOptions | FviOptions, rng: np.random.Generator, log: Log) -> Result:
    """Find the best policy that `data` supports."""
    with serial_blas():
        run = Run(data, options, rng, log)
        result = PolicyIteration(run).result()
        return _fitted_q_iteration(run, result, options, log) if isinstance(options, FviOptions) else result


def _fitted_q_iteration(run: Run, smooth: Result, options: FviOptions, log: Log) -> Result:
    """It is as cautious as the `smooth` search, whose errors it borrows."""
    chooser, data = smooth.chooser, run.data
    assert isinstance(chooser, Greedy) and run.behaviour is not None
    support, errors = run.behaviour.support(data.states), chooser.scores(data.states)[:, :, 1:]
    doubt = hesitation(support, errors, data.allowed) if options.cautious else 0
    result = FittedIteration(data, smooth, lambda q: best_allowed(q - doubt, data.allowed)).result(options.rounds, log)
    assert isinstance(result.value, TreeValue)
    return replace(result, chooser=replace(chooser, trees=result.value.trees))
