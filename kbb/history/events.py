"""Values of events, by a linear model of how an episode's history moves on.

With features φ, weighted least squares gives E[r | s] = φ(s) · b and E[discount φ(s') | s] = φ(s) P, so the values
with h steps left are φ · θ_h, where θ_h = b + P θ_{h-1}. Without a horizon this is LSTD(0).

A forecast of events looks about as far ahead as the log reaches back, into tenures that no row shows. A flexible basis
has nothing to go on there, while these features go on meaning what they meant. So every method comes here.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.results import Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.functions.purchases import PurchaseBasis, Purchases, PurchaseValue, likely_variance
from kbb.learners.smooth import choose_inputs
from kbb.report import Caveat

HALF_LIVES = (1 / 20, 1 / 4.5, 1)  # as shares of the longest episode
CLUSTERS = 24  # of episodes, which the jackknife leaves out in turn
JITTER = 1e-6  # of a feature's sum of squares
PRIOR_ROWS = 300  # that say that a state column has no effect
ROWS_AT_ONCE = 16_384


def purchases_of(data: Transitions, until: float) -> Purchases:
    sizes, longest = np.abs(data.reward[data.reward != 0]), int(np.bincount(data.episode).max())
    return Purchases(float(sizes.mean()) if len(sizes) else 1.0, [longest * share for share in HALF_LIVES], until)


@dataclass(frozen=True)
class LinearInHistory:
    """The estimator for events. Their last state column is the tenure, which the history has taken in."""

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        known = np.arange(len(data.levels) - data.remembered - 1)
        unlimited = np.full((2, len(data.levels)), [[-np.inf], [np.inf]], np.float32)
        basis = PurchaseBasis(choose_inputs(data.states, data.levels, known, unlimited), data.remembered)
        cluster = data.group % CLUSTERS
        moments, horizon = _moments(data, basis, cluster), data.objective.horizon
        count, whole = len(moments), moments.sum(0)
        thetas = _induction(whole, data, basis)
        others = np.stack([_induction(whole - each, data, basis) for each in moments], axis=2)
        errors = (others.mean(2, keepdims=True) - others) * np.sqrt((count - 1) / count)

        least = 0.0 if data.reward.min() >= 0 else float(np.finfo(float).min)
        values = [PurchaseValue(basis, thetas[h], errors[h], least) for h in data.objective.stages or [1]]
        q, starts = values[-1].q(data.states), data.start_weight @ basis(data.states[data.start])
        following = PurchaseValue(basis, thetas[-2], errors[-2], least).q(data.states) if horizon else None
        influence = np.zeros(len(data))
        influence[np.unique(cluster, return_index=True)[1]] = starts @ errors[-1]
        log.record(lambda: values[-1], data, q)
        return Evaluation(
            value=values[-1],
            stop_reason="solved",
            estimate=data.policy_value(q),
            q=q,
            td_errors=data.td_errors(q, following),
            occupancy=np.zeros(len(data)),
            influence=influence,
            held_out=np.full(len(data.states), np.nan),
            bias_allowance=0.0,
            uncovered=0.0,
            caveats=_caveats(data),
            settings={"features": len(starts)},
            by_step=np.diff(thetas @ starts).tolist() if horizon else [],
            stages=list(values) if horizon else [],
        )

    def optimise(self, data: Transitions, log: Log) -> Search:
        raise InputError("bad_policy", "Events have no actions to choose among. Use the `logged` policy.")


def _moments(data: Transitions, basis: PurchaseBasis, cluster: Ints) -> Floats:
    """(clusters, p, 2p + 1) the weighted sums of φ times φ, the discounted next φ, and the reward."""
    weight = data.weight / likely_variance(data.states[:, -data.remembered :])[data.here]

    def of(rows: Ints) -> Floats:
        x, following = basis(data.states[data.here[rows]]), basis(data.states[data.after[rows]])
        return (x.T * weight[rows]) @ np.column_stack([x, data.discount[rows, None] * following, data.reward[rows]])

    members = [np.flatnonzero(cluster == each) for each in np.unique(cluster)]
    return np.array([sum(map(of, np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE))) for rows in members])


def _induction(moments: Floats, data: Transitions, basis: PurchaseBasis) -> Floats:
    """(horizon + 1, p) θ_0 to θ_horizon; without a horizon, θ_0 and the limit."""
    size, gamma = len(moments), float(data.discount.max())
    own = np.arange(size) <= basis.remembered
    squares = moments.diagonal()
    ridge = np.diag(squares * np.where(own, JITTER, PRIOR_ROWS / len(data)) + 1e-12 * (squares.max() or 1.0))
    # The ridge draws a state column's features towards keeping their values, and the others' towards none.
    keeps = gamma * ridge * (~own & (np.arange(size) % 3 != (basis.remembered + 1) % 3))
    solved = np.linalg.solve(moments[:, :size] + ridge, moments[:, size:] + np.pad(keeps, ((0, 0), (0, 1))))
    onward, b = _without_growth(solved[:, :-1], gamma), solved[:, -1]
    thetas = [np.zeros(size)]
    if not data.objective.horizon:
        return np.array([*thetas, np.linalg.solve((1 + 1e-12) * np.eye(size) - onward, b)])
    for _ in range(data.objective.horizon):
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
