"""The shallow tree whose actions have the largest total score (Athey and Wager's policy tree).

A split that is chosen for its own gain misses those that pay only together. So the last two levels are searched
exhaustively, from histograms of pairs of columns, and a level above them looks two levels ahead.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.decisions.splits import Binned, Test, conjunction, leading_columns, sample_of, totals_by
from kbb.functions.encoding import Encoding
from kbb.functions.rules import RuleList
from kbb.question import Rule, RulesPolicy

MOST_COLUMNS, MOST_ACTIONS = 10, 24
ROOTS = 3  # columns whose best first split is grown to the full depth
WORTH_A_RULE = 0.004  # of what any policy could gain over the best single action


class Node(NamedTuple):
    total: float
    action: int = -1
    split: tuple[Test, Node, Node] | None = None  # with the nodes for passing and for failing


def best_tree(
    states: Floats, scores: Floats, weights: Floats, depth: int, encoding: Encoding
) -> tuple[RuleList, RulesPolicy]:
    """From m encoded states, each action's score there, (m, n_actions), and their weights. The two results agree."""
    rows, weights = sample_of(weights, len(encoding.features))
    regrets = scores[rows] - scores[rows].max(axis=1, keepdims=True)
    wins = np.bincount(regrets.argmax(axis=1), weights, scores.shape[1])
    actions = np.union1d(np.argsort(-wins)[:MOST_ACTIONS], [(weights @ regrets).argmax()])
    columns = [Binned.of(j, feature, states[rows, j]) for j, feature in enumerate(encoding.features)]
    regrets = regrets[:, actions]
    columns = leading_columns(columns, regrets - regrets.mean(axis=1, keepdims=True), MOST_COLUMNS)
    root = _Grower(columns, weights[:, None] * regrets).grow(np.arange(len(rows)), depth, ROOTS)

    leaves = [(*conjunction(tests, encoding.features), int(actions[action])) for tests, action in _leaves(root, [])]
    otherwise = leaves[-1][2]
    while leaves and leaves[-1][2] == otherwise:
        leaves.pop()
    rules = [Rule(when=when, action=encoding.actions[action]) for _, when, action in leaves]
    chooser = RuleList.of(
        [*(leaf[0] for leaf in leaves), []], [*(leaf[2] for leaf in leaves), otherwise], scores.shape[1]
    )
    return chooser, RulesPolicy(rules=rules, otherwise=encoding.actions[otherwise])


def _leaves(node: Node, passed: list[Test]) -> Iterator[tuple[list[Test], int]]:
    """In an order in which a leaf needs only the tests that it passes, since earlier leaves take the other states."""
    if node.split is None:
        yield passed, node.action
    else:
        yield from _leaves(node.split[1], [*passed, node.split[0]])
        yield from _leaves(node.split[2], passed)


class _Grower:
    def __init__(self, columns: list[Binned], gains: Floats) -> None:
        self.columns, self.gains = columns, gains
        self.cost = WORTH_A_RULE * (gains.max(axis=1).sum() - gains.sum(axis=0).max())

    def grow(self, rows: Ints, depth: int, tries: int = 1) -> Node:
        totals = self.gains[rows].sum(axis=0)
        best = Node(float(totals.max()) - self.cost, int(totals.argmax()))
        if not depth or self.gains[rows].max(axis=1).sum() - totals.max() <= self.cost:
            return best
        for binned, passes in self._ranked_tests(rows, ahead=depth > 1)[: tries if depth > 2 else 1]:
            passing = passes[binned.bins[rows]]
            yes, no = self.grow(rows[passing], depth - 1), self.grow(rows[~passing], depth - 1)
            if yes.total + no.total > best.total + 1e-6 * self.cost:
                best = Node(yes.total + no.total, split=((binned, passes), yes, no))
        return best

    def _ranked_tests(self, rows: Ints, ahead: bool) -> list[Test]:
        """Each column's best test, the best first. With `ahead`, each side may be split once more."""
        gains, bins = self.gains[rows], [column.bins[rows] for column in self.columns]
        totals = [totals_by(each, column.size, gains) for each, column in zip(bins, self.columns, strict=True)]
        tests = [column.tests(each) for column, each in zip(self.columns, totals, strict=True)]
        found = []
        for column, own, total, passes in zip(self.columns, bins, totals, tests, strict=True):
            passing = passes @ np.bincount(own, minlength=column.size)
            if not len(passes := passes[(passing > 0) & (passing < len(rows))]):
                continue
            sides = np.vstack([passes, ~passes]).astype(float)
            by_side = sides @ total
            best = now = by_side.max(axis=1)
            for other, second, further in zip(self.columns, bins, tests, strict=True) if ahead else []:
                joint = totals_by(own * other.size + second, column.size * other.size, gains).reshape(column.size, -1)
                within = further @ (sides @ joint).reshape(len(sides), other.size, -1)
                split = within.max(axis=2) + (by_side[:, None] - within).max(axis=2)
                best = np.maximum(best, split.max(axis=1, initial=-np.inf) - self.cost)
            value = (best + 1e-6 * now).reshape(2, -1).sum(axis=0)  # of equals, the test that gains most by itself
            at = int((value >= value.max() - 1e-9 * self.cost).argmax())
            found.append((value[at], (column, passes[at])))
        return [test for _, test in sorted(found, key=lambda each: -each[0])]
