"""Columns that sum up an episode's earlier steps, computed alike in a fit and in a prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import ValueFunction
from kbb.core.traces import sum_behind
from kbb.core.transitions import Transitions
from kbb.functions.encoding import Feature, standardise
from kbb.functions.parts import part
from kbb.functions.stages import Stages
from kbb.functions.trees import Trees, with_action

PRIOR_STEPS = 2  # without a surprise, that every mean begins with, so that a short history says little


def fading_sum(
    data: Transitions, terms: Floats | Flags, half_life: float = np.inf, restarts: Flags | None = None
) -> Floats:
    """(m,) at each state, the sum of `terms`, (n,), over its episode's earlier steps. Nothing later reaches it.

    A step that is marked in `restarts` forgets those before it.
    """
    if not len(data):
        return np.zeros(len(data.states))
    follows = np.append(data.episode[1:] == data.episode[:-1], False)
    kept = follows if restarts is None else follows & ~np.roll(restarts, -1)
    through = sum_behind(terms.astype(float), 0.5 ** (1 / half_life) * kept)
    sums, going = np.zeros(len(data.states)), data.discount > 0
    sums[data.next_index[going]] = through[going]
    sums[data.state_index[1:]] = np.where(follows[:-1], through[:-1], 0)
    return sums


class Memory(Protocol):
    """Says what to remember of an episode."""

    @property
    def names(self) -> list[str]:
        """Of the columns, for reports."""

    def __call__(self, data: Transitions, actions: Ints) -> Floats:
        """(m, len(names)) from the logged policy's transitions, and the (n,) codes of the actions that it took."""


@part("history.surprises")
@dataclass(frozen=True)
class Surprises:
    """How long an episode has lasted, and how much better it has done than its states and actions promised.

    A step has two outcomes: its reward, and the `worth` of the state that it reached. Each is remembered as a standard
    score for its state and action. Raw rewards would let a policy that buys a reward seem to make the episode
    one of a better kind.
    """

    worth: ValueFunction
    expected: list[Trees]  # each outcome's mean and its typical distance from that, by state and action
    least_spread: list[float]
    half_life: float  # of the recent means, in steps
    opening: float | None  # the log's first time, if some episodes began later
    kept: list[int]  # among `COLUMNS`

    COLUMNS = (
        *("(steps so far)", "(there when the log began)"),
        *("(rewards so far)", "(recent rewards)", "(progress so far)", "(recent progress)"),
    )

    @property
    def names(self) -> list[str]:
        return [self.COLUMNS[column] for column in self.kept]

    def __call__(self, data: Transitions, actions: Ints) -> Floats:
        inputs, spans = with_action(data.states[data.state_index], actions), (np.inf, self.half_life)
        steps = [fading_sum(data, np.ones(len(data)), span) for span in spans]
        columns = [1 / (1 + steps[0] / PRIOR_STEPS), self._veterans(data)]
        for outcome, expected, least in zip(outcomes(data, self.worth), self.expected, self.least_spread, strict=True):
            mean, spread = expected(inputs).T
            surprise = np.nan_to_num((outcome - mean) / np.maximum(spread, least))
            columns += [fading_sum(data, surprise, h) / (n + PRIOR_STEPS) for h, n in zip(spans, steps, strict=True)]
        return np.column_stack([columns[column] for column in self.kept])

    def _veterans(self, data: Transitions) -> Floats:
        """(m,) 1 in the episodes that may be older than their rows show."""
        if self.opening is None or data.time is None:
            return np.zeros(len(data.states))
        early = (data.time <= self.opening).astype(float)
        veterans = fading_sum(data, early)
        veterans[data.state_index] += early
        return veterans.clip(max=1)


def outcomes(data: Transitions, worth: ValueFunction) -> tuple[Floats, Floats]:
    """(n,) each: the reward, and the gain in worth, which is NaN where no state was reached."""
    v = worth.q(data.states)[:, 0]
    return data.reward, np.where(data.discount > 0, v[data.next_index] - v[data.state_index], np.nan)


def onward_inputs(states: Floats, histories: Floats, rewards: Floats) -> Floats:
    """What is known of a step whose next state the table does not show."""
    return np.column_stack([states, histories, rewards]).astype(np.float32)


@part("history.columns")
@dataclass(frozen=True)
class Recall:
    """A memory, with the encoding of its columns."""

    memory: Memory
    features: list[Feature]
    actions: list[str]  # the labels of the codes that the memory reads

    def encode(self, columns: Floats) -> Floats:
        return np.column_stack(
            [standardise(x, f.centre, f.scale) for x, f in zip(columns.T, self.features, strict=True)]
        )


@part("history")
@dataclass(frozen=True)
class History:
    """Values given an episode's history. They take an encoded state followed by the codes that are recalled."""

    recall: Recall
    value: ValueFunction
    stages: Stages | None


@dataclass(frozen=True)
class Given:
    """A value function of states and histories, as one of k particular states."""

    value: ValueFunction
    histories: Floats  # (k, c)

    def q(self, states: Floats) -> Floats:
        return self.value.q(np.hstack([states, self.histories]))

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return self.value.std_errors(np.hstack([states, self.histories]), probabilities)
