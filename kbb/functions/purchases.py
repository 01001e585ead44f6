"""What is remembered of an episode of events, and values that are linear in features of that.

A purchase is a period that earned or cost something. The first period stands apart, since it always has an event.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.transitions import Transitions
from kbb.functions.history import fading_sum
from kbb.functions.inputs import Inputs
from kbb.functions.parts import part

PRIOR_PERIODS = 3  # of silence, that every fading mean begins with
# Grids over the unknowns of the BG/NBD model: the periods that its prior on the rate is worth, and the odds of leaving.
RATE_PRIORS = (4, 16)
LEAVING_ODDS = (0.02, 0.3)
PRIOR_PURCHASES = 0.5
ROWS_AT_ONCE = 8192
FREAK = 20  # times the episode's mean purchase so far, or everyone's if that is more


def tempered(data: Transitions, basket: float) -> Floats:
    """(n,) the rewards in multiples of `basket`, with a freak cut down to a size that says something of its episode."""
    amount = data.reward / basket
    own = (fading_sum(data, np.abs(amount)) + 1) / (fading_sum(data, amount != 0) + 1)
    limit = FREAK * np.maximum(own[data.state_index], 1)
    return amount.clip(-limit, limit)


class Record(NamedTuple):
    """k episodes so far, each array (k,) or (half-lives, k). Amounts are in mean baskets."""

    periods: Floats
    purchases: Floats  # after the first period
    silence: Floats  # periods since the last purchase
    total: Floats
    recent_periods: Floats  # these three are fading sums, without the first period
    recent_purchases: Floats
    recent_total: Floats

    @classmethod
    def of(cls, histories: Floats) -> Record:
        columns = np.array(histories.T, float)
        return cls(*columns[:4], *np.split(columns[4:], 3))

    def basket(self, prior: float = 1) -> Floats:
        """The mean purchase, drawn towards everyone's as if by `prior` more of those."""
        return (self.total + prior) / (self.purchases + 1 + prior)


@part("history.purchases")
@dataclass(frozen=True)
class Purchases:
    """The memory of events, whose columns are those of a `Record`."""

    basket: float  # the mean size of a purchase
    half_lives: list[float]  # in periods, rising
    until: float  # when the table stopped, by its own clock

    @property
    def names(self) -> list[str]:
        sums = ("periods", "purchases", "spending")
        fading = [f"({name}, half-life {half_life:.3g})" for name in sums for half_life in self.half_lives]
        return ["(periods so far)", "(purchases so far)", "(periods of silence)", "(spending so far)", *fading]

    def __call__(self, data: Transitions, actions: Ints) -> Floats:
        amount, repeat = tempered(data, self.basket), np.append(False, data.episode[1:] == data.episode[:-1])
        bought = (amount != 0) & repeat
        sums = [(np.ones(len(data)), np.inf, None), (bought, np.inf, None), (repeat & ~bought, np.inf, bought)]
        sums += [(amount, np.inf, None)]
        sums += [(terms, span, None) for terms in (repeat, bought, amount * repeat) for span in self.half_lives]
        return np.column_stack([fading_sum(data, *each).astype(np.float32) for each in sums])


@part("history.kinds")
@dataclass(frozen=True)
class Kinds:
    """Each episode has its own chance of buying in a period, and of leaving for good, unseen, before each.

    This is the BG/BB model, with free weights on a grid in place of its two beta distributions.
    """

    buying: Floats  # (g,)
    leaving: Floats  # (j,)
    buying_shares: Floats
    leaving_shares: Floats

    def posteriors(self, record: Record) -> tuple[Floats, Floats, Floats]:
        """Of each chance of buying, (k, g), and of leaving, (k, j); and P(purchase next period, leaving), (k, j).

        An episode stayed until its last purchase. It then either stayed silent, or left in some period of the silence,
        which is a geometric series. Each term is a product of a factor for buying and one for leaving.
        """
        bought, silence = record.purchases[:, None], record.silence[:, None]
        active = np.maximum(record.periods[:, None] - 1 - silence, 0)
        idle, stays = np.log1p(-self.buying), np.log1p(-self.leaving)
        logs = bought * np.log(self.buying) + (active - bought) * idle
        buys = self.buying_shares * np.exp(logs - logs.max(1, keepdims=True, initial=-np.inf))
        lasts = self.leaving_shares * np.exp(active * stays)
        silent, there = buys * np.exp(silence * idle), lasts * np.exp(silence * stays)
        left = self.leaving / -np.expm1(idle[:, None] + stays)
        by_buying = buys * (lasts @ left.T) + silent * (there @ (1 - left).T)
        by_leaving = lasts * (buys @ left) + there * (silent @ (1 - left))
        evidence = by_buying.sum(1, keepdims=True) + 1e-300
        next_purchase = (silent @ self.buying)[:, None] * there * (1 - self.leaving)
        return by_buying / evidence, by_leaving / evidence, next_purchase / evidence


