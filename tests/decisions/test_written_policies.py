import numpy as np
import pandas as pd
import pytest

import kbb
from kbb.errors import InputError
from tests.decisions.worlds import GAMMA, SHOP, Finite, holds, shop

RULES = {
    "kind": "rules",
    "rules": [
        {"when": {"X": {"at_least": -1}, "plan": ["a"]}, "action": "offer"},
        {"when": {"x": {"at_least": 1, "below": 5}}, "action": "offer"},
    ],
    "otherwise": "none",
}
LOG = shop(300)


def offers(states):
    return np.where(states["x"] >= np.where(states["plan"] == "a", -1, 1), "offer", "none")


@pytest.fixture(scope="module")
def ruled():
    return kbb.evaluate(LOG, policy=RULES, **SHOP)


def test_rules_are_the_policy_that_they_describe(ruled):
    scored = kbb.evaluate(LOG | {"mine": offers(LOG)}, policy="columns:mine", **SHOP)
    assert ruled.policy_value == scored.policy_value
    assert holds(ruled.policy_value, 2 * (9 / 8 + 2 / 8) / 3)
    assert ruled.summary.action_shares["offer"] == pytest.approx((3 / 4 + 2 / 4) / 3, abs=0.04)
    assert ruled.summary.choice_importance["z"] == 0 < ruled.summary.choice_importance["plan"]


def test_a_threshold_is_exact_and_an_empty_cell_fails_it(ruled):
    states = [{"x": x, "z": 0, "plan": "b"} for x in (1, np.nextafter(1, 0), None)]
    assert kbb.load(ruled.to_bytes()).predict(states, "probabilities").probabilities[:, 1].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "function",
    [offers, lambda states: {"offer": 1.0 * (offers(states) == "offer"), "none": 1.0 * (offers(states) == "none")}],
)
def test_a_function_is_a_policy_and_a_file_keeps_a_likeness_of_it(ruled, function):
    model = kbb.evaluate(pd.DataFrame(LOG), policy=function, **SHOP)
    assert model.policy_value == ruled.policy_value
    exact, stored = (each.predict(LOG).values for each in (model, kbb.load(model.to_bytes())))
    assert exact == pytest.approx(ruled.predict(LOG).values)
    assert np.mean(exact == stored) > 0.99


def test_a_function_sees_numbered_categories_as_numbers():
    world, policy = Finite(), np.eye(3)[[0, 1, 2, 0, 1, 2]]
    model = kbb.evaluate(world.log(), GAMMA, policy=lambda states: policy[states["state"]])
    visits = world.visits(policy)
    assert holds(model.policy_value, np.vdot(visits, world.reward))
    assert list(model.summary.action_shares.values()) == pytest.approx(visits.sum(0) / visits.sum(), abs=0.02)
    assert (kbb.load(model.to_bytes()).predict({"state": np.arange(6)}, "probabilities").probabilities == policy).all()


def test_a_rule_passes_where_its_action_is_not_allowed():
    log = Finite().log(100) | {"may": np.arange(1000) % 2 == 0}
    policy = {"kind": "rules", "rules": [{"when": {}, "action": 2}], "otherwise": 1}
    model = kbb.evaluate(log, GAMMA, policy=policy, allowed={2: "may"})
    answer = model.predict({"state": [0, 0], "may": [True, False]}, "probabilities")
    assert answer.probabilities.tolist() == [[0, 0, 1], [0, 1, 0]]


def rule(when, action="offer"):
    return {"policy": {"kind": "rules", "rules": [{"when": when, "action": action}], "otherwise": "none"}}


@pytest.mark.parametrize(
    ("request_", "says"),
    [
        (rule({"y": {"below": 1}}), "'y', which is not a column"),
        (rule({"x": {"under": 1}}), "under"),
        (rule({"x": {"at_least": 2, "below": 1}}), "no number is"),
        (rule({"plan": {"below": 1}}), "not a number"),
        (rule({"plan": ["A"]}), "no row shows"),
        (rule({}, "gift"), "never shows"),
        ({"policy": lambda states: ["offer"]}, "an action for each"),
        ({"policy": lambda states: np.ones((len(states["x"]), 2))}, "sum to 1"),
        ({"policy": {"kind": "function", "name": "mine"}}, "cannot hold the function"),
        ({"policy": {"kind": "optimal", "budget": {"gift": 0.1}}}, "not a logged action"),
        ({"policy": {"kind": "optimal", "budget": {"offer": 0.1, "none": 0.1}}}, "caps every action"),
        ({"alternatives": {"logged": "uniform"}}, "another name"),
        ({"alternatives": {"gifts": "constant:gift"}}, "Alternative 'gifts'"),
        ({"outcomes": "plan"}, "not a number"),
        ({"segments": "x"}, "groups them"),
    ],
)
def test_a_bad_request_is_refused_before_any_fit(request_, says):
    with pytest.raises(InputError, match=says):
        kbb.check(LOG, **SHOP, **request_)
