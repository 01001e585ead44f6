"""A finite horizon, by backward induction in a fixed basis.

The basis and the ridges come from a fit in which a discount stands in for the horizon. With G the Gram matrix and C
the moments of the basis with its discounted next value, the values with h steps left solve

    (G + ridge) θ_h = b + C θ_{h-1},     θ_0 = 0

so a step costs no pass over the rows. C depends on the policy, so one that changes with the steps left has a C for
each leg of the way.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from kbb.arrays import Floats
from kbb.core.objective import Objective
from kbb.core.results import Evaluation, ValueFunction
from kbb.estimators.bounds import possible_values
from kbb.estimators.inference import BIAS_SHARE
from kbb.estimators.lstd import Factorisation, Fit
from kbb.estimators.moments import Moments
from kbb.functions.values import LinearValue

BLOCKS = 6  # of steps, within each of which TD errors are taken to be alike


class Leg(NamedTuple):
    """Steps that are followed by the same policy."""

    last: int  # the steps left at its end, counting up from the leg before
    target: Floats | None  # (m, n_actions)
    moments: Moments


@dataclass(frozen=True)
class Induction:
    fit: Fit  # that stands in for the horizon
    objective: Objective
    gram: Moments
    folds: slice = field(default_factory=lambda: slice(None))

    @classmethod
    def of(cls, fit: Fit, objective: Objective) -> Induction:
        return cls(replace(fit, pinned={}), objective, fit.myopic_moments)

    @cached_property
    def _whole(self) -> tuple[Floats, Floats]:
        return self.gram.of_folds(self.folds).whole

    @cached_property
    def _step(self) -> Factorisation:
        return Factorisation.of(self._whole[0] + np.diag(self.fit.ridge))

    def _onward(self, leg: Leg) -> Floats:
        """C, without the discount that stood in for the horizon."""
        return (self._whole[0] - leg.moments.of_folds(self.folds).whole[0]) / (self.objective.survival or 1.0)

    def backward(self, thetas: list[Floats], leg: Leg) -> list[Floats]:
        """θ_0 and onward, carried on to the end of `leg`."""
        thetas, onward = list(thetas or [np.zeros(len(self._whole[1]))]), self._onward(leg)
        while len(thetas) <= leg.last:
            thetas.append(self._step(self._whole[1] + onward @ thetas[-1]))
        return thetas

    def _forward(self, step: Factorisation, legs: list[Leg], starts: Floats) -> Floats:
        """(horizon, size) the same recursion transposed: row h - 1 weighs the step that is taken with h left."""
        duals = [step.transposed(starts)]
        for leg, first in zip(legs[::-1], [*(each.last for each in legs[-2::-1]), 1], strict=True):
            onward = self._onward(leg).T
            for _ in range(leg.last - first):
                duals.append(step.transposed(onward @ duals[-1]))
        return np.array(duals[::-1])

    def evaluation(self, legs: list[Leg], endless: Evaluation) -> Evaluation:
        """The first step follows the policy of `fit`, whose evaluation is `endless`."""
        fit, objective, sample, unit = self.fit, self.objective, self.fit.sample, self.fit.sample.unit
        assert isinstance(endless.value, LinearValue)
        data = replace(sample.data, discount=sample.data.discount / (objective.survival or 1.0), objective=objective)
        thetas, b = np.array(reduce(self.backward, legs, list[Floats]())), self._whole[1]
        starts, errors = fit.mean_basis(data.start, data.start_weight), endless.value.errors
        duals = self._forward(Factorisation.of(self._whole[0] + np.diag(fit.undersmoothed.ridge)), legs, starts)

        occupancy, influence = np.zeros((2, len(data)))
        for leg, first in zip(legs, [0, *(each.last for each in legs)], strict=False):
            for block in np.array_split(np.arange(first, leg.last), min(max(BLOCKS // len(legs), 1), leg.last - first)):
                means = [duals[block].sum(0), thetas[block].mean(0), thetas[block + 1].mean(0)]
                dual, following, q = np.moveaxis(fit.design.q(np.column_stack(means)), 2, 0)
                weights = sample.weight * dual[data.state_index, data.taken]
                occupancy += weights
                influence += weights * (
                    replace(data, target=leg.target).td_errors(q, following) - sample.control_variate
                )

        def value(steps: int) -> ValueFunction:
            bounds = np.array(possible_values(replace(data, objective=replace(objective, horizon=steps)))[:2])
            return LinearValue(fit.design.basis.expansion(unit * thetas[steps][:, None]), errors, unit * bounds)

        stages = [value(steps) for steps in objective.stages]
        following, q = np.moveaxis(fit.design.q(thetas[-2:].T), 2, 0)
        shrinkage = unit * BIAS_SHARE * (duals.sum(0) @ b - starts @ thetas[-1])
        return replace(
            endless,
            value=stages[-1],
            estimate=unit * data.policy_value(q),
            q=unit * q,
            td_errors=unit * replace(data, target=legs[-1].target).td_errors(q, following),
            occupancy=occupancy,
            influence=unit * influence,
            held_out=np.full(len(data.states), np.nan),
            bias_allowance=max(endless.bias_allowance, abs(float(shrinkage))),
            by_step=(unit * self._forward(self._step, legs, starts)[::-1] @ b).tolist(),
            stages=stages,
        )


def within_horizon(fit: Fit, endless: Evaluation, objective: Objective) -> Evaluation:
    """The evaluation of a policy that does not depend on the steps left."""
    leg = Leg(objective.horizon or 0, fit.sample.data.target, fit.moments)
    return Induction.of(fit, objective).evaluation([leg], endless)
