"""A finite horizon, by backward induction in a fixed basis.

The basis and the ridges come from a fit in which a discount stands in for the horizon. With G the Gram matrix and C
the moments of the basis with its discounted next value, the values with h steps left solve

    (G + ridge) θ_h = b + C θ_{h-1},     θ_0 = 0

so a step costs no pass over the rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats
from kbb.core.objective import Objective
from kbb.core.results import Evaluation
from kbb.estimators.bounds import possible_values
from kbb.estimators.inference import BIAS_SHARE
from kbb.estimators.lstd import Factorisation, Fit
from kbb.estimators.moments import moments_of
from kbb.functions.values import LinearValue

BLOCKS = 6  # of steps, within each of which TD errors are taken to be alike


def backward_induction(step: Factorisation, b: Floats, onward: Floats, horizon: int) -> Floats:
    """(horizon + 1, size) θ_0 to θ_horizon, where `step` solves with G + ridge and `onward` is C."""
    thetas: list[Floats] = [np.zeros(len(b))]
    for _ in range(horizon):
        thetas.append(step(b + onward @ thetas[-1]))
    return np.array(thetas)


def within_horizon(fit: Fit, endless: Evaluation, objective: Objective, discount: Floats) -> Evaluation:
    """From the `fit` that stands in for the horizon, its evaluation, and each step's own `discount`."""
    assert objective.horizon and isinstance(endless.value, LinearValue)
    fit = replace(fit, pinned={})
    sample, design, unit, horizon = fit.sample, fit.design, fit.sample.unit, objective.horizon
    data = replace(sample.data, discount=discount, objective=objective)
    gram, b = moments_of(sample.myopic(), design).whole
    onward = (gram - fit.moments.whole[0]) / (objective.survival or 1.0)
    step, loose = (Factorisation.of(gram + np.diag(each.ridge)) for each in (fit, fit.undersmoothed))
    thetas, starts = backward_induction(step, b, onward, horizon), fit.mean_basis(data.start, data.start_weight)

    # The same recursion, transposed, carries the start states forward: duals[h - 1] weighs the step with h left.
    duals = [loose.transposed(starts)]
    for _ in range(horizon - 1):
        duals.append(loose.transposed(onward.T @ duals[-1]))
    duals, blocks = duals[::-1], np.array_split(np.arange(horizon), min(BLOCKS, horizon))
    occupancy, influence = np.zeros((2, len(data)))
    for block in blocks:
        means = [sum(duals[h] for h in block), thetas[block].mean(0), thetas[block + 1].mean(0)]
        dual, following, q = np.moveaxis(design.q(np.column_stack(means)), 2, 0)
        weights = sample.weight * dual[data.here, data.taken]
        occupancy += weights
        influence += weights * (data.td_errors(q, following) - sample.control_variate)

    errors = endless.value.errors

    def value(steps: int) -> LinearValue:
        bounds = np.array(possible_values(replace(data, objective=replace(objective, horizon=steps)))[:2])
        mean = design.basis.expansion(unit * thetas[steps][:, None])
        return LinearValue(mean, errors, unit * bounds)

    stages = [value(steps) for steps in objective.stages]
    following, q = np.moveaxis(design.q(thetas[-2:].T), 2, 0)
    shrinkage = unit * BIAS_SHARE * (sum(duals) @ b - starts @ thetas[-1])
    return replace(
        endless,
        value=stages[-1],
        estimate=unit * data.policy_value(q),
        q=unit * q,
        td_errors=unit * data.td_errors(q, following),
        occupancy=occupancy,
        influence=unit * influence,
        held_out=np.full(len(data.states), np.nan),
        bias_allowance=max(endless.bias_allowance, abs(float(shrinkage))),
        by_step=(unit * np.diff(thetas @ starts)).tolist(),
        stages=list(stages),
    )
