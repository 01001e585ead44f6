from dataclasses import replace

import numpy as np
import pytest

from kbb.errors import InputError
from kbb.estimators.tabular import noise as finite_noise
from kbb.estimators.tabular.states import is_finite
from tests.trust.logs import END, at, chain_walk, holds, random_world, run, transitions


def values(result, *labels):
    return result.value.q(at(*labels))[:, 0]


def with_states(states, levels):
    n = len(states) - 1
    data = transitions(np.zeros((n, 4)), 0.9, episode=np.zeros(n, int))
    return replace(data, states=np.asarray(states, np.float32), levels=np.array(levels))


@pytest.mark.parametrize(
    ("make", "levels", "finite"),
    [
        (lambda rng: rng.integers(10_000, size=(5000, 1)), [10_000], True),
        (lambda rng: rng.integers(20, size=(500, 1)), [0], True),
        (lambda rng: rng.integers(4, size=(5000, 3)), [4, 4, 0], True),
        (lambda rng: rng.choice([np.nan, 0.0, -0.0, 1.0], size=(500, 3)), [0, 0, 0], True),
        (lambda rng: rng.normal(size=(30, 1)), [0], False),
        (lambda rng: rng.normal(size=(50_000, 2)), [0, 0], False),
        (lambda rng: rng.geometric(0.25, size=(50_000, 3)), [0, 0, 0], False),
        (lambda rng: rng.integers(8, size=(5000, 4)), [8, 8, 8, 8], False),
        (lambda rng: rng.integers([10_000, 3], size=(50_000, 2)), [10_000, 0], False),
    ],
)
def test_which_states_are_finite(make, levels, finite):
    assert is_finite(with_states(make(np.random.default_rng(0)), levels)) == finite


@pytest.mark.parametrize("method", ["kbb", "fvi", "brm", "lstd"])
def test_two_numeric_rows_are_solved_exactly(method):
    result, findings = run(transitions([(1, 0, 1, 2), (2, 0, 0, 2)], 0.9, numeric=True), method)
    assert values(result, 1, 2) == pytest.approx([1, 0])
    assert findings.stop_reason == "solved"
    assert result.history[-1].policy_value == pytest.approx(0.5)


def test_the_follow_up_action_is_the_next_states():
    result, _ = run(transitions([(0, 0, 0, 1), (1, 1, 1, END), (1, 0, 0, END)], 0.9, target=np.eye(2)))
    assert result.value.q(at(0))[0, 0] == pytest.approx(0.9)


def test_a_cut_off_is_not_an_ending():
    assert run(transitions([(0, 0, 1, 0)] * 5, 0.99, episode=[0] * 5))[0].estimate == pytest.approx(100)


def test_a_target_needs_no_propensities():
    _, findings = run(transitions([(0, 0, 1, END), (0, 1, 0, END)], 0.9, target=[[0.2, 0.8]]))
    assert findings.policy_value.estimate == pytest.approx(0.2)
    assert findings.lift.estimate == pytest.approx(-0.3)
    assert holds(findings.policy_value, 0.5), "one row for each action proves little"


def test_gamma_one_with_an_absorbing_state():
    result, findings = run(transitions([(0, 0, -1, 1), (1, 0, 0, 1)], 1.0))
    assert values(result, 0, 1) == pytest.approx([-1, 0])
    assert np.isfinite(findings.policy_value.high)


def test_gamma_one_names_the_state_that_earns_for_ever():
    with pytest.raises(InputError, match="State 's1' earns"):
        run(transitions([(0, 0, 0, 1), (1, 0, 1, 1), (2, 0, 1, END)], 1.0))


@pytest.mark.parametrize("seed", range(5))
def test_q_solves_the_weighted_empirical_equations(seed):
    world, rng = random_world(seed), np.random.default_rng(seed)
    data = world.log(world.uniform(), 60, 30, seed, target=rng.dirichlet(np.ones(3), 8))
    data = replace(
        data, weight=rng.exponential(size=len(data)), discount=data.discount ** rng.integers(1, 4, len(data))
    )
    result, _ = run(data)
    pair = data.states[data.state_index, 0].astype(int) * 3 + data.action
    assert np.bincount(pair, data.weight * data.td_errors(result.q)) == pytest.approx(0, abs=1e-7)
    assert result.occupancy @ data.reward == pytest.approx(result.estimate)
    assert result.value.q(data.states[data.state_index]) == pytest.approx(result.q[data.state_index])


def test_bairds_example_does_not_diverge():
    rng = np.random.default_rng(0)
    solid = rng.random(2000) < 1 / 7
    path = np.append(0, np.where(solid, 6, rng.integers(6, size=2000)))
    rows = np.column_stack([path[:-1], solid, np.zeros(2000), path[1:]])
    data = transitions(rows, 0.99, episode=np.zeros(2000, int), target=[[0, 1]] * 7)
    features = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]]).astype(np.float32)
    result, _ = run(replace(data, states=features[path], levels=np.zeros(8, int)))
    assert result.value.q(features) == pytest.approx(0)


def test_a_state_that_is_only_reached_is_worth_the_average_state():
    result, findings = run(transitions([(0, 0, 1, 0)] * 20 + [(0, 0, 1, 1)], 0.9))
    assert values(result, 0, 1) == pytest.approx([10, 10])
    assert findings.policy_value.low < 7, "were it an ending, the value would be 7"
    assert any("never leaves ('s1')" in warning for warning in findings.warnings)


def test_an_unmarked_ending_is_refused_by_name():
    with pytest.raises(InputError, match=r"never leaves: 's1'\. If episodes end there"):
        run(transitions([(0, 0, 1, 0), (0, 0, 1, 1)] * 20, 0.95))


