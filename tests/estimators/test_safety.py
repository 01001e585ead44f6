"""Where a log cannot answer, or a search could fool itself."""

import numpy as np
import pytest

import kbb
from tests.estimators.systems import as_columns, fit, probes, values, walk


def test_a_count_keeps_its_effect_up_to_the_edge():
    """Each buyer has a rate of their own, whose mean after k purchases in t periods is (1 + k) / (10 + t)."""
    rng = np.random.default_rng(0)
    bought = 1.0 * (rng.random((6000, 10)) < rng.beta(1, 9, (6000, 1)))
    log = {"episode": np.arange(6000).repeat(10), "step": np.tile(np.arange(10), 6000), "reward": bought.ravel()}
    log |= {"age": log["step"], "orders": (bought.cumsum(1) - bought).ravel()}
    model = kbb.evaluate(log, 0.8, state=["age", "orders"])
    found = model.predict([{"age": 7, "orders": orders} for orders in (0, 2, 4)]).values
    assert found == pytest.approx(5 * np.array([1, 3, 5]) / 17, rel=0.2)


def wear_log(seed, machines=40, months=100):
    """A machine costs 0.01 a unit of wear to run, and 10 to renew, which the log does only when it is well worn."""
    rng, wear, rows = np.random.default_rng(seed), np.zeros(machines), []
    for _ in range(months):
        renewed = (wear > 30) & (rng.random(machines) < 0.1)
        rows.append((wear, renewed, np.where(renewed, -10, -0.01 * wear)))
        wear = wear * ~renewed + rng.exponential(1, machines)
    wear, renewed, reward = (np.array(part).T.ravel() for part in zip(*rows, strict=True))
    return {"episode": np.arange(machines).repeat(months), "wear": wear, "action": 1 * renewed, "reward": reward}


@pytest.mark.parametrize("seed", range(2))
def test_the_interval_is_as_wide_as_the_ignorance_of_an_untried_policy(seed):
    log = wear_log(seed)
    policy = {"kind": "columns", "action": "early"}
    value = kbb.evaluate(log | {"early": 1 * (log["wear"] > 5)}, 0.999, state="wear", policy=policy).policy_value
    assert value.low < -1000 * 10.15 / 6 < value.high  # a renewal every six months


def noise_log(seed, finite):
    """No action has any effect, and the logged policy is worth 0."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 60, 1500).astype(str) if finite else rng.normal(size=1500)
    return {"x": x, "action": rng.integers(0, 4, 1500), "reward": rng.normal(size=1500)}


@pytest.mark.parametrize("finite", [False, True])
def test_a_policy_that_loses_its_own_test_is_not_served(finite):
    models = [kbb.evaluate(noise_log(seed, finite), 0, state="x", policy="optimal") for seed in range(8)]
    assert all(model.summary.lift.estimate >= 0 for model in models)
    fallen = [model for model in models if "no_better_policy" in model.summary.warning_codes]
    served = fallen[0].predict({"x": noise_log(0, finite)["x"][:200]}, include=["probabilities"])
    assert served.keeps_to_log.all()
    assert served.probabilities.mean(0) == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize("finite", [False, True])
def test_the_rows_that_chose_a_policy_do_not_flatter_it(finite):
    found = []
    for seed in range(6):
        log = noise_log(seed, finite)
        model = kbb.evaluate(log, 0, state="x", policy=kbb.evaluate(log, 0, state="x"))
        found.append([model.policy_value.estimate, model.predict({"x": log["x"]}).values.mean()])
    assert np.mean(found, axis=0).max() < 0.06  # on finite states, those rows alone say 0.4


@pytest.mark.parametrize("method", ["kbb", "lstd", "brm", "fvi"])
def test_a_horizon_gives_each_steps_reward(method):
    model, x = fit(walk(3000), gamma=1, method=method, options={"horizon": 6}), probes()
    true = 12 + (x[:, 0] - 0.5 * x[:, 1]) * np.sum(0.8 ** np.arange(6))
    assert np.sqrt(np.mean((values(model, x) - true) ** 2)) < (2 if method == "fvi" else 0.7)
    assert model.summary.reward_by_step == pytest.approx([2] * 6, abs=0.3)
    assert sum(model.summary.reward_by_step) == pytest.approx(model.policy_value.estimate, rel=1e-3)


@pytest.mark.parametrize("method", ["kbb", "fvi"])
def test_the_best_action_depends_on_the_steps_left(method):
    """Sowing costs 1 and makes the next step pay 3 more, so it pays on all steps but the last."""
    rng = np.random.default_rng(0)
    sown, action = rng.integers(0, 2, (2, 2000))
    pairs = as_columns(np.column_stack([sown, rng.random(2000)])) | {"next_x0": action, "next_x1": rng.random(2000)}
    pairs |= {"action": action, "reward": 3 * sown - action + rng.normal(0, 0.3, 2000)}
    model = kbb.evaluate(pairs, 1, policy="optimal", method=method, horizon=5)
    state = {"x0": 0, "x1": 0.5}
    assert [model.predict(state, steps_left=steps).actions[0] for steps in (1, 2, 5)] == ["0", "1", "1"]
    assert model.policy_value.estimate == pytest.approx(1.5 + 4 * 2, abs=0.4)


def test_an_action_that_goes_nowhere_is_judged_as_never_getting_anywhere():
    """A wall at 0.5 hides a rich right half. From the left, the only income is the exit at 0."""
    rng = np.random.default_rng(0)
    x, action = rng.random(8000), 1 * (rng.random(8000) < 0.3)
    to = x + (2 * action - 1) * 0.1
    to = np.where((x < 0.5) == (to < 0.5), to, x)
    pairs = {
        "x": x,
        "next_x": to,
        "action": action,
        "reward": (to < 0) + 20.0 * (to > 1),
        "terminal": abs(to - 0.5) > 0.5,
    }
    model = kbb.evaluate(pairs, 0.95, state="x", policy="optimal")

    x, earned = np.linspace(0.001, 0.999, 200), 0.0
    for step in range(100):
        to = x + 0.1 * (2 * np.array(model.predict({"x": x}).actions, int) - 1)
        to = np.where((x < 0.5) == (to < 0.5), to, x)
        earned += 0.95**step * np.sum((to < 0) + 20.0 * (to > 1)) / 200
        x = to[abs(to - 0.5) <= 0.5]
    assert model.policy_value.estimate < earned + 1
