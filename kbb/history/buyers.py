"""The features of events that are learned: the kinds of buyers that the log holds, and the size of a purchase."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit

from kbb.arrays import Floats
from kbb.core.transitions import Transitions
from kbb.functions.purchases import Kinds, PurchaseBasis, Purchases, Record, basket_terms
from kbb.learners.smooth import choose_inputs

HALF_LIVES = (1 / 20, 1 / 4.5, 1)  # as shares of the longest episode
BUYING_CHANCES = 14
LEAVING_RATES = (0, 0.3, 1, 3, 10)  # in the time of the longest episode
EM_STEPS = 200  # which also keeps the shares smooth: the likelihood is nearly flat in how they are split
MOST_RECORDS = 20_000
MOST_PURCHASES = 200_000
PRIOR_PURCHASES = 30  # that say that a basket is the episode's own mean one


def purchases_of(data: Transitions, until: float) -> Purchases:
    longest = int(np.bincount(data.episode).max())
    return Purchases(usual_basket(data), [longest * share for share in HALF_LIVES], until)


def usual_basket(data: Transitions) -> float:
    """The mean size of a purchase, which a few freaks do not move. It is negative where events are costs."""
    sizes = np.abs(data.reward[data.reward != 0])
    size = np.minimum(sizes, np.quantile(sizes, 0.995, method="lower")).mean() if len(sizes) else 1.0
    return float(np.copysign(size, data.reward.sum()))


def fit_basis(data: Transitions) -> PurchaseBasis:
    """The last column of the state itself is the tenure, which the history has taken in."""
    known = np.arange(len(data.levels) - data.remembered - 1)
    unlimited = np.full((2, len(data.levels)), [[-np.inf], [np.inf]], np.float32)
    inputs = choose_inputs(data.states, data.levels, known, unlimited)
    rows = np.flatnonzero((data.reward != 0) & (data.states[data.state_index, -data.remembered] > 0))
    rows = rows[:: 1 + len(rows) // MOST_PURCHASES]
    states = data.states[data.state_index[rows]]
    record = Record.of(states[:, -data.remembered :])
    weight = data.weight[rows] / np.maximum(np.abs(record.basket(4)), 0.2) ** 2
    basket = _basket(basket_terms(record, inputs(states)), data.reward[rows], weight)
    return PurchaseBasis(inputs, data.remembered, _kinds(data), basket)


def _basket(terms: Floats, amounts: Floats, weight: Floats) -> Floats:
    """Ridge regression, towards the multiple of an episode's own mean basket that fits best."""
    usual, gram = np.zeros(terms.shape[1]), (terms.T * weight) @ terms
    usual[1] = (weight * amounts) @ terms[:, 1] / (gram[1, 1] or 1.0)
    ridge = np.diag(gram.diagonal() * PRIOR_PURCHASES / max(len(terms), 1) + 1e-12)
    return usual + np.linalg.solve(gram + ridge, terms.T @ (weight * (amounts - terms @ usual)))


def _kinds(data: Transitions) -> Kinds:
    """The shares of the kinds by expectation-maximisation, from each episode's whole record."""
    last = np.flatnonzero(np.diff(data.episode, append=data.episode[-1] + 1))
    last = last[:: 1 + len(last) // MOST_RECORDS]
    histories = data.states[
        np.where(data.discount[last] > 0, data.next_index[last], data.state_index[last]), -data.remembered :
    ]
    _, distinct, same = np.unique(histories[:, :3], axis=0, return_index=True, return_inverse=True)
    record, weight = Record.of(histories[distinct]), np.bincount(same, data.weight[last]) / data.weight[last].sum()

    longest = max(float(record.periods.max()), 2.0)
    buying = expit(np.linspace(-np.log(longest) - 1, np.log(longest) + 2, BUYING_CHANCES))
    leaving = -np.expm1(-np.array(LEAVING_RATES) / longest)
    kinds = Kinds(buying, leaving, np.full(len(buying), 1 / len(buying)), np.full(len(leaving), 1 / len(leaving)))
    for _ in range(EM_STEPS):
        by_buying, by_leaving, _ = kinds.posteriors(record)
        kinds = replace(kinds, buying_shares=weight @ by_buying + 1e-9, leaving_shares=weight @ by_leaving + 1e-9)
    return kinds