def test_a_policy_that_mostly_leaves_the_log_is_refused_by_name():
    rows = [(0, 0, 1, END)] * 30 + [(1, 1, 1, END)] * 10
    with pytest.raises(InputError, match="action 'a1' in state 's0'"):
        run(transitions(rows, 0.9, target=[[0, 1], [0, 1]]))


def test_an_unlogged_pair_widens_the_interval_with_its_visits():
    rows = [(0, 0, 1, END)] * 50 + [(1, 0, 1, END), (1, 1, 3, END)] * 25
    findings = [run(transitions(rows, 0.9, target=[[1 - p, p], [1, 0]]))[1] for p in (0, 0.1, 0.4)]
    widths = [found.policy_value.high - found.policy_value.low for found in findings]
    assert [found.policy_value.estimate for found in findings] == pytest.approx([1, 1, 1])
    assert widths[0] == pytest.approx(0) and widths[2] == pytest.approx(4 * widths[1]) and widths[1] > 0.1
    assert findings[0].warnings == []
    assert "In 20% of its steps" in findings[2].warnings[0]
    assert findings[2].overlap.uncovered == pytest.approx(0.2)


def test_new_states_get_the_average_or_their_nearest_neighbour():
    rows = [(0, 0, 1, END), (0, 0, 1, END), (5, 0, 4, END)]
    assert values(run(transitions(rows, 0.9))[0], np.nan) == pytest.approx([2])
    assert values(run(transitions(rows, 0.9, numeric=True))[0], 1, 4, 100) == pytest.approx([1, 4, 4])


@pytest.mark.parametrize("dense_states", [1000, 0])
def test_std_errors_match_the_scatter_between_logs(dense_states, monkeypatch):
    world = random_world(1)
    target, states = world.best(), at(*range(8))
    logs = [world.log(world.uniform(), 100, 30, seed, target=target) for seed in range(40)]
    fits = np.array([(run(data)[0].value.q(states) * target).sum(axis=1) for data in logs])
    monkeypatch.setattr(finite_noise, "DENSE_STATES", dense_states)
    claimed = run(logs[0])[0].value.std_errors(states, target)
    # Forty repeats measure a standard error to about 11%, and one log's claim varies as much.
    assert claimed == pytest.approx(np.sqrt(np.mean((fits - world.values(target)) ** 2, axis=0)), rel=0.4)


def test_held_out_values_ignore_their_own_episode():
    result, _ = run(transitions([(0, 0, 100, END)] + [(0, 0, 0, END)] * 24, 0.9))
    assert result.held_out[0] == 0
    assert result.held_out[1] == pytest.approx(5)


@pytest.mark.parametrize("seed", range(3))
def test_policy_iteration_solves_the_chain_walk_from_one_path(seed):
    world = chain_walk()
    result, findings = run(world.log(world.uniform(), 1, 5000, seed, actions=2, numeric=True), optimal=True)
    assert result.chooser.decide(at(*range(20)), None).probabilities.argmax(1).tolist() == [0] * 10 + [1] * 10
    assert findings.stop_reason == "policy_stable"
    assert findings.lift.low > 0


@pytest.mark.parametrize("copies", [1, 100])
def test_the_best_action_on_a_deterministic_log(copies):
    rows = [(0, 0, 0.5, END)] * 3 + [(0, 1, 0, 1), (1, 0, 0, END), (1, 1, 1, END)]
    result, findings = run(transitions(rows * copies, 0.9, actions=2), optimal=True)
    assert result.chooser.decide(at(0, 1), None).probabilities.argmax(1).tolist() == [1, 1]
    assert findings.policy_value.estimate == pytest.approx((4 * 0.9 + 2) / 6)


@pytest.mark.parametrize(("step", "goal", "value"), [(0, 1, 1), (-1, -1, -1.5)])
def test_at_gamma_one_the_best_policy_does_not_dawdle(step, goal, value):
    rows = [(0, 0, step, 0), (0, 1, step, 1), (1, 0, step, 0), (1, 1, goal, END)]
    result, _ = run(transitions(rows, 1.0, actions=2), optimal=True)
    assert result.chooser.decide(at(0, 1), None).probabilities.argmax(1).tolist() == [1, 1]
    assert result.estimate == pytest.approx(value)


def test_a_gain_within_noise_keeps_the_logged_choice():
    rows = [(0, 0, reward, END) for reward in (-1, 1) * 100] + [(0, 1, reward, END) for reward in (-0.8, 1.2) * 5]
    data = transitions(rows, 0.9, actions=2)
    assert run(data, optimal=True)[0].chooser.decide(at(0), None).probabilities.argmax(1) == [0]
    assert run(data, optimal=True, cautious=False)[0].chooser.decide(at(0), None).probabilities.argmax(1) == [1]


def test_the_best_policy_keeps_to_logged_and_allowed_actions():
    data = transitions([(0, 0, -5, END), (0, 1, -1, END), (1, 2, 9, END)] * 2, 0.9, actions=3)
    allowed = np.ones((len(data.states), 3), bool)
    allowed[0, 1] = False
    result, _ = run(replace(data, allowed=allowed), optimal=True)
    assert result.chooser.decide(at(0, 0), allowed[:2]).probabilities.argmax(1).tolist() == [0, 1]
    assert result.estimate == pytest.approx((-5 - 3 + 18) / 6)


def test_one_step_that_stayed_put_is_no_proof_of_an_endless_loop():
    rows = [(0, 0, 0, 0), (0, 0, 1, END)] * 50 + [(0, 1, 0, 0)] + [(1, 1, 1, END)] * 900
    result, findings = run(transitions(rows, 1.0, target=[[0, 1], [0, 1]]))
    assert result.value.q(at(0))[0, 1] == pytest.approx(1)
    assert "action 'a1' in state 's0'" in findings.warnings[0]
