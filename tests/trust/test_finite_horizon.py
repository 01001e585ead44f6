"""A horizon on finite states, against backward induction on dense arrays."""

from dataclasses import replace

import numpy as np
import pytest

import kbb
from tests.trust.logs import END, World, at, holds, random_world, run, transitions


def induction(world, horizon, policy=None):
    """V with 0 to `horizon` steps left, under the policy or else the best one."""
    values = [np.zeros(len(world.start))]
    for _ in range(horizon):
        q = world.mean_reward + world.gamma * world.moves @ values[-1]
        values.append(q.max(axis=1) if policy is None else (policy * q).sum(axis=1))
    return np.array(values)


def empirical(data, states, gamma):
    state, reached = (data.states[rows, 0].astype(int) for rows in (data.state_index, data.next_index))
    counts, earned = np.zeros((2, states, data.n_actions, states + 1))
    index = state, data.action, np.where(data.discount > 0, reached, states)
    np.add.at(counts, index, 1)
    np.add.at(earned, index, data.reward)
    start = np.bincount(data.states[data.start, 0].astype(int), data.start_weight, states)
    return World((counts / counts.sum(axis=2, keepdims=True))[..., :-1], earned / counts.clip(min=1), start, gamma)


@pytest.mark.parametrize(("horizon", "gamma", "ending"), [(1, 0.9, 0.05), (7, 1, 0), (300, 1, 0), (2000, 0.9, 0.05)])
def test_values_and_the_curve_are_those_of_the_empirical_mdp(horizon, gamma, ending):
    world = random_world(horizon, gamma=gamma, ending=ending)
    target = np.random.default_rng(0).dirichlet(np.ones(3), 8)
    data = world.log(world.uniform(), 100, 20, 0, target=target)
    result, findings = run(data, horizon=horizon)
    model = empirical(data, 8, gamma)
    values = induction(model, horizon, target)
    assert (result.value.q(at(*range(8))) * target).sum(axis=1) == pytest.approx(values[-1])
    assert findings.reward_by_step == pytest.approx(np.diff(values @ model.start), abs=1e-9)
    assert result.occupancy @ data.reward == pytest.approx(findings.policy_value.estimate)


def test_a_rows_influence_is_the_estimates_slope_in_its_weight():
    world = random_world(3, gamma=1)
    data = world.log(world.uniform(), 400, 20, 0, target=world.best())
    result = run(data, horizon=9)[0]
    for row in np.argsort(-np.abs(result.influence))[:3]:
        nudged = run(replace(data, weight=1 + 1e-4 * (np.arange(len(data)) == row)), horizon=9)[0]
        assert (nudged.estimate - result.estimate) / 1e-4 == pytest.approx(result.influence[row], rel=0.01)


def test_intervals_and_std_errors_match_the_scatter_between_logs():
    world = random_world(1, gamma=1, ending=0)
    target, states = world.best(), at(*range(8))
    truth = induction(world, 10, target)[-1]
    fits = [run(world.log(world.uniform(), 100, 20, seed, target=target), horizon=10) for seed in range(40)]
    assert sum(holds(findings.policy_value, world.start @ truth) for _, findings in fits) >= 35
    errors = np.array([(result.value.q(states) * target).sum(axis=1) - truth for result, _ in fits])
    # Forty repeats measure a standard error to about 11%, and one log's claim varies as much.
    assert fits[0][0].value.std_errors(states, target) == pytest.approx(np.sqrt(np.mean(errors**2, axis=0)), rel=0.4)


def test_the_best_policy_is_valued_with_its_action_for_each_step():
    """Cashing in pays 3 and ends, and waiting pays 1. Only the last step should cash in."""
    noise = np.random.default_rng(0).normal(0, 0.1, 400)
    rows = [(0, 0, 1 + e, 0) for e in noise[:200]] + [(0, 1, 3 + e, END) for e in noise[200:]]
    _, findings = run(transitions(np.random.default_rng(0).permutation(rows), 1, actions=2), optimal=True, horizon=4)
    assert holds(findings.policy_value, 6) and findings.policy_value.high < 6.2
    assert findings.reward_by_step == pytest.approx([1, 1, 1, 3], abs=0.05)
    assert sum(findings.reward_by_step) == pytest.approx(findings.policy_value.estimate)


def test_a_saved_model_serves_the_value_and_action_for_the_steps_left():
    log = {"state": ["A"] * 4, "action": ["wait", "cash"] * 2, "reward": [1, 3] * 2, "next_state": ["A"] * 4}
    model = kbb.evaluate(log | {"terminal": [False, True] * 2}, 1, policy="optimal", horizon=12)
    assert "the next 12 steps" in str(model)
    answers = [kbb.load(model.to_bytes()).predict({"state": "A"}, steps_left=h) for h in (1, 9, None)]
    assert [(each.actions[0], each.values[0]) for each in answers] == [("cash", 3), ("wait", 11), ("wait", 14)]
    with pytest.raises(kbb.InputError, match="1 to the horizon, 12"):
        model.predict({"state": "A"}, steps_left=13)
    with pytest.raises(kbb.InputError, match="Give one"):
        kbb.evaluate(log, 1, horizon=3, options={"horizon": 4})
