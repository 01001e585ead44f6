"""A spec with its discount and policy: what the exact and the sampled methods both work on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from kbb.arrays import Floats
from kbb.core.results import Chooser, ValueFunction
from kbb.core.transitions import Transitions
from kbb.functions.encoding import Encoding
from kbb.functions.policies import Rule
from kbb.functions.stages import Stages
from kbb.mdp.trail import Trail

V = TypeVar("V")


@dataclass(frozen=True)
class Solution(Generic[V]):
    values: V
    error_bound: float
    finished: bool = True


@dataclass(frozen=True)
class Answer:
    """What a model of a spec serves."""

    value: ValueFunction
    chooser: Chooser | None  # the policy, where the best one was searched for
    stages: Stages | None = None  # with a horizon


class Task(Protocol[V]):
    """`V` is the form that exact values take: a vector, or a quadratic function."""

    @property
    def encoding(self) -> Encoding: ...

    @property
    def rule(self) -> Rule | None:
        """The policy that weighs Q in a prediction; None for a chain and for the optimal policy."""

    @property
    def probe(self) -> tuple[Floats, Floats]:
        """The encoded states at which errors are measured, and their weights."""

    @property
    def cells(self) -> int:
        """How many numbers its exact values hold."""

    def solve(self, tolerance: float, rounds: int, trail: Trail[V] | None = None) -> Solution[V]:
        """The values over an endless horizon, with the iterations on the way in `trail`."""

    def first(self, horizon: int | None) -> V:
        """Where value iteration starts."""

    def backup(self, values: V) -> V: ...

    def rounding(self, values: V) -> float:
        """The most that rounding adds to the error in one backup."""

    def distance(self, values: V, others: V) -> float:
        """In a norm under which a backup never moves values apart."""

    def at_probe(self, values: V) -> Floats: ...

    def policy_value(self, values: V) -> float: ...

    def result(self, following: V, settled: bool) -> tuple[Answer, V]:
        """The value function, and the values that it predicts, when `following` are earned from the second step on.

        `settled` says that `following` are those of `solve`, to within its tolerance.
        """

    def by_step(self, values: list[V]) -> list[float]:
        """Each step's expected discounted reward, from the values with 0, 1, 2 and up to all of the steps left."""

    def sample(self, count: int, rng: np.random.Generator, chain: bool = False) -> Transitions:
        """Independent transitions. With `chain`, those of the policy alone, and without their actions."""

    def estimates(self, value: ValueFunction) -> Floats:
        """V at the probe, from a fit on samples."""

    def adopt(self, answer: Answer) -> Answer:
        """A fit on samples, with what only the spec knows."""


def relative_error(values: Floats, truth: Floats, weights: Floats) -> float:
    """The norm of the error over that of the truth, or by itself where the truth is 0."""
    return float(np.sqrt(weights @ (values - truth) ** 2 / (weights @ truth**2 or 1.0)))
