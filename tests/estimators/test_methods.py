"""What all four methods promise on states that are not finite, against closed forms."""

import numpy as np
import pytest

import kbb
from kbb import threads
from kbb.estimators import newton, setup
from kbb.shards import estimator
from tests.estimators.systems import as_columns, error, fit, probes, relative_error, values, walk

METHODS = ["kbb", "lstd", "brm", "fvi"]
each_method = pytest.mark.parametrize("method", METHODS)


@each_method
def test_values_match_the_closed_form(method):
    model = fit(walk(), method=method)
    assert error(model) < (0.1 if method == "fvi" else 0.04)
    assert model.policy_value.low < 20 < model.policy_value.high
    assert model.summary.stop_reason != "iteration_limit"
    assert [row.iteration for row in model.history] == list(range(1, len(model.history) + 1))


@each_method
def test_the_same_seed_gives_the_same_answer_and_a_saved_model_keeps_it(method):
    first, second = (fit(walk(600), gamma=0.5, method=method, seed=3) for _ in range(2))
    assert np.array_equal(values(first, probes()), values(kbb.load(second.to_bytes()), probes()))


@each_method
def test_gamma_one_with_endings_categories_and_missing_values(method):
    """Each step earns the plan's price, and ends the episode with chance 1/4."""
    rng = np.random.default_rng(0)
    plan = rng.integers(0, 3, 6000)
    x, after = np.where(rng.random((2, 6000)) < 0.3, np.nan, rng.normal(size=(2, 6000)))
    plans = np.array(["a", "b", None])[plan].tolist()
    pairs = {"x": x, "next_x": after, "plan": plans, "next_plan": plans, "reward": 1.0 + plan}
    model = kbb.evaluate(pairs | {"terminal": rng.random(6000) < 0.25}, 1.0, state=["x", "plan"], method=method)
    found = model.predict([{"x": None, "plan": name} for name in ("a", "b", None)]).values
    assert found == pytest.approx([4, 8, 12], rel=0.2 if method == "fvi" else 0.1)


@each_method
def test_weights_decide_whose_rewards_count(method):
    rng = np.random.default_rng(0)
    heavy = rng.random(3000) < 0.5
    pairs = {"x": rng.random(3000), "next_x": rng.random(3000), "reward": 1.0 * heavy, "sample_weight": 1 + 8.0 * heavy}
    assert kbb.evaluate(pairs, 0.5, state="x", method=method).policy_value.estimate == pytest.approx(1.8, rel=0.03)


@pytest.mark.parametrize("method", ["kbb", "fvi"])
def test_an_iteration_limit_is_named(method):
    model = fit(stepped_log(), method=method, options={"rounds": 1 if method == "fvi" else 0})
    assert model.summary.stop_reason == "iteration_limit"
    assert any("iteration limit" in warning for warning in model.summary.warnings)


def corner(x):
    return 5.0 * ((x[:, 0] > 0.5) & (x[:, 1] > 0))


def stepped_log(seed=0):
    """Next states are independent of states, so V is the reward plus a constant."""
    x = np.random.default_rng(seed).normal(size=(10_000, 3))
    return as_columns(x) | {"reward": corner(x), "episode": np.arange(10_000) // 20}


@pytest.mark.parametrize("method", ["kbb", "brm"])
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_boosting_finds_the_edges_that_smooth_features_blur(method, seed):
    x = probes()
    boosted, smooth = (values(fit(stepped_log(seed), method=name), x) - corner(x) for name in (method, "lstd"))
    assert boosted.std() < 0.8 * smooth.std()


def noisy_pairs():
    rng = np.random.default_rng(1)
    x = rng.normal(size=20_000)
    return {"x": x, "next_x": 0.5 * x + rng.normal(size=len(x)) + 0.2, "reward": x}


def test_brm_equals_lstd_when_both_classes_are_one_linear_space():
    """Proposition 2. The tolerance is that of float32 features."""
    options, x = {"features": 0, "ridge": 0}, [{"x": x} for x in range(-2, 3)]
    lstd = kbb.evaluate(noisy_pairs(), 0.9, state="x", method="lstd", options=options)
    brm = kbb.evaluate(noisy_pairs(), 0.9, state="x", method="brm", options=options | {"function_class": "linear"})
    assert brm.predict(x).values == pytest.approx(lstd.predict(x).values, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("function_class", ["linear", "boosted"])
def test_brm_lacks_the_bias_of_the_squared_td_loss(function_class):
    pairs, slope = noisy_pairs(), 1 / (1 - 0.9 * 0.5)
    plain = np.polyfit(pairs["x"] - 0.9 * pairs["next_x"], pairs["reward"], 1)[0]
    model = kbb.evaluate(pairs, 0.9, state="x", method="brm", options={"function_class": function_class})
    low, high = model.predict([{"x": x} for x in [-1.0, 1.0]]).values
    assert plain < 0.4 * slope
    assert (high - low) / 2 == pytest.approx(slope, rel=0.05)


@pytest.mark.parametrize("policy", ["logged", "uniform"])
def test_the_number_of_threads_changes_nothing(policy, monkeypatch):
    """With threads to spare, the logged policy is fitted beside another."""
    found, log = [], walk(6000) | {"action": np.random.default_rng(1).integers(0, 2, 6000)}
    for count in (1, 3):
        monkeypatch.setattr(threads, "_budget", count)
        model = fit(log, policy=policy)
        found.append((values(model, probes()).tolist(), model.summary.lift))
        assert threads.budget() == count
    assert found[0] == found[1]


@pytest.mark.parametrize("method", ["kbb", "brm"])
def test_a_log_too_large_to_store_is_still_solved_on_every_row(method, monkeypatch):
    log = walk(40_000, noise=3)
    stored = fit(log, method=method)
    monkeypatch.setattr(setup, "STORED_ROWS", 3000)
    streamed = fit(log, method=method)
    widths = [model.policy_value.high - model.policy_value.low for model in (stored, streamed)]
    assert streamed.history[-1].samples == stored.history[-1].samples > streamed.history[0].samples
    assert relative_error(values(streamed, probes()), values(stored, probes())) < 0.02
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


def test_weights_that_vary_along_an_episode_count_for_their_own_rows():
    log = walk(8000)
    heavy = np.random.default_rng(0).random(8000) < 0.5
    model = fit(log | {"reward": 1.0 * heavy, "w": 1 + 8.0 * heavy}, weight="w")
    assert model.policy_value.estimate == pytest.approx(9, rel=0.02)


@pytest.mark.parametrize("sharded", [False, True])
def test_rows_far_beyond_those_that_learned_the_basis_do_not_derail_a_large_fit(sharded, monkeypatch):
    log = walk(40_000, columns=2, shocks=lambda rng, size: rng.lognormal(0, 1.5, size))
    log["reward"] = log["reward"] + np.sqrt(log["x0"] * log["x1"])
    monkeypatch.setattr(setup, "STORED_ROWS", 10**6 if sharded else 2000)
    monkeypatch.setattr(estimator, "FEWEST_EXACT", 1)
    x, settings = np.abs(3 * probes(2)), {"method": "lstd", "shard_rows": 4000 if sharded else 10**6}
    found = values(fit(log, **settings), x)
    monkeypatch.setattr(newton, "SHORTER", -np.inf)  # so that the matrix comes from every row
    assert relative_error(found, values(fit(log, **settings), x)) < 0.005
