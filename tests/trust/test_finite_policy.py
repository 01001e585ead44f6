"""The best policy on finite states: never worse than the log's by more than noise, and no better than it claims."""

import numpy as np
import pytest

from kbb.functions.predictor import drawn
from tests.trust.logs import END, World, at, holds, random_world, run, transitions


def engines(seed):
    """Wear rises by 0 to 2 a month and costs ever more. The log replaces old engines now and then."""
    rng, wear = np.random.default_rng(seed), np.arange(30)
    moves, reward = np.zeros((30, 2, 30)), np.zeros((30, 2, 31))
    for rise, chance in enumerate([0.4, 0.55, 0.05]):
        np.add.at(moves, (wear, 0, np.minimum(wear + rise, 29)), chance)
        moves[:, 1, rise] = chance
    reward[:, 0], reward[:, 1] = -rng.uniform(0.03, 0.08) * wear[:, None], -10
    replaces = 0.3 * (wear >= 12) / (1 + np.exp((20 - wear) / 3))
    world = World(moves, reward, np.eye(30)[0], 0.999, noise=rng.choice([0, 0.3, 2]))
    return world, np.column_stack([1 - replaces, replaces]), True


def stock(seed):
    """Orders of 0 to 6 meet a demand of 0 to 4. The log orders up to about one level."""
    rng, level = np.random.default_rng(seed), np.arange(13)
    demand, moves, reward = rng.dirichlet([4] * 5), np.zeros((13, 4, 13)), np.zeros((13, 4, 14))
    for held, order in np.ndindex(13, 4):
        shelf = min(held + 2 * order, 12)
        np.add.at(moves[held, order], np.maximum(shelf - np.arange(5), 0), demand)
        reward[held, order, :13] = 4 * (shelf - level) - 4 * order - 3 * (order > 0) - 0.3 * shelf
    habit = np.exp(-np.abs(level[:, None] + 2 * np.arange(4) - rng.uniform(4, 8)))
    return World(moves, reward, np.eye(13)[4], 0.97), habit / habit.sum(axis=1, keepdims=True), True


def experts(seed):
    """The log is already the best policy, but for rare slips, some of which look lucky."""
    world = random_world(seed, 20, 6, spread=0.4)
    world.noise = 3
    return world, 0.94 * world.best() + 0.01, False


@pytest.mark.parametrize("problem", [engines, stock, experts])
def test_the_best_policy_is_safe_and_its_claims_hold(problem):
    lifts, leans, held = [], [], 0
    for seed in range(12):
        world, logged, numeric = problem(seed)
        states, actions = at(*range(len(logged))), logged.shape[1]
        result, findings = run(world.log(logged, 60, 80, seed, actions=actions, numeric=numeric), optimal=True)
        decision, noise = (
            result.chooser.decide(states, None),
            findings.logged_value.high - findings.logged_value.estimate,
        )
        true, served = world.value(decision.probabilities), world.value(np.eye(actions)[drawn(decision, states)])
        lifts.append((np.array([true, served]) - world.value(logged)) / noise)
        leans.append((world.start @ (result.value.q(states) * decision.probabilities).sum(axis=1) - true) / noise)
        held += holds(findings.policy_value, true)
    assert np.min(lifts) > -1 and np.mean(lifts) > 0
    assert np.mean(leans) < 0.5 and held >= 10


def test_without_evidence_the_logged_probabilities_stay():
    rows = [(0, 0, reward, END) for reward in (-1, 1) * 35] + [(0, 1, reward, END) for reward in (-0.9, 1.1) * 15]
    chooser = run(transitions(rows, 0.9, actions=2), optimal=True)[0].chooser
    decision = chooser.decide(at(0, 0), np.array([[True, True], [False, True]]))
    assert decision.probabilities == pytest.approx(np.array([[0.7, 0.3], [0, 1]])) and decision.keeps_to_log.all()


@pytest.mark.parametrize("waits", [0, 1])
def test_drawn_actions_do_not_wait_for_ever(waits):
    """Waiting is free, so the two actions tie. Always drawing it would never collect the reward."""
    rows = [(0, waits, 0, 0)] * 200 + [(0, 1 - waits, reward, END) for reward in (0, 2) * 100]
    chooser = run(transitions(rows, 1, actions=2), optimal=True)[0].chooser
    assert drawn(chooser.decide(at(0), None), at(0)) == [1 - waits]


@pytest.mark.parametrize("numeric", [True, False])
def test_replacing_sooner_than_the_log_ever_did_is_as_uncertain_as_that(numeric):
    world, logged, _ = engines(1)
    early = np.eye(2)[(np.arange(30) >= 6).astype(int)]
    _, findings = run(world.log(logged, 60, 80, 0, target=early, numeric=numeric))
    assert holds(findings.policy_value, world.value(early))
    assert any("action 'a1' in state" in warning for warning in findings.warnings)
