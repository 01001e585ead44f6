"""Members of two kinds that the log does not show, with values in closed form."""

import numpy as np
import pyarrow as pa

GAMMA = 0.9
ROLES = {"state": ["plan"], "reward": "paid", "terminal": "left", "episode": "member", "time": "month"}
DISCOUNTED, KEPT = 0.7, 0.6  # what an offer multiplies the payment and the chance of leaving by


def members(count=1000, months=16, pays=(10, 30), leaves=(0.3, 0.04), offers=0.0, joining=(0, 1), seed=1):
    """Each joins in a month of the range `joining`, and is logged from month 0. `plan` and `mood` mean nothing."""
    rng = np.random.default_rng(seed)
    kind, joined = rng.integers(0, 2, count), rng.integers(*joining, count)
    there, tables = np.ones(count, bool), []
    for month in range(joining[0], months):
        who = np.flatnonzero(there & (joined <= month))
        offer = rng.random(len(who)) < offers
        paid = np.take(pays, kind[who]) * DISCOUNTED**offer * rng.gamma(16, 1 / 16, len(who))
        left = rng.random(len(who)) < np.take(leaves, kind[who]) * KEPT**offer
        there[who] = ~left
        columns = {"member": who, "month": np.full(len(who), month), "plan": np.array(["a", "b"])[who % 2]}
        columns |= {"mood": rng.normal(size=len(who)), "offer": offer * 1, "paid": paid, "left": left}
        tables += [pa.table(columns | {"kind": kind[who]})] if month >= 0 else []
    return pa.concat_tables(tables)


def worth(pays=(10, 30), leaves=(0.3, 0.04), offers=0.0):
    """(2,) by kind."""
    paid, left = np.array(pays) * (1 - offers * (1 - DISCOUNTED)), np.array(leaves) * (1 - offers * (1 - KEPT))
    return paid / (1 - GAMMA * (1 - left))
