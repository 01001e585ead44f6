"""Evaluating a continuous system. See `Task` for what each method does."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbb.arrays import Floats
from kbb.core.linear import EPSILON
from kbb.core.results import ValueFunction
from kbb.core.transitions import Transitions
from kbb.functions.encoding import Encoding, numeric_feature, standardise
from kbb.functions.specs import QuadraticValue
from kbb.mdp.system import QuadraticSystem
from kbb.mdp.task import Answer, Solution
from kbb.mdp.trail import Trail

PROBE_STATES = 10_000


@dataclass(frozen=True, eq=False)
class SystemTask:
    """Distances are mean absolute differences under the stationary distribution, since V has no largest value."""

    system: QuadraticSystem
    gamma: float
    scaled: bool  # whether states are encoded centred and scaled, as a learner wants them, or as they are
    rule = None

    @cached_property
    def _states(self) -> Floats:
        """The same in every run, so that their errors compare."""
        return self.system.draw(PROBE_STATES, np.random.default_rng([0, PROBE_STATES]))[0]

    @cached_property
    def encoding(self) -> Encoding:
        names = self.system.info.state_columns
        return (
            Encoding(list(map(numeric_feature, names, self._states.T))) if self.scaled else Encoding.of_numbers(names)
        )

    @cached_property
    def probe(self) -> tuple[Floats, Floats]:
        return self._encode(self._states), np.full(PROBE_STATES, 1 / PROBE_STATES)

    @property
    def cells(self) -> int:
        return self.system.cost.size

    def _encode(self, states: Floats) -> Floats:
        centres, scales = np.array([(feature.centre, feature.scale) for feature in self.encoding.features]).T
        return standardise(states, centres, scales)

    def solve(
        self, tolerance: float, rounds: int, trail: Trail[QuadraticValue] | None = None
    ) -> Solution[QuadraticValue]:
        values = self.system.solution(self.gamma)
        residual = self.distance(self.backup(values), values)
        if trail:
            trail.add(values, residual)
        return Solution(values, (residual + self.rounding(values)) / (1 - self.gamma))

    def first(self, horizon: int | None) -> QuadraticValue:
        return QuadraticValue(np.zeros_like(self.system.cost), 0.0, self.system.bent)

    def backup(self, values: QuadraticValue) -> QuadraticValue:
        return self.system.backup(values, self.gamma)

    def rounding(self, values: QuadraticValue) -> float:
        return (2 * len(values.form) + 3) * EPSILON * self.distance(values, self.first(None))

    def distance(self, values: QuadraticValue, others: QuadraticValue) -> float:
        forms = np.linalg.norm(values.form - others.form) * np.trace(self.system.covariance)
        return float(forms + abs(values.offset - others.offset))

    def at_probe(self, values: QuadraticValue) -> Floats:
        return values.q(self._states)[:, 0]

    def policy_value(self, values: QuadraticValue) -> float:
        return float(np.sum(values.form * self.system.covariance) + values.offset)

    def result(self, following: QuadraticValue, settled: bool) -> tuple[Answer, QuadraticValue]:
        values = self.backup(following)
        return Answer(values, None), values

    def by_step(self, values: list[QuadraticValue]) -> list[float]:
        return np.diff(list(map(self.policy_value, values))).tolist()

    def sample(self, count: int, rng: np.random.Generator, chain: bool = False) -> Transitions:
        states, reward, after = self.system.draw(count, rng)
        rows = np.arange(count)
        return Transitions(
            self._encode(np.vstack([states, after])),
            levels=self.encoding.levels,
            state_index=rows,
            next_index=rows + count,
            reward=reward,
            discount=np.full(count, self.gamma),
            weight=np.ones(count),
            episode=rows,
            start=rows,
            start_weight=np.full(count, 1 / count),
            start_row=rows,
        )

    def estimates(self, value: ValueFunction) -> Floats:
        return value.q(self.probe[0])[:, 0]

    def adopt(self, answer: Answer) -> Answer:
        return answer