def basket_terms(record: Record, inputs: Floats) -> Floats:
    """(k, 6 + inputs) whatever bears on the size of the next purchase."""
    own, middle = record.basket(0.5), len(record.recent_total) // 2
    recent = (record.recent_total[middle] + own) / (record.recent_purchases[middle] + 1)
    rate = (record.purchases + PRIOR_PURCHASES) / (record.periods + RATE_PRIORS[0])
    terms = [np.ones(len(own)), own, record.basket(4), 1 / (record.purchases + 2), recent, rate * own]
    return np.column_stack([*terms, inputs / (record.purchases[:, None] + 2)])


def running_means(record: Record) -> list[Floats]:
    """Simple estimates of the next period's spending, each of whose next values is nearly linear in them all.

    Fading means come with the weight that is left to their prior. The rest are rate * basket * the chance of not
    having left, in the manner of BG/NBD.
    """
    basket = record.basket()
    means: list[Floats] = [np.ones(len(basket))]
    for periods, purchases, total in zip(*record[4:], strict=True):
        share = 1 / (periods + PRIOR_PERIODS)
        means += [share * total, share * purchases, share * purchases * basket, share * basket, share]
    for prior in RATE_PRIORS:
        count = record.purchases + PRIOR_PURCHASES
        unlikely = count * np.log1p(record.silence / (record.periods - record.silence + prior))
        rate, odds = count / (record.periods + prior), np.expm1(np.minimum(unlikely, 30))
        means += [rate * basket / (1 + each * odds) for each in LEAVING_ODDS]
    return means


@part("history.purchase_basis")
@dataclass(frozen=True)
class PurchaseBasis:
    """Features in four blocks. In the first period all but the first are 0, and afterwards that one is.

    They are: 1 and the state's inputs; the next period's expected spending by the chance of leaving, under `kinds`; the
    running means; and the last of those times the inputs.
    """

    inputs: Inputs
    remembered: int
    kinds: Kinds
    basket: Floats  # the weights of `basket_terms`

    def __call__(self, states: Floats) -> Floats:
        """(k, features) float64."""
        record, inputs = Record.of(states[:, -self.remembered :]), self.inputs(states)
        begun, means = record.periods[:, None] > 0, running_means(record)
        expected = self.kinds.posteriors(record)[2] * (basket_terms(record, inputs) @ self.basket)[:, None]
        later = np.column_stack([expected, *means, means[-1][:, None] * inputs])
        return np.hstack([~begun, ~begun * inputs, begun * later])


@part("history.purchase_value")
@dataclass(frozen=True)
class PurchaseValue:
    basis: PurchaseBasis
    thetas: Floats  # (features, models)
    errors: Floats  # (features, c) whose outer products add up to the covariance of their mean
    bounds: Floats  # (2,) of each model's values

    def q(self, states: Floats) -> Floats:
        return np.concatenate(self._each(states, self.thetas)).clip(*self.bounds).mean(1, keepdims=True)

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return np.concatenate([np.linalg.norm(part, axis=1) for part in self._each(states, self.errors)])

    def _each(self, states: Floats, weights: Floats) -> list[Floats]:
        return [self.basis(block) @ weights for block in np.array_split(states, 1 + len(states) // ROWS_AT_ONCE)]
