"""The value of a bare state: the mean of its values over the histories with which the log reached it.

Every action and stage goes through the same linear smoother on the same rows, so that their differences hold none of
the scatter between histories.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.results import ValueFunction
from kbb.core.transitions import Transitions
from kbb.estimators.tabular.states import is_finite, number_states
from kbb.functions.finite import StateIndex, TableValues
from kbb.functions.levels import LevelMeans
from kbb.functions.smooth import QUADRATIC, Smooth
from kbb.functions.values import Expansion, LearnedFunction, LinearValue
from kbb.learners.boosting import Booster, Shape
from kbb.learners.metric import rank_columns, unit_spread
from kbb.learners.smooth import MOST_LEVELS, choose_inputs, conditioner, make_smooth, spread_out

MOST_ROWS = 40_000
MOST_COLUMNS = 40
CENTRES = 100
CLUSTERS = 16
RIDGES = 10.0 ** np.arange(-7, 1)  # for each row


def mean_over_histories(data: Transitions, values: Sequence[ValueFunction]) -> list[ValueFunction]:
    """Functions of the bare state, from `values` of `data`'s states. The last is the one that matters most.

    A mean's standard error is that of the values in it, with that of sampling the histories.
    """
    bare = data.without_history()
    finite = is_finite(bare)
    at, group, weight = _visits(data, len(data.states) if finite and len(values) == 1 else MOST_ROWS, bare, finite)
    states = data.states[at]
    policy = np.ones((len(at), 1)) if data.target is None else data.target[at]
    q = np.stack([value.q(states) for value in values], axis=2)
    v = np.einsum("ka,ka->k", q[:, :, -1], policy)
    errors = values[-1].std_errors(states, policy)
    if finite:
        return _by_state(bare, at, group, weight, q, v, errors)
    return _smoothed(bare.states[at], bare.levels, group % CLUSTERS, weight, q, v, errors)


def _visits(data: Transitions, most: int, bare: Transitions, finite: bool) -> tuple[Ints, Ints, Floats]:
    """About `most` of the states in use, and each finite one at least once, with their groups and weights."""
    group, weight, going = np.zeros(len(data.states), np.intp), np.zeros(len(data.states)), data.discount > 0
    weight[data.start] = 1
    for states, rows in ((data.next_index[going], going), (data.state_index, slice(None))):
        group[states], weight[states] = data.group[rows], data.weight[rows]
    used = np.flatnonzero(weight)
    at = np.random.default_rng(0).permutation(used)
    firsts = np.unique(number_states(bare).code[at], return_index=True)[1] if finite else np.zeros(0, np.intp)
    at = np.union1d(at[:most], at[firsts])
    return at, group[at], weight[at] / weight[at].mean()


def _by_state(
    bare: Transitions, at: Ints, group: Ints, weight: Floats, q: Floats, v: Floats, errors: Floats
) -> list[ValueFunction]:
    states = number_states(bare)
    code, count = states.code[at], len(states)
    share = weight / np.bincount(code, weight, count)[code]

    def means(y: Floats) -> Floats:
        return np.append(np.bincount(code, share * y, count), np.average(y, weights=weight))

    pairs, pair = np.unique(group * count + code, return_inverse=True)
    scatter = np.bincount(pairs % count, np.bincount(pair, share * (v - means(v)[code])) ** 2, count)
    variance = means(errors) ** 2 + np.append(scatter, v.var())
    index, tables = StateIndex(states.rows, bare.levels), np.apply_along_axis(means, 0, q)
    return [TableValues(index, table, np.zeros_like(table), variance) for table in np.moveaxis(tables, 2, 0)]


def _smoothed(
    states: Floats, levels: Ints, cluster: Ints, weight: Floats, q: Floats, v: Floats, errors: Floats
) -> list[ValueFunction]:
    """Ridge regression on smooth features, and on trees and level means that were fitted to what those left of `v`."""
    smooth, mix = _features(states, levels, v)
    x = smooth(states) @ mix
    weight = weight * _precision(states, levels, _ridge_fit(x, v, weight, cluster)[1])
    ridge, left = _ridge_fit(x, v, weight, cluster)
    learned = _learned(states, levels, left, weight)
    x = np.column_stack([x, *(each.q(states, 1)[:, 0] for each in learned)])
    ridge = np.append(ridge, np.full(len(learned), 1e-6 * len(v) * (v.var() or 1.0)))
    smoother = np.linalg.solve((x.T * weight) @ x + np.diag(ridge), x.T * weight)
    scatter = (v - x @ (smoother @ v))[:, None] * (cluster[:, None] == np.arange(CLUSTERS))

    def expansion(y: Floats) -> Expansion:
        """Of (k, n_actions, c). A learned function has one weight for all actions."""
        theta = np.tensordot(smoother, y, 1)
        return Expansion(smooth, learned, np.tensordot(mix, theta[: mix.shape[1]], 1), theta[mix.shape[1] :].mean(1))

    spread = expansion(np.column_stack([errors, scatter])[:, None].repeat(q.shape[1], axis=1))
    stages = np.moveaxis(q, 2, 0)
    return [LinearValue(expansion(y[:, :, None]), spread, np.array([y.min(), y.max()])) for y in stages]


def _features(states: Floats, levels: Ints, v: Floats) -> tuple[Smooth, Floats]:
    columns = rank_columns(states, levels, v)[:MOST_COLUMNS]
    inputs = choose_inputs(states, levels, columns, np.full((2, len(levels)), [[-np.inf], [np.inf]], np.float32))
    rng = np.random.default_rng(0)
    u = inputs(states[rng.permutation(len(states))[:2000]])
    metric = unit_spread(np.eye(u.shape[1])[:, np.isin(inputs.columns, columns[:QUADRATIC])], u)
    smooth = make_smooth(inputs, u, columns[: 2 * QUADRATIC], metric, spread_out(u @ metric, CENTRES, rng))
    return smooth, conditioner(smooth, u).astype(float)


def _precision(states: Floats, levels: Ints, residuals: Floats) -> Floats:
    """(k,) with mean 1. Where a state says much of the history, as a first state does, its values hardly scatter."""
    distance = np.abs(residuals)
    spread = Booster(states, levels > 0).fit(distance, Shape(10, 3, leaf_rows=len(states) / 50))(states)[:, 0]
    precision = np.maximum(spread, 0.2 * distance.mean() or 1.0) ** -2.0
    return precision / precision.mean()


def _ridge_fit(x: Floats, v: Floats, weight: Floats, cluster: Ints) -> tuple[Floats, Floats]:
    """The penalty with the least error on clusters that were left out, (features,), and the residuals under it."""
    folds = [cluster % 4 == fold for fold in range(4)]
    grams = np.array([(x[rows].T * weight[rows]) @ x[rows] for rows in folds])
    sums = np.array([x[rows].T @ (weight * v)[rows] for rows in folds])

    def error(ridge: Floats) -> float:
        thetas = np.linalg.solve(grams.sum(0) - grams + np.diag(ridge), (sums.sum(0) - sums)[:, :, None])[:, :, 0]
        return float(np.einsum("fi,fij,fj->", thetas, grams, thetas) - 2 * np.sum(thetas * sums))

    ridge = min((np.append(1e-9, np.full(x.shape[1] - 1, len(v) * each)) for each in RIDGES), key=error)
    return ridge, v - x @ np.linalg.solve(grams.sum(0) + np.diag(ridge), sums.sum(0))


def _learned(states: Floats, levels: Ints, left: Floats, weight: Floats) -> list[LearnedFunction]:
    learned: list[LearnedFunction] = []
    for column in np.flatnonzero(levels > MOST_LEVELS):
        codes, size = states[:, column].astype(int), levels[column] + 1
        means = np.bincount(codes, weight * left, size) / (np.bincount(codes, weight, size) + 10)
        learned.append(LevelMeans(int(column), means))
        left = left - means[codes]
    shape = Shape(trees=10, depth=3, leaf_rows=len(left) / 50)
    return [*learned, Booster(states, levels > 0).fit(left, shape, weight)]
