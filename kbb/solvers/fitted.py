"""The four methods for states that are not finite. The type of the options says which one runs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.options import FviOptions, LstdOptions
from kbb.result import Log, Result
from kbb.solvers.choosers import Greedy, best_allowed, hesitation
from kbb.solvers.containment import contained
from kbb.solvers.fvi import iterate, tree_result
from kbb.solvers.improvement import PolicyIteration
from kbb.solvers.run import Run
from kbb.solvers.values import LinearValue
from kbb.threads import serial_blas
from kbb.transitions import Transitions


def solve(data: Transitions, options: LstdOptions | FviOptions, rng: np.random.Generator, log: Log) -> Result:
    """Evaluate the policy that `data` asks about."""
    with serial_blas():
        run = Run(data, options, rng, log)
        fit, stop_reason = run.grow(contained(run.start.fit(run.sample, run.record)))
        result = run.result(run.on_all_rows(fit, run.data), stop_reason)
        if not isinstance(options, FviOptions):
            return result
        assert isinstance(result.value, LinearValue)
        return tree_result(iterate(run.data, options.rounds, log, result.value), result, log)


def optimise(data: Transitions, options: LstdOptions | FviOptions, rng: np.random.Generator, log: Log) -> Result:
    """Find the best policy that `data` supports."""
    with serial_blas():
        run = Run(data, options, rng, log)
        result = PolicyIteration(run).result()
        if not isinstance(options, FviOptions):
            return result
        assert isinstance(result.value, LinearValue) and isinstance(result.chooser, Greedy) and run.logged is not None
        errors = result.chooser.scores(data.states)[:, :, 1:]
        doubt = hesitation(run.logged, errors, data.allowed) if options.cautious else 0

        def greedy(q: Floats) -> Floats:
            return np.eye(data.n_actions)[best_allowed(q - doubt, data.allowed)]

        final = iterate(replace(run.data, target=greedy(result.q)), options.rounds, log, result.value, greedy)
        chooser, choices = replace(result.chooser, trees=final.trees), greedy(final.q).argmax(1)
        return replace(tree_result(final, result, log), chooser=chooser, choices=choices, trials=[])
