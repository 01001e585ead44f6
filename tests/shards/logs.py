"""A log with known values, whose rows come month by month, so that every episode is spread over the table."""

import numpy as np
import pandas as pd

GAMMA, KEEP, CHURN = 0.8, 0.6, 0.1
ROLES = {"state": ["x", "plan"], "episode": "customer", "time": "month", "terminal": "left"}
QUICK = {"method": "lstd", "options": {"features": 10, "history": False}, "shard_rows": 4000}


def customers(count=8000, months=8, seed=0):
    """A month earns 2 + x, 1 more on the plus plan, and 1 more with an offer, which half of all months have."""
    rng, rows = np.random.default_rng(seed), []
    who, x = np.arange(count), 1 + rng.standard_normal(count)
    for month in range(months):
        offer, left = rng.integers(0, 2, len(who)), rng.random(len(who)) < CHURN
        reward = 2 + x + who % 2 + offer + rng.standard_normal(len(who))
        plan = np.array(["basic", "plus"])[who % 2]
        cells = {"customer": who, "month": month, "x": x, "plan": plan, "offer": offer, "reward": reward, "left": left}
        rows.append(pd.DataFrame(cells))
        who, x = who[~left], (KEEP * x + 0.8 * rng.standard_normal(len(x)))[~left]
    return pd.concat(rows, ignore_index=True)


def worth(x=1.0, plus=0.5, offers=0.5, steps=200):
    lasting = (GAMMA * (1 - CHURN)) ** np.arange(steps)
    return (2 + plus + offers) * lasting.sum() + x * (lasting @ KEEP ** np.arange(steps))
