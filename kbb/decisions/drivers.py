"""How much each state column explains of something, beyond what the other columns do.

The model is a sum of step functions, one of each column. That is cheap enough to accompany every fit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.decisions.splits import Binned, leading_columns
from kbb.functions.encoding import Feature

MOST_ROWS, MOST_CELLS, MOST_COLUMNS, MOST_ACTIONS = 8000, 400_000, 16, 20
STEPS, LABELS = 10, 30
BY_CHANCE = 4.0  # standard deviations of a useless column's gain


class Explained(NamedTuple):
    gains: Floats  # (d,) the rise in the mean squared error without each column; 0 if chance could do as much
    residual: float  # the mean squared error with all of them


def some_rows(count: int, width: int) -> Ints:
    return np.random.default_rng(0).choice(count, min(count, MOST_ROWS, max(MOST_CELLS // width, 1000)), replace=False)


def indicators(taken: Ints) -> Floats:
    """(k, a) whether each row took each of the commonest actions."""
    return (taken[:, None] == np.argsort(-np.bincount(taken))[:MOST_ACTIONS]).astype(float)


class Additive:
    """At k encoded states, on the columns that matter most to `screen`, (k, a)."""

    def __init__(self, states: Floats, features: list[Feature], screen: Floats) -> None:
        columns = [
            Binned.of(j, each, states[:, j], LABELS if each.labels else STEPS) for j, each in enumerate(features)
        ]
        self.width, self.columns = len(features), leading_columns(columns, screen, MOST_COLUMNS)
        self.blocks = [column.bins[:, None] == np.unique(column.bins)[1:] for column in self.columns]

    def explain(self, y: Floats, given: Floats | None = None) -> Explained:
        """`y` is (k, a), and `given` has further regressors."""
        x = np.hstack([*self.blocks, *([] if given is None else [given])], dtype=float)
        x -= x.mean(axis=0)
        y = y - y.mean(axis=0)
        inverse = np.linalg.inv(x.T @ x + 1e-6 * np.eye(x.shape[1]))
        beta = inverse @ (x.T @ y)
        residual = float(((y - x @ beta) ** 2).sum()) / max(len(y) - x.shape[1] - 1, 1)
        gains, first = np.zeros(self.width), 0
        for column, block in zip(self.columns, self.blocks, strict=True):
            size = block.shape[1]
            own, first = slice(first, first + size), first + size
            gain = float(np.vdot(beta[own], np.linalg.solve(inverse[own, own], beta[own])))
            if gain > residual * (size + BY_CHANCE * np.sqrt(2 * size)) + 1e-7 * len(y) * y.var(axis=0).sum():
                gains[column.column] = (gain - residual * size) / len(y)
        return Explained(gains, residual)


def choice_importance(states: Floats, choices: Floats, features: list[Feature]) -> dict[str, float]:
    """Each column's share of what explains the `choices`, (k, a): probabilities, or indicators of actions."""
    choices = choices[:, np.argsort(-choices.var(axis=0))[:MOST_ACTIONS]].round(9)
    gains = Additive(states, features, choices).explain(choices - choices[0]).gains
    shares = gains / (gains.sum() or 1.0)
    return {features[column].name: float(shares[column]) for column in np.argsort(-shares, kind="stable")}
