"""Least-squares regression by XGBoost."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import orjson
import xgboost

from kbb.arrays import Flags, Floats, Ints
from kbb.core.transitions import Transitions
from kbb.functions.trees import LEAVES, Trees, with_action

BINNED_ROWS = 2500
PATIENCE = 3  # trees in a row that do not help


@dataclass(frozen=True)
class Shape:
    """The size of an ensemble. `depth` is at most 6."""

    trees: int
    depth: int
    rate: float = 0.3
    leaf_rows: float = 20


class Booster:
    """Fits trees to one target after another on the same rows, which it bins once."""

    def __init__(self, x: Floats, categorical: Flags, threads: int = 1, judged_on: Floats | None = None) -> None:
        """With rows to be `judged_on`, a fit stops adding trees when they no longer predict those."""
        self.categorical, self.threads = categorical, threads
        kinds = ["c" if flag else "q" for flag in categorical]
        binned = partial(xgboost.QuantileDMatrix, feature_types=kinds, enable_categorical=True, nthread=threads)
        # Finding the bins costs several times more than filling them, so a part of the rows does that.
        some = np.vstack([x[:: 1 + len(x) // BINNED_ROWS], np.fmin.reduce(x), np.fmax.reduce(x)])
        self.matrix = binned(x, ref=binned(some))
        self.judge = None if judged_on is None else binned(judged_on, ref=self.matrix)

    @classmethod
    def on(cls, data: Transitions, threads: int = 1) -> Booster:
        """On the states that were left, and the actions taken there."""
        return cls.on_pairs(data.states[data.state_index], data.levels, data.taken, data.n_actions, threads)

    @classmethod
    def on_pairs(cls, states: Floats, levels: Ints, actions: Ints, n_actions: int, threads: int = 1) -> Booster:
        """On states and, if there are several, their actions; `Trees.q` evaluates its fits."""
        if n_actions == 1:
            return cls(states, levels > 0, threads)
        return cls(with_action(states, actions), np.append(levels > 0, True), threads)

    def fit(self, y: Floats, shape: Shape, weight: Floats | None = None) -> Trees:
        """`y` and `weight` end in those of any rows to be judged on. `shape.leaf_rows` is a sum of weights."""
        rows, weight = self.matrix.num_row(), np.ones(len(y)) if weight is None else weight
        mean = float(np.average(y[:rows], weights=weight[:rows]))
        scale = float(np.std(y)) or 1.0  # XGBoost has absolute thresholds, and works in float32
        y = (y - mean) / scale
        self.matrix.set_info(label=y[:rows], weight=weight[:rows])
        settings = {
            "max_depth": shape.depth,
            "eta": shape.rate,
            "min_child_weight": shape.leaf_rows,
            "base_score": 0.0,
            "max_cat_to_onehot": 2**31 - 1,  # splits into sets of categories memorise noise
            "nthread": self.threads,
        }
        booster, best, least = xgboost.Booster(settings, [self.matrix, *filter(None, [self.judge])]), 0, np.inf
        for tree in range(shape.trees):
            booster.update(self.matrix, tree)
            loss = weight[rows:] @ (booster.predict(self.judge) - y[rows:]) ** 2 if self.judge else -tree
            if loss < least:
                best, least = tree, loss
            elif tree - best >= PATIENCE:
                break
        trees = orjson.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        return _flatten(trees[: best + 1], self.categorical, mean, scale)


def _flatten(trees: list[dict[str, list]], categorical: Flags, mean: float, scale: float) -> Trees:
    leaves, splits = np.zeros((len(trees), LEAVES)), []
    for index, tree in enumerate(trees):
        category = dict(zip(tree["categories_nodes"], tree["categories"], strict=True))
        pending = [(0, 0, LEAVES)]  # a node, and the first and the number of the leaf slots beneath it
        while pending:
            node, slot, slots = pending.pop()
            value, half = category.get(node, tree["split_conditions"][node]), slots // 2
            if tree["left_children"][node] < 0:
                leaves[index, slot] = value * scale
                continue
            splits.append(
                (index, tree["split_indices"][node], value, not tree["default_left"][node], 2**half - 1 << slot)
            )
            pending += [(tree["left_children"][node], slot, half), (tree["right_children"][node], slot + half, half)]
    leaves[0] += mean
    fields = {"tree": "i4", "column": "i4", "threshold": "f4", "missing_right": "?", "left": "u8"}
    table = np.array(splits, dtype=list(fields.items()))
    return Trees(leaves, np.zeros(1, int), categorical, **{name: table[name].copy() for name in fields})
