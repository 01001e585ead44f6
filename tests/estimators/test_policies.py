"""Other policies on states that are not finite, against rollouts."""

import numpy as np
import pytest

import kbb
from benchmarks.problems import PROBLEMS, mostly
from benchmarks.simulation import Truth, evaluate, mean_return, simulate, state_table

WAREHOUSE, TURBINE = PROBLEMS["warehouse"], PROBLEMS["turbine"]


@pytest.mark.parametrize("method", ["kbb", "lstd", "brm", "fvi"])
def test_a_target_policy_has_its_own_value(method):
    model = evaluate(TURBINE, simulate(TURBINE, 10_000, seed=0), "target", method=method)
    assert Truth(TURBINE, "target", states=50, repeats=100).error_of(model) < 20
    assert model.policy_value.low < mean_return(TURBINE, TURBINE.target) < model.policy_value.high


def test_a_strong_shift_shows_as_a_lift_and_as_thin_overlap():
    summary = evaluate(WAREHOUSE, simulate(WAREHOUSE, 10_000, seed=0), "target").summary
    lift = mean_return(WAREHOUSE, WAREHOUSE.target) - mean_return(WAREHOUSE, WAREHOUSE.logged)
    assert 0 < summary.lift.low < lift < summary.lift.high
    assert summary.overlap.effective_share < 0.2


@pytest.mark.parametrize("method", ["kbb", "lstd", "brm"])
def test_policy_iteration_improves_on_the_log_and_does_not_overstate(method):
    model = evaluate(TURBINE, simulate(TURBINE, 20_000, seed=1), "optimal", method=method)

    def learned(x):
        return mostly(np.array(model.predict(state_table(TURBINE, x)).actions, int), 3, 0)

    earned = mean_return(TURBINE, learned, starts=500)
    assert earned > mean_return(TURBINE, TURBINE.logged) + 10
    assert model.policy_value.low < earned + 3  # the rollouts' own noise
    assert model.summary.stop_reason == "policy_stable"


def bandit(rows=3000):
    """Each episode is one step. "up" pays x and "down" pays -x; "wild" pays most, but is only tried at x < -0.5."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    action = np.where((x < -0.5) & (rng.random(rows) < 0.3), "wild", rng.choice(["up", "down"], rows))
    reward = np.select([action == "up", action == "down"], [x, -x], 3) + rng.normal(0, 0.3, rows)
    return {"x": x, "action": action, "reward": reward, "terminal": np.ones(rows, bool)}


@pytest.mark.parametrize("method", ["kbb", "lstd", "brm", "fvi"])
def test_the_best_policy_keeps_to_actions_that_the_log_supports(method):
    model = kbb.evaluate(bandit(), 0.9, state="x", policy="optimal", method=method)
    assert model.predict([{"x": x} for x in [-0.8, -0.3, 0.7]]).actions == ["wild", "down", "up"]
    assert model.policy_value.estimate == pytest.approx(0.25 * 3 + 0.25 * 0.25 + 0.5 * 0.5, abs=0.1)


def test_an_action_that_the_log_never_tries_there_widens_the_interval():
    tried, untried = (
        kbb.evaluate(bandit(), 0.9, state="x", policy={"kind": "constant", "action": action})
        for action in ("up", "wild")
    )
    assert tried.summary.overlap.uncovered < 0.02
    assert untried.summary.overlap.uncovered == pytest.approx(0.75, abs=0.1)
    assert untried.policy_value.high - untried.policy_value.low > 10 * (
        tried.policy_value.high - tried.policy_value.low
    )


def test_a_value_that_feeds_on_itself_is_held_within_the_bounds():
    """The target grows the state, which the log mostly shrinks, so a linear Q has a gain above 1."""
    rng = np.random.default_rng(0)
    x, grows = rng.uniform(0, 1, 4000), rng.random(4000) < 0.5
    pairs = {"x": x, "next_x": np.where(grows, 1.3, 0.3) * x, "action": 1 * grows, "reward": x}
    model = kbb.evaluate(pairs, 0.95, state="x", policy={"kind": "constant", "action": 1})
    found = np.array(model.predict([{"x": x} for x in (0.2, 0.6, 1.0)]).values)
    assert (found > 5).all() and (found <= 20).all()  # it earns at least 0.2, 0.26, 0.34 ... and at most 1 a step


def test_intervals_hold_the_truth_about_as_often_as_they_claim():
    true = mean_return(TURBINE, TURBINE.logged, starts=10_000)
    found = [evaluate(TURBINE, simulate(TURBINE, 3000, seed)).policy_value for seed in range(20)]
    needed = 2 * 1.96 * np.sqrt(np.mean([(each.estimate - true) ** 2 for each in found]))
    assert sum(each.low < true < each.high for each in found) >= 17
    assert np.median([each.high - each.low for each in found]) < 1.6 * needed
