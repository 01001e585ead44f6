"""Example tables, made up by small simulations."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kbb.arrays import Floats, Ints

PLANS = np.array(["basic", "plus", "premium"])
PRICES = np.array([10.0, 20.0, 35.0])
OFFERS = np.array(["none", "email", "discount"])
MONTHS = 24


def subscribers(customers: int = 3000, seed: int = 0) -> pa.Table:
    """Two years of monthly rows of subscribers, who join over the first eighteen months.

    The state is `engagement`, `tenure` and `plan`. Each month a customer gets an `offer`, pays `revenue`, and may have
    `churned`. Those who are still there in the last month are cut off. `proposed` is the offer that a new policy
    would make: a discount for the disengaged, an email for the lukewarm, and nothing for the rest.
    """
    rng = np.random.default_rng(seed)
    joined = rng.integers(1, 19, customers)
    plan = rng.choice(len(PLANS), customers, p=[0.5, 0.35, 0.15])
    engagement = rng.beta(3, 2.5, customers).round(3)
    active = np.ones(customers, bool)
    months = []
    for month in range(1, MONTHS + 1):
        who = np.flatnonzero(active & (joined <= month))
        level, tenure = engagement[who], month - joined[who]
        offer = _logged_offer(level, rng)
        revenue, churned, engagement[who] = _month(level, tenure, plan[who], offer, rng)
        active[who] = ~churned
        rows = {
            "customer": who + 1001,
            "month": np.full(len(who), month),
            "engagement": level,
            "tenure": tenure,
            "plan": PLANS[plan[who]],
            "offer": OFFERS[offer],
            "revenue": revenue,
            "churned": churned,
            "proposed": OFFERS[_proposed_offer(level)],
        }
        months.append(pa.table(rows))
    return pa.concat_tables(months).sort_by([("customer", "ascending"), ("month", "ascending")])


def orders(customers: int = 5000, days: int = 728, seed: int = 0) -> pa.Table:
    """A shop's orders from 2023 on: `customer`, `date`, `amount`, and the `channel` by which the customer came.

    Customers first order within the first 600 days. Each has a rate, a usual basket and a day of leaving, none of
    which the table shows. One order in fifty is refunded a week later. More `days` add to the same orders.
    """
    rng = np.random.default_rng(seed)
    joined, referred = rng.integers(0, 600, customers), rng.random(customers) < 0.3
    rate, basket = rng.gamma(1.2, 0.02, customers), rng.lognormal(3.4 + 0.3 * referred, 0.5)
    lasts = np.minimum(rng.exponential(rng.lognormal(6.2 + 0.5 * referred, 0.8)), 2000)
    who = np.repeat(np.arange(customers), 1 + rng.poisson(rate * lasts))
    repeat = np.append(False, who[1:] == who[:-1])
    day = joined[who] + (repeat * lasts[who] * rng.random(len(who))).astype(int)
    amount, refunded = (basket[who] * rng.gamma(4, 0.25, len(who))).round(2), rng.random(len(who)) < 0.02
    who, day = np.append(who, who[refunded]), np.append(day, day[refunded] + 7)
    rows = {
        "customer": who + 1001,
        "date": np.datetime64("2023-01-01") + day,
        "amount": np.append(amount, -amount[refunded]),
        "channel": np.where(referred[who], "referral", "advert"),
    }
    return pa.table(rows).filter(day < days).sort_by([("date", "ascending"), ("customer", "ascending")])


def _logged_offer(engagement: Floats, rng: np.random.Generator) -> Ints:
    """The old policy rewards loyal customers, who would have stayed anyway."""
    draw, discount = rng.random(len(engagement)), 0.12 + 0.2 * engagement
    return np.select([draw < discount, draw < discount + 0.25], [2, 1], 0)


def _proposed_offer(engagement: Floats) -> Ints:
    return np.select([engagement < 0.4, engagement < 0.65], [2, 1], 0)


def _month(
    engagement: Floats, tenure: Ints, plan: Ints, offer: Ints, rng: np.random.Generator
) -> tuple[Floats, np.ndarray, Floats]:
    """The revenue, whether each customer leaves, and next month's engagement."""
    emailed, discounted = offer == 1, offer == 2
    revenue = PRICES[plan] * np.where(discounted, 0.75, 1.0) + 4 * engagement * rng.exponential(size=len(plan))
    risk = -0.6 - 4.2 * engagement - 0.04 * np.minimum(tenure, 12) + 0.15 * plan - 1.2 * discounted * (1 - engagement)
    churned = rng.random(len(plan)) < 1 / (1 + np.exp(-risk))
    drift = 0.12 * (0.5 - engagement) + 0.04 * emailed * (1 - engagement) + 0.06 * discounted * (1 - engagement)
    following = np.clip(engagement + drift + rng.normal(0, 0.07, len(plan)), 0, 1)
    return (revenue - 0.3 * emailed).round(2), churned, following.round(3)
