"""Finite states where the log stops: its last period, and the states beyond its edge."""

import numpy as np
import pytest

import kbb
from tests.trust.logs import END, holds, run, transitions


def customers(hazard, months, seed=0, size=4000):
    """Everyone joins in month 0. The cheap plan pays 1 a month. The dear one pays 2, and leaves half as often."""
    rng = np.random.default_rng(seed)
    dear = rng.random(size) < 0.5
    leaves = rng.random((size, months)) < hazard(np.arange(months)) / (1 + dear[:, None])
    who, month = np.nonzero(leaves.cumsum(axis=1) == leaves)
    plan = np.where(dear, "dear", "cheap")[who]
    columns = {"episode": who, "time": month, "tenure": month, "plan": plan, "reward": 1.0 + dear[who]}
    return columns | {"terminal": leaves[who, month]}


def worth(hazard, gamma, steps=2000):
    """Of a new customer on the cheap plan, and on the dear one."""
    staying = [gamma * (1 - hazard(np.arange(steps - 1)) / pays) for pays in (1, 2)]
    return np.array([1, 2]) * (1 + np.cumprod(staying, axis=1).sum(axis=1))


def steady(tenure):
    return np.full(len(tenure), 0.2)


def test_the_last_periods_leavers_do_not_overstate_churn():
    model = kbb.evaluate(customers(steady, 3), 0.95, state=["plan"])
    assert model.predict([{"plan": "cheap"}, {"plan": "dear"}]).values == pytest.approx(worth(steady, 0.95), rel=0.06)
    assert "endings_corrected" in model.summary.warning_codes


@pytest.mark.parametrize(("gamma", "horizon"), [(0.95, None), (1, None), (1, 24)])
def test_the_oldest_tenure_goes_on_as_its_own_plans_edge_does(gamma, horizon):
    model = kbb.evaluate(customers(steady, 5, size=20_000), gamma, state=["tenure", "plan"], horizon=horizon)
    oldest = model.predict([{"tenure": 4, "plan": plan} for plan in ("cheap", "dear")])
    assert oldest.values == pytest.approx(worth(steady, gamma, horizon or 2000), rel=0.08)
    assert "past_the_edge" in model.summary.warning_codes


@pytest.mark.parametrize("hazard", [lambda t: 2 / (8 + t), lambda t: np.minimum(0.06 + 0.01 * t, 0.5)])
def test_the_interval_allows_for_a_trend_that_goes_on_past_the_edge(hazard):
    models = [kbb.evaluate(customers(hazard, 7, seed, 10_000), 0.95, state=["tenure", "plan"]) for seed in range(8)]
    assert sum(holds(model.policy_value, worth(hazard, 0.95).mean()) for model in models) >= 6


def test_a_number_that_many_reach_and_none_leave_is_still_an_unmarked_ending():
    with pytest.raises(kbb.InputError, match="never leaves"):
        run(transitions([(0, 0, 1, 0), (0, 0, 1, 1)] * 20, 0.95, numeric=True))


def test_at_gamma_one_an_edge_without_endings_does_not_last_for_ever():
    rows = [(0, 0, 1, END)] * 500 + [(0, 0, 1, 1)] * 100 + [(1, 0, 1, 2)] * 100 + [(2, 0, 1, 3)] * 200
    assert np.isfinite(run(transitions(rows, 1, numeric=True))[1].policy_value.high)


@pytest.mark.parametrize("state", ["plan", "noise"])
def test_records_that_stop_early_at_random_do_not_overstate_churn(state):
    log, rng = customers(steady, 5, size=8000), np.random.default_rng(1)
    recorded = log["time"] < rng.geometric(0.25, 8000)[log["episode"]]
    log = {name: cells[recorded] for name, cells in log.items()} | {"noise": rng.normal(size=recorded.sum())}
    log["reward"] = np.ones(recorded.sum())
    model = kbb.evaluate(log, 0.5, state=[state], options={"history": False})
    assert model.policy_value.estimate == pytest.approx(np.mean(worth(steady, 0.5) / [1, 2]), rel=0.01)
