"""The default on data as it comes. Tolerances are a few times the sampling error at these sizes."""

import numpy as np
import pytest

import kbb
from tests.estimators.systems import DECAY, error, fit, probes, relative_error, true_values, values, walk

seeds = pytest.mark.parametrize("seed", range(3))


@seeds
def test_thirty_rows(seed):
    model = fit(walk(30, length=10, seed=seed))
    assert error(model) < 0.6
    assert model.policy_value.low < 20 < model.policy_value.high


@pytest.mark.parametrize("method", ["kbb", "lstd", "brm", "fvi"])
@pytest.mark.parametrize("reward", [0.0, 3.0])
def test_a_constant_reward(method, reward):
    log = walk(600)
    model = fit(log | {"reward": np.full(600, reward)}, method=method)
    assert values(model, probes()) == pytest.approx(10 * reward, abs=1e-3)


def test_three_hundred_columns_that_are_mostly_idle():
    log = walk(5000, columns=300)
    model = fit(dict(reversed(log.items())))
    assert error(model, columns=300) < 0.06
    assert set(sorted(model.summary.importance, key=model.summary.importance.get)[-2:]) == {"x0", "x1"}


@pytest.mark.parametrize("effect", [0.0, 1.0])
def test_a_category_with_ten_thousand_levels(effect):
    """Each episode is at one shop, which adds its own amount to every reward."""
    rng, log = np.random.default_rng(0), walk(160_000, length=4)
    amounts, shop = effect * rng.normal(size=10_000), np.repeat(rng.integers(0, 10_000, 40_000), 4)
    log |= {"xshop": np.char.add("s", shop.astype(str)), "reward": log["reward"] + amounts[shop]}
    x, asked = probes(), shop[::4][:300]
    found = values(fit(log, gamma=0.7), x, xshop=np.char.add("s", asked.astype(str)))
    misses = found - true_values(x, 0.7) - amounts[asked] / 0.3
    assert np.sqrt(np.mean(misses**2)) < 0.2 + 0.4 * effect / 0.3


@seeds
def test_heavy_tails(seed):
    assert error(fit(walk(seed=seed, shocks=lambda rng, size: rng.standard_t(2.5, size)))) < 0.08


@seeds
def test_constant_and_duplicated_columns(seed):
    log = walk(seed=seed)
    model = fit(log | {"xsame": log["x0"], "xflat": np.ones(4000)})
    assert error(model, xsame=probes()[:, 0], xflat=np.ones(300)) < 0.05


@seeds
def test_thirty_percent_missing(seed):
    rng, log = np.random.default_rng(seed), walk(8000, seed=seed)
    log |= {name: np.where(rng.random(8000) < 0.3, np.nan, log[name]) for name in ("x0", "x1", "x2")}
    assert error(fit(log)) < 0.08


@seeds
def test_rewards_that_are_almost_all_zero(seed):
    log = walk(20_000, seed=seed)
    won = np.random.default_rng(seed).random(20_000) < 0.003
    model = fit(log | {"reward": 100.0 * won})
    assert relative_error(values(model, probes()), np.full(300, 3.0)) < 0.4
    assert model.policy_value.low < 3 < model.policy_value.high


@seeds
def test_gamma_near_one(seed):
    model, x = fit(walk(10_000, length=200, seed=seed), gamma=0.999), probes()
    assert error(model, gamma=0.999) < 0.06
    assert np.polyfit(x[:, 0], values(model, x), 1)[0] == pytest.approx(1 / (1 - 0.999 * DECAY), rel=0.2)


@seeds
def test_units_and_the_order_of_rows_change_nothing_but_rounding(seed):
    log, x = walk(seed=seed), probes()
    expected = values(fit(log), x)
    order = np.random.default_rng(seed).permutation(4000)
    assert values(fit({name: column[order] for name, column in log.items()}), x) == pytest.approx(expected, rel=1e-9)
    for factor in (1e-9, 7e8):
        assert values(fit(log | {"reward": factor * log["reward"]}), x) / factor == pytest.approx(expected, rel=1e-4)
    rescaled = fit(log | {"x0": 1e6 * log["x0"] + 1.7e9})
    assert values(rescaled, x * [1e6, 1, 1] + [1.7e9, 0, 0]) == pytest.approx(expected, rel=1e-4)


def subscribers(seed, customers=4000):
    """They join over a year, pay 1 a month and leave with chance 0.1. The export shows who left in its last month."""
    rng = np.random.default_rng(seed)
    joined, stay = rng.integers(0, 12, customers), rng.geometric(0.1, customers)
    months = np.minimum(stay, 12 - joined)
    who = np.repeat(np.arange(customers), months)
    tenure = np.arange(len(who)) - np.repeat(months.cumsum() - months, months)
    return {
        "episode": who,
        "time": joined[who] + tenure,
        "tenure": tenure,
        "usage": rng.random(len(who)),
        "reward": np.ones(len(who)),
        "terminal": tenure == stay[who] - 1,
    }


@seeds
def test_the_edge_of_a_churn_log_does_not_bias_the_value(seed):
    model = kbb.evaluate(subscribers(seed), 0.98, state=["tenure", "usage"])
    assert model.policy_value.estimate == pytest.approx(1 / (1 - 0.98 * 0.9), rel=0.08)
    assert any("'tenure' runs past the edge" in warning for warning in model.summary.warnings)
    assert any("last period" in warning for warning in model.summary.warnings)
