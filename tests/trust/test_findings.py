from dataclasses import replace

import numpy as np
import pytest

from kbb.core.estimates import Estimate
from kbb.core.results import Evaluation
from kbb.core.traces import sum_ahead, sum_behind
from kbb.errors import InputError
from kbb.estimators import methods
from tests.trust.logs import END, World, at, holds, random_world, run, transitions


def assert_honest(intervals, truth, widest=1.5):
    """With 60 repeats, a true 95% interval covers less than 85% about one time in a thousand."""
    errors = np.array([interval.estimate - truth for interval in intervals])
    assert np.mean([holds(interval, truth) for interval in intervals]) >= 0.85
    assert np.median([i.high - i.low for i in intervals]) <= widest * 2 * 1.96 * np.sqrt(np.mean(errors**2))


def test_running_sums_match_a_loop():
    rng = np.random.default_rng(0)
    terms, carry = rng.normal(size=50), rng.random(50) * (rng.random(50) < 0.8)
    ahead, behind = terms.copy(), terms.copy()
    for row in range(49):
        ahead[48 - row] += carry[48 - row] * ahead[49 - row]
        behind[row + 1] += carry[row] * behind[row]
    assert sum_ahead(terms, carry) == pytest.approx(ahead)
    assert sum_behind(terms, carry) == pytest.approx(behind)


def test_the_interval_of_a_plain_mean_is_students():
    rewards = np.array([0.0, 1.0] * 15)
    interval = run(transitions([(0, 0, reward, END) for reward in rewards], 0.9))[1].policy_value
    assert interval.high - 0.5 == pytest.approx(2.045 * rewards.std(ddof=1) / np.sqrt(30), rel=0.02)


def test_a_state_that_the_other_folds_never_saw_has_no_held_out_prediction():
    result, findings = run(transitions([(0, 0, 1, 1), (1, 0, 1, END)], 0.9, episode=[0, 0]))
    assert np.isnan(result.held_out).all()
    assert findings.calibration is None


def test_bias_allowance_adds_in_quadrature():
    errors = np.tile([-0.003, 0.003], 5000)
    assert Estimate(0, errors, bias_allowance=0.4).margin == pytest.approx(1.96 * 0.5, rel=1e-3)


def test_value_lift_and_cross_checks_hold_the_truth_on_few_episodes():
    world = random_world(2)
    logged, target = world.uniform(), 0.5 * world.uniform() + 0.5 * world.best()
    found = [run(world.log(logged, 35, 40, seed, propensities=True, target=target))[1] for seed in range(60)]
    assert_honest([f.policy_value for f in found], world.value(target))
    assert_honest([f.logged_value for f in found], world.value(logged))
    assert_honest([f.lift for f in found], world.value(target) - world.value(logged))
    assert_honest([f.cross_checks[1] for f in found], world.value(target))
    assert np.mean([holds(f.cross_checks[0], world.value(target)) for f in found]) >= 0.8
    assert sum(not check.agrees for f in found for check in f.cross_checks) <= 2


def test_one_path_gets_an_honest_interval():
    world = replace(random_world(3, ending=0), start=np.eye(8)[0])
    found = [run(world.log(world.uniform(), 1, 400, seed))[1].policy_value for seed in range(60)]
    assert_honest(found, world.value(world.uniform()))


