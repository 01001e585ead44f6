"""What is remembered of an episode of events, and values that are linear in it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.transitions import Transitions
from kbb.functions.history import fading_sum
from kbb.functions.inputs import Inputs
from kbb.functions.parts import part

MEANS = ("spending", "frequency", "frequency times basket", "prior basket", "prior")
PRIOR_PERIODS = 3
# Grids over the unknowns of the BG/NBD model: the periods that its prior on the rate is worth, and the odds of leaving.
RATE_PRIORS = (4, 16)
LEAVING_ODDS = (0.02, 0.3)
PRIOR_PURCHASES = 0.5


@part("history.purchases")
@dataclass(frozen=True)
class Purchases:
    """Estimates of what an episode earns in a period. A purchase is a period that earned or cost something.

    Each is a posterior mean under some simple model, so its own next value is close to a linear function of them all.
    For each half-life there are fading means of repeat purchases, with the weight that is left to their prior. The rest
    are rate * basket * the chance of not having left, in the manner of BG/NBD. All are 0 before the first period.
    """

    basket: float  # the mean size of a purchase, which is the unit of amounts
    half_lives: list[float]  # in periods, rising
    until: float  # when the table stopped, by its own clock

    @property
    def names(self) -> list[str]:
        means = [f"({name}, half-life {half_life:.3g})" for half_life in self.half_lives for name in MEANS]
        return ["(has begun)", *means, *(f"(still buying, {k}, {odds})" for k in RATE_PRIORS for odds in LEAVING_ODDS)]

    def __call__(self, data: Transitions, actions: Ints) -> Floats:
        amount, ones = data.reward / self.basket, np.ones(len(data))
        repeat = np.append(False, data.episode[1:] == data.episode[:-1])
        bought = (amount != 0) & repeat
        periods, purchases = fading_sum(data, ones), fading_sum(data, bought)
        begun, silence = periods > 0, fading_sum(data, repeat & ~bought, restarts=bought)
        basket = begun * (fading_sum(data, amount) + 1) / (purchases + 2)

        columns = np.empty((len(data.states), len(self.names)), np.float32)
        columns[:, 0], free = begun, iter(columns.T[1:])
        for half_life in self.half_lives:
            share = begun / (fading_sum(data, repeat, half_life) + PRIOR_PERIODS)
            spending, frequency = (share * fading_sum(data, x, half_life) for x in (amount * repeat, bought))
            for values in (spending, frequency, frequency * basket, share * basket, share):
                next(free)[:] = values
        for prior in RATE_PRIORS:
            rate = (purchases + PRIOR_PURCHASES) / (periods + prior)
            unlikely = (purchases + PRIOR_PURCHASES) * np.log1p(silence / (periods - silence + prior))
            for odds in LEAVING_ODDS:
                next(free)[:] = rate * basket / (1 + odds * np.expm1(np.minimum(unlikely, 30)))
        return columns


def likely_variance(histories: Floats) -> Floats:
    """(k,) of the next reward, up to a factor, from the columns of `Purchases`: the spending times the basket."""
    spending, _, _, prior_basket, prior = histories[:, 1 + len(MEANS) :][:, : len(MEANS)].T.astype(float)
    rate, basket = np.abs(spending + prior_basket), np.abs(prior_basket) / np.maximum(prior, 1e-12)
    return np.where(prior > 0, (rate + 0.3 * rate.mean()) * np.maximum(basket, 0.1), 1.0)


@part("history.purchase_basis")
@dataclass(frozen=True)
class PurchaseBasis:
    """The history columns and a flag for the first period. The state's other inputs scale three of them."""

    inputs: Inputs
    remembered: int

    def __call__(self, states: Floats) -> Floats:
        """(k, features) float64."""
        histories = states[:, -self.remembered :].astype(float)
        first = 1 - histories[:, :1]
        scaled = np.column_stack([first, histories[:, -1 - len(RATE_PRIORS) * len(LEAVING_ODDS)], histories[:, -1]])
        products = self.inputs(states)[:, :, None] * scaled[:, None]
        return np.hstack([first, histories, products.reshape(len(states), products.shape[1] * 3)])


@part("history.purchase_value")
@dataclass(frozen=True)
class PurchaseValue:
    basis: PurchaseBasis
    theta: Floats  # (features,)
    errors: Floats  # (features, c) whose outer products add up to the covariance of `theta`
    least: float  # 0 where no period ever cost anything

    def q(self, states: Floats) -> Floats:
        return np.maximum(np.concatenate(self._each(states, self.theta[:, None])), self.least)

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return np.concatenate([np.linalg.norm(part, axis=1) for part in self._each(states, self.errors)])

    def _each(self, states: Floats, weights: Floats) -> list[Floats]:
        return [self.basis(block) @ weights for block in np.array_split(states, 1 + len(states) // 8192)]
