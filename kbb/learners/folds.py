"""Learners that leave a fold of the log out, so that their fits can be judged on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.transitions import Transitions
from kbb.functions.levels import LevelMeans, Repeats
from kbb.functions.trees import Trees, with_action
from kbb.functions.values import LearnedFunction
from kbb.learners.boosting import Booster, Shape

SHAPE = Shape(trees=30, depth=6, rate=0.3)


class Learner(Protocol):
    @property
    def fold(self) -> Ints:
        """(n,) each transition's."""

    def __call__(self, y: Floats, weight: Floats, held: int, /) -> LearnedFunction:
        """A function of state and action, fitted to a target for each transition, (n,), but those of fold `held`."""


class TreeLearner:
    """As many trees as predict the fold that is held out."""

    def __init__(self, data: Transitions, fold: Ints, columns: Ints, pairs: tuple[Ints, Ints] | None = None) -> None:
        """`pairs` are the states and actions that the targets belong to: by default, where each transition began."""
        states, actions = pairs or (data.state_index, data.taken)
        x, self._categorical, self.fold = data.states[states[:, None], columns], data.levels > 0, fold
        if data.n_actions > 1:
            x, columns = with_action(x, actions), np.append(columns, len(data.levels))
            self._categorical = np.append(self._categorical, True)
        self._columns, kinds = columns, self._categorical[columns]
        self._booster = cache(lambda held: Booster(x[fold != held], kinds, judged_on=x[fold == held]))

    def __call__(self, y: Floats, weight: Floats, held: int) -> Trees:
        order = np.argsort(self.fold == held, kind="stable")
        trees = self._booster(held).fit(y[order], SHAPE, weight[order])
        return replace(trees, categorical=self._categorical, column=self._columns[trees.column].astype(np.int32))


@dataclass(frozen=True)
class LevelLearner:
    """Means by level, shrunk towards 0 as in a random-effects model."""

    data: Transitions
    fold: Ints
    column: int

    def __call__(self, y: Floats, weight: Floats, held: int) -> LevelMeans:
        codes, levels = self.data.states[self.data.state_index, self.column].astype(int), self.data.levels[self.column]
        weight = weight * (self.fold != held)
        mass, total = np.bincount(codes, weight, levels + 1), np.bincount(codes, weight * y, levels + 1)
        seen, variance = mass > 0, np.average(y**2, weights=weight)
        between = (np.sum(total[seen] ** 2 / mass[seen]) - seen.sum() * variance) / mass.sum()
        between = np.clip(between, 1e-3 * variance, 0.99 * variance)
        return LevelMeans(self.column, total / (mass + (variance - between) / between))


def last_actions(data: Transitions) -> Iterator[Repeats]:
    """For each column that records the action just taken, whether an action repeats it."""
    going = np.flatnonzero(data.discount > 0)
    going = going[:: 1 + len(going) // 5000]
    reached, codes = (
        data.states[data.next_index[going]],
        np.full((data.n_actions, len(data.levels)), np.nan, np.float32),
    )
    codes[data.taken[going]] = reached
    for column in np.flatnonzero((codes[data.taken[going]] == reached).all(0) & (reached != reached[:1]).any(0)):
        yield Repeats(int(column), codes[:, column].copy())
