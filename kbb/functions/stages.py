"""With a horizon, values and the best policy depend on the steps that are left."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

from kbb.arrays import Floats
from kbb.core.objective import Objective
from kbb.core.results import Chooser, ValueFunction
from kbb.errors import InputError
from kbb.functions.parts import part


@part("stages")
@dataclass(frozen=True)
class Stages:
    """Values, and any learned policy, at some numbers of steps left. The first is 1, and the last is the horizon."""

    steps: list[int]
    values: list[ValueFunction]
    choosers: list[Chooser]

    @classmethod
    def of(cls, objective: Objective, values: list[ValueFunction], choosers: list[Chooser]) -> Stages:
        """From values at every step, or at the objective's stages."""
        steps = list(range(1, len(values) + 1)) if len(values) == objective.horizon else objective.stages
        return cls(steps, values, choosers)

    def at(self, steps: int) -> tuple[ValueFunction, Chooser | None]:
        """Between two stages, values are interpolated and the policy is the longer one's."""
        if not 1 <= steps <= self.steps[-1]:
            raise InputError("bad_steps_left", f"`steps_left` is {steps}. Give 1 to the horizon, {self.steps[-1]}.")
        above = bisect_left(self.steps, steps)
        value = self.values[above]
        if self.steps[above] > steps:
            share = (steps - self.steps[above - 1]) / (self.steps[above] - self.steps[above - 1])
            value = _Between(self.values[above - 1], value, share)
        return value, self.choosers[above] if self.choosers else None


@dataclass(frozen=True)
class _Between:
    shorter: ValueFunction
    longer: ValueFunction
    share: float

    def q(self, states: Floats) -> Floats:
        return (1 - self.share) * self.shorter.q(states) + self.share * self.longer.q(states)

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return self.longer.std_errors(states, probabilities)