def test_the_interval_allows_for_rows_of_one_episode_being_alike():
    def interval(seed):
        rewards = np.repeat(np.random.default_rng(seed).normal(size=40), 20)
        return run(transitions([(0, 0, r, 0) for r in rewards], 0.5, episode=np.arange(800) // 20))[1].policy_value

    assert_honest([interval(seed) for seed in range(60)], 0)


def test_the_lift_is_paired():
    world = random_world(4)
    found = run(world.log(world.uniform(), 200, 30, 0, target=0.9 * world.uniform() + 0.1 * world.best()))[1]
    lift, *values = (part.high - part.low for part in (found.lift, found.policy_value, found.logged_value))
    assert lift < 0.5 * np.hypot(*values)


def test_the_effective_sample_size_of_one_step_episodes():
    rows = [(0, action, 1, END) for action in [0] * 90 + [1] * 10]
    found = run(transitions(rows, 0.9, target=[[0, 1]]))[1]
    assert (found.overlap.effective_rows, found.overlap.effective_share) == pytest.approx((10, 0.1))
    assert any("effective sample size is 10" in warning for warning in found.warnings)


def test_cross_checks_disagree_where_something_hidden_drove_the_actions():
    rng = np.random.default_rng(0)
    keen = rng.random(4000) < 0.5
    treated = rng.random(4000) < np.where(keen, 0.9, 0.1)
    rows = np.column_stack([np.zeros(4000), treated, keen, np.full(4000, END)])
    found = run(transitions(rows, 0.9, target=[[0, 1]], propensity=np.where(keen == treated, 0.9, 0.1)))[1]
    assert found.policy_value.low > 0.8
    assert [holds(check, 0.5) and not check.agrees for check in found.cross_checks] == [True, True]
    assert any("cross-checks disagree" in warning for warning in found.warnings)


def test_the_best_policys_value_is_not_its_luck():
    world = random_world(5, states=30, actions=5, spread=0)
    world = replace(world, reward=0 * world.reward)
    fits = [run(world.log(world.uniform(), 100, 30, seed, actions=5), optimal=True) for seed in range(20)]
    assert np.mean([result.history[-1].policy_value for result, _ in fits]) > 1.5
    assert np.mean([found.policy_value.estimate for _, found in fits]) == pytest.approx(0, abs=0.4)
    assert np.mean([holds(found.lift, 0) for _, found in fits]) >= 0.8


def test_calibration_completes_cut_off_episodes():
    world = random_world(6, gamma=0.95, ending=0)
    world = replace(world, reward=world.reward + 5)
    calibration = run(world.log(world.uniform(), 2000, 3, 0))[1].calibration
    assert calibration.observed_share == pytest.approx(1 - np.mean([0.95, 0.95**2, 0.95**3]))
    assert sum(part.rows for part in calibration.bins) == 6000
    assert all(abs(part.realised - part.predicted) < 4 * part.std_error < 1 for part in calibration.bins)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", [(1000, 30), (30, 30), (1, 2000)])
def test_markov_data_raise_no_alarm(seed, shape):
    world = random_world(seed, ending=0.05 * (shape[0] > 1))
    assert run(world.log(world.uniform(), *shape, seed))[1].warnings == []


@pytest.mark.parametrize(("earnings", "churn"), [((1, 2), (0.1, 0.1)), ((1, 1), (0.02, 0.3))])
def test_a_hidden_kind_of_customer_is_noticed(earnings, churn):
    moves = np.diag(1 - np.array(churn))[:, None]
    world = World(moves, np.reshape(earnings, (2, 1, 1)) + np.zeros(3), np.full(2, 0.5), 0.95, noise=0.5)
    data = world.log(world.uniform(), 1500, 24, 0)
    assert not run(data)[1].calibration.state_misses_something
    assert "The state seems to miss something" in run(replace(data, states=0 * data.states))[1].warnings[0]


class Linear:
    def __init__(self, slopes, offset):
        self.slopes, self.offset = np.array(slopes), offset

    def q(self, states):
        return (states @ self.slopes + self.offset)[:, None]


def study_of_fit(monkeypatch, value, stop_reason="converged"):
    """What a study says of a given fit to continuous states, whose rewards allow values from 0 to 10."""
    rng = np.random.default_rng(0)
    data = transitions([(0, 0, reward, 0) for reward in (0, 1) * 500], 0.9)
    data = replace(data, states=rng.normal(size=(2000, 3)).astype(np.float32), levels=np.zeros(3, int))
    q = value.q(data.states)
    unknown = np.full(2000, np.nan)
    result = Evaluation(
        value,
        stop_reason,
        q[data.start].mean(),
        q,
        np.zeros(1000),
        np.ones(1000),
        np.zeros(1000),
        unknown,
        0,
        0,
        [],
        {},
        [],
        [],
    )
    monkeypatch.setattr(methods, "conclude", lambda *_: result)
    return run(data)[1]


def test_importance_is_each_columns_share_of_the_variance(monkeypatch):
    found = study_of_fit(monkeypatch, Linear([0.1, 0, 0.2], 5))
    assert list(found.importance) == ["x2", "x0", "x1"]
    assert list(found.importance.values()) == pytest.approx([0.8, 0.2, 0], abs=0.05)
    assert found.warnings == []


@pytest.mark.parametrize("value", [Linear([0, 0, 0], 10.2), Linear([1, 0, 0], 9.5)])
def test_a_mild_overshoot_is_a_warning(monkeypatch, value):
    assert "allow only 0 to 10" in study_of_fit(monkeypatch, value).warnings[0]


@pytest.mark.parametrize("value", [Linear([0, 0, 0], -3.75), Linear([50, 0, 0], 5), Linear([0, 0, 0], np.nan)])
def test_divergence_is_never_a_number(monkeypatch, value):
    with pytest.raises(InputError) as refusal:
        study_of_fit(monkeypatch, value)
    assert refusal.value.code == "diverged"


def test_an_iteration_limit_is_a_warning(monkeypatch):
    assert "iteration limit" in study_of_fit(monkeypatch, Linear([0, 0, 0], 5), "iteration_limit").warnings[0]


def test_the_interval_holds_the_value_of_the_policy_that_is_served():
    world, held = random_world(1, states=30, actions=4, spread=0.3), 0
    for seed in range(20):
        result, found = run(world.log(world.uniform(), 300, 30, seed, actions=4), optimal=True)
        served = np.eye(4)[result.chooser.decide(at(*range(30)), None).probabilities.argmax(1)]
        held += holds(found.policy_value, world.value(served))
    assert held >= 17
