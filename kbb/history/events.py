"""Values of events, by two linear models of how an episode's history moves on.

With features φ for which E[r | s] = φ(s) · b and E[discount φ(s') | s] = φ(s) P, the values with h steps left are
φ · θ_h, where θ_h = b + P θ_{h-1}. For the running means, b and P come from weighted least squares, which is LSTD(0)
with a horizon. For the features of `Kinds` they are known. The first model follows drifting habits and the second
holds steady over a long horizon. They err in different ways, so the value is their mean.

A forecast of events looks about as far ahead as the log reaches back, into tenures that no row shows. A flexible basis
has nothing to go on there, while these features go on meaning what they meant. So every method comes here.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.results import Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.functions.purchases import PRIOR_PERIODS, ROWS_AT_ONCE, PurchaseBasis, PurchaseValue, Record, tempered
from kbb.history.buyers import fit_basis, usual_basket
from kbb.report import Caveat

CLUSTERS = 24  # of episodes, which the jackknife leaves out in turn
JITTER = 1e-6  # of a feature's sum of squares
PRIOR_ROWS = 300  # that say that a state column has no effect
GAP_SHARE = 0.25  # of the gap between the models, as a standard error: the interval of their mean then reaches both
REFUNDS = 0.2  # of the volume one way: with less than this the other way, no episode's value has that sign
FLOOR = 0.5  # of the mean rate of spending, which is added to each, so that no silent episode weighs too much


@dataclass(frozen=True)
class LinearInHistory:
    """The estimator for events."""

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        unit, later = usual_basket(data), data.states[data.state_index, -data.remembered] > 0
        usual = replace(data, reward=np.where(later, tempered(data, unit), data.reward / unit))
        basis, cluster, horizon = fit_basis(usual), data.group % CLUSTERS, data.objective.horizon
        moments = _moments(usual, data.reward / unit - usual.reward, basis, cluster)
        count, whole = len(moments), moments.sum(0)
        models = _Models(data, basis, len(whole))
        learned, known = unit * models.learned(whole), unit * models.known(whole)
        others = unit * np.stack([models.learned(whole - each) for each in moments], axis=2)
        noise = (others.mean(2, keepdims=True) - others) * np.sqrt((count - 1) / count)
        thetas, gaps, bounds = np.stack([learned, known], axis=2), GAP_SHARE * (learned - known), _bounds(data.reward)

        def value(steps: int) -> PurchaseValue:
            return PurchaseValue(basis, thetas[steps], np.column_stack([noise[steps], gaps[steps]]), bounds)

        values = [value(steps) for steps in data.objective.stages or [1]]
        q, starts = values[-1].q(data.states), data.start_weight @ basis(data.states[data.start])
        influence = np.zeros(len(data))
        influence[np.unique(cluster, return_index=True)[1]] = starts @ noise[-1]
        log.record(lambda: values[-1], data, q)
        return Evaluation(
            value=values[-1],
            stop_reason="solved",
            estimate=data.policy_value(q),
            q=q,
            td_errors=data.td_errors(q, value(-2).q(data.states) if horizon else None),
            occupancy=np.zeros(len(data)),
            influence=influence,
            held_out=np.full(len(data.states), np.nan),
            bias_allowance=abs(float(starts @ gaps[-1])),
            uncovered=0.0,
            caveats=_caveats(data),
            settings={"features": len(starts)},
            by_step=np.diff(thetas.mean(2) @ starts).tolist() if horizon else [],
            stages=list(values) if horizon else [],
        )

    def optimise(self, data: Transitions, log: Log) -> Search:
        raise InputError("bad_policy", "Events have no actions to choose among. Use the `logged` policy.")


def _bounds(rewards: Floats) -> Floats:
    gains, costs = rewards.clip(min=0).sum(), -rewards.clip(max=0).sum()
    return np.array([0 if costs <= REFUNDS * gains else -np.inf, 0 if gains <= REFUNDS * costs else np.inf])


def _moments(data: Transitions, freaks: Floats, basis: PurchaseBasis, cluster: Ints) -> Floats:
    """(clusters, p, 2p + 4) the weighted sums of φ times φ, the discounted next φ, the reward and the discount.

    The last two columns leave out the variance's weights. They are for the reward, and for what was cut off `freaks`.
    """
    precision = data.weight / _likely_variance(data)

    def of(rows: Ints) -> Floats:
        x, following = basis(data.states[data.state_index[rows]]), basis(data.states[data.next_index[rows]])
        outcomes = np.column_stack([x, data.discount[rows, None] * following, data.reward[rows], data.discount[rows]])
        amounts = data.weight[rows, None] * np.column_stack([data.reward[rows], freaks[rows]])
        return x.T @ np.hstack([precision[rows, None] * outcomes, amounts])

    members = [np.flatnonzero(cluster == each) for each in np.unique(cluster)]
    return np.array([sum(map(of, np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE))) for rows in members])


def _likely_variance(data: Transitions) -> Floats:
    """(n,) of each reward, up to a factor: the rate of spending times the basket, from before the period."""
    rate, basket = np.empty((2, len(data)))
    for rows in np.array_split(np.arange(len(data)), 1 + len(data) // ROWS_AT_ONCE):
        record = Record.of(data.states[data.state_index[rows], -data.remembered :])
        middle, basket[rows] = len(record.recent_total) // 2, np.maximum(np.abs(record.basket()), 0.1)
        rate[rows] = np.abs(record.recent_total[middle]) / (record.recent_periods[middle] + PRIOR_PERIODS)
    return (rate + FLOOR * (rate.mean() or 1.0)) * basket


class _Models:
    """Each gives (horizon + 1, p) θ_0 to θ_horizon from the moments; without a horizon, θ_0 and the limit."""

    def __init__(self, data: Transitions, basis: PurchaseBasis, size: int) -> None:
        self.horizon, self.gamma, self.rows = data.objective.horizon, float(data.discount.max()), len(data)
        inputs, self.leaving, self.size = len(basis.inputs.columns), basis.kinds.leaving, size
        edges = np.cumsum([1, inputs, len(self.leaving)])
        one, own, self.kinds, self.means, self.products = np.split(np.arange(size), [*edges, size - inputs])
        self.first, self.of_inputs = np.append(one, own), np.append(own, self.products)

    def learned(self, moments: Floats) -> Floats:
        used = np.concatenate([self.first, self.means, self.products])
        onward, b = self._regressed(moments, used, used)
        return self._induction(_without_growth(onward, self.gamma), b, moments)

    def known(self, moments: Floats) -> Floats:
        """Only the first period, and the endings that the table shows, are learned."""
        onward, b = self._regressed(moments, self.first, self.kinds)
        spending = moments[self.kinds, self.means[0]].sum()
        discount = np.clip(moments[self.kinds, -3].sum() / spending, 0, self.gamma) if spending else self.gamma
        onward[self.kinds, self.kinds], b[self.kinds] = discount * (1 - self.leaving), 1
        return self._induction(onward, b, moments)

    def _regressed(self, moments: Floats, on: Ints, following: Ints) -> tuple[Floats, Floats]:
        """P and b. The ridge draws a product with an input towards keeping its value, and the rest towards none."""
        squares = moments.diagonal()
        ridge = JITTER * squares + 1e-12 * (squares.max() or 1.0)
        ridge[self.of_inputs] += PRIOR_ROWS / self.rows * squares[self.of_inputs]
        sums = moments[:, self.size : -3].copy()
        sums[self.products, self.products] += self.gamma * ridge[self.products]
        solved, kept = np.zeros_like(sums), np.ix_(on, np.append(following, self.size))
        solved[kept] = np.linalg.solve(moments[np.ix_(on, on)] + np.diag(ridge[on]), sums[kept])
        return solved[:, :-1], solved[:, -1]

    def _induction(self, onward: Floats, b: Floats, moments: Floats) -> Floats:
        """Freaks will come again, but not to the same episodes: each expects its share of them."""
        usual, freaks = moments[self.means[0], -2:]
        b[len(self.first) :] *= 1 + (freaks / usual if usual else 0)
        thetas: list[Floats] = [np.zeros(self.size)]
        if not self.horizon:
            return np.array([*thetas, np.linalg.solve((1 + 1e-12) * np.eye(self.size) - onward, b)])
        for _ in range(self.horizon):
            thetas.append(b + onward @ thetas[-1])
        return np.array(thetas)


def _without_growth(onward: Floats, gamma: float) -> Floats:
    """The features are means, which cannot grow for ever. A mode that does is a passing trend, so it is held level."""
    rates, modes = np.linalg.eig(onward)
    growing = np.abs(rates) > gamma
    excess = rates[growing] * (1 - gamma / np.abs(rates[growing]))
    return onward - ((modes[:, growing] * excess) @ np.linalg.pinv(modes)[growing]).real


def _caveats(data: Transitions) -> list[Caveat]:
    longest, gamma = int(np.bincount(data.episode).max()), float(data.discount.max())
    if (data.objective.horizon or np.inf) <= longest or gamma**longest < 0.1:
        return []
    beyond = f"The value looks further ahead than the {longest:,} periods of the longest episode."
    return [Caveat("past_the_edge", f"{beyond} It assumes that episodes go on changing as they have so far.")]
