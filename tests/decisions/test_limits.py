from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

import kbb
from kbb.decisions.trees import best_tree
from kbb.functions.encoding import Encoding, Feature
from kbb.functions.policies import Permissions
from kbb.functions.rules import Written
from kbb.functions.sources import Records
from tests.decisions.worlds import GAMMA, SHOP, Finite, gain, holds, shop


def best_within(world, budget):
    """The linear programme over discounted visits."""
    flow = np.repeat(np.eye(world.size), 3, axis=1) - GAMMA * world.moves.reshape(-1, world.size).T
    caps = [np.tile(np.arange(3) == action, world.size) - share for action, share in budget.items()]
    return -linprog(-world.reward.ravel(), caps, np.zeros(len(caps)), flow, world.start).fun


@pytest.mark.parametrize(
    ("size", "seed", "budget"), [(3, 0, {2: 0.1}), (6, 1, {2: 0.3}), (20, 2, {2: 0.2}), (20, 3, {1: 0.1, 2: 0.3})]
)
def test_a_budget_on_finite_states_is_near_the_linear_programme(size, seed, budget):
    world = Finite(size, seed)
    model = kbb.evaluate(world.log(), GAMMA, policy={"kind": "optimal", "budget": budget})
    mixed, named = (world.visits(policy) for policy in world.served(kbb.load(model.to_bytes())))
    for action, share in budget.items():
        assert max(mixed[:, action].sum(), named[:, action].sum()) / mixed.sum() <= share + 0.015  # noise
    best = best_within(world, budget)
    assert np.vdot(mixed, world.reward) > best - 0.4
    assert holds(model.policy_value, np.vdot(mixed, world.reward))
    point = best_within(world, budget | {2: budget[2] + 0.01}) - best
    assert model.summary.budgets[-1].value_of_a_point == pytest.approx(point, rel=0.3)


@pytest.mark.parametrize(("share", "horizon"), [(0, None), (0.2, 3), (0.99, None)])
def test_a_budget_of_nothing_of_a_horizon_and_of_plenty(share, horizon):
    world = Finite(12, 4)
    model = kbb.evaluate(world.log(), GAMMA, horizon=horizon, policy={"kind": "optimal", "budget": {2: share}})
    visits, (use,) = world.visits(world.served(model)[0], horizon=horizon), model.summary.budgets
    assert use.used <= share
    assert use.used == pytest.approx(visits[:, 2].sum() / visits.sum(), abs=0.03)
    assert (use.value_of_a_point == 0) == (share == 0.99)


def test_a_budget_goes_to_the_states_that_gain_most():
    model = kbb.evaluate(shop(), policy={"kind": "optimal", "budget": {"offer": 0.1}}, **SHOP)
    fresh = shop(5000, 1, seed=1)
    offered, gains = np.array(model.predict(fresh).actions) == "offer", gain(fresh["x"], fresh["plan"])
    assert offered.mean() == pytest.approx(0.1, abs=0.02)
    assert gains[offered].mean() > 0.95 * np.sort(gains)[-offered.sum() :].mean()
    assert model.summary.budgets[0].value_of_a_point == pytest.approx(0.02 * np.quantile(gains, 0.9), rel=0.2)


def test_a_tree_finds_the_rule_and_its_rules_can_be_asked_again():
    log, fresh = shop(), shop(2000, 1, seed=1)
    tree = kbb.evaluate(log, policy={"kind": "optimal", "depth": 2}, **SHOP)
    offered = np.array(kbb.load(tree.to_bytes()).predict(fresh).actions) == "offer"
    assert np.mean(offered == (gain(fresh["x"], fresh["plan"]) > 0)) > 0.96
    assert holds(tree.policy_value, 2 * (9 / 8 + 2 / 8) / 3)
    again = kbb.evaluate(log, policy=tree.summary.model_dump(mode="json")["rules"], **SHOP)
    assert (again.predict(fresh, "probabilities").probabilities[:, 1] == offered).all()
    assert str(tree.summary.rules).splitlines()[0] in str(tree)


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_of_two_levels_is_as_good_as_any_and_its_two_forms_agree(seed):
    rng = np.random.default_rng(seed)
    x = np.array(list(product([0, 1, 2, np.nan], [0, 1, 2], [0, 1])), np.float32)
    scores, encoding = rng.normal(size=(len(x), 2)), Encoding([Feature("a"), Feature("b", [*"pq", None]), Feature("c")])
    encoding = Encoding(encoding.features, ["no", "yes"])
    chooser, rules = best_tree(x, scores, np.ones(len(x)), 2, encoding)
    policy = chooser.decide(x, None).probabilities
    states = Records([{f.name: f.decode(code) for f, code in zip(encoding.features, row, strict=True)} for row in x])
    assert (Written.of(rules, encoding.actions, Permissions([]), ValueError).probabilities(states, x) == policy).all()

    tests = [x[:, 0] < 1, x[:, 0] < 2, x[:, 0] >= 1, x[:, 0] >= 2, x[:, 2] < 1, *(x[:, 1] == code for code in range(3))]

    def best(inside, depth):
        splits = [best(inside & test, depth - 1) + best(inside & ~test, depth - 1) for test in tests if depth]
        return max([scores[inside].sum(0).max(), *splits])

    assert np.vdot(policy, scores) > best(np.ones(len(x), bool), 2) - 0.15  # a rule must pay for itself


@pytest.mark.parametrize("limits", [{}, {"depth": 2}, {"budget": {0: 0.2}}])
@pytest.mark.parametrize("horizon", [None, 3])
def test_minimising_a_cost_is_maximising_its_negative(limits, horizon):
    log, asked = Finite().log(200), {"gamma": GAMMA, "horizon": horizon, "policy": {"kind": "optimal"} | limits}
    least, most = kbb.evaluate(log, goal="minimise", **asked), kbb.evaluate(log | {"reward": -log["reward"]}, **asked)
    assert least.summary.lift.high == -most.summary.lift.low < 0
    assert least.history[-1].policy_value == -most.history[-1].policy_value
    mine, theirs = (kbb.load(each.to_bytes()).predict(log, steps_left=horizon and 2) for each in (least, most))
    assert mine.actions == theirs.actions
    assert (mine.values == -theirs.values).all()


@pytest.mark.parametrize("policy", ["logged", "uniform"])
def test_the_best_action_for_a_cost_has_the_least_q(policy):
    model = kbb.evaluate(Finite().log(200), GAMMA, reward="cost", goal="minimise", policy=policy)
    answer = model.predict({"state": np.arange(6)}, ["q", "actions"])
    assert list(map(int, answer.actions)) == answer.q.argmin(1).tolist()


def test_a_spec_takes_a_goal_and_rules():
    spec = {"kind": "tabular", "state": [*"AAB"], "action": ["stay", "go", "stay"], "next_state": [*"ABB"]}
    spec |= {"probability": [1, 1, 1], "reward": [3, 4, 1], "start": {"A": 1}}
    least = kbb.evaluate(spec, 0.5, goal="minimise", method="exact")
    assert least.policy_value.estimate == pytest.approx(5)
    assert least.summary.action_shares == pytest.approx({"go": 0.5, "stay": 0.5}, abs=1e-5)
    rules = {"kind": "rules", "rules": [{"when": {"state": ["A"]}, "action": "go"}], "otherwise": "stay"}
    ruled = kbb.evaluate(spec, 0.5, policy=rules, method="exact", horizon=2)
    assert ruled.policy_value.estimate == pytest.approx(4.5)
    assert ruled.summary.action_shares == pytest.approx({"go": 2 / 3, "stay": 1 / 3})
