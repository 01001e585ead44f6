"""Where a state is not Markov, the episode's earlier rows put the value right."""

import numpy as np
import pytest

import kbb
from kbb.core.transitions import Transitions
from kbb.functions.history import fading_sum
from tests.history.logs import GAMMA, ROLES, members, worth


def holds(interval, true):
    return interval.low < true < interval.high and interval.high - interval.low < 0.3 * true


@pytest.mark.parametrize(("state", "kinds"), [("plan", {}), ("mood", {}), ("plan", {"pays": (20, 20)})])
def test_a_new_member_is_not_given_the_prospects_of_those_who_stayed(state, kinds):
    log, roles, true = members(**kinds), ROLES | {"state": [state]}, worth(**kinds).mean()
    assert holds(kbb.evaluate(log, GAMMA, **roles).policy_value, true)
    blind = kbb.evaluate(log, GAMMA, options={"history": False}, **roles)
    assert blind.summary.history == []
    assert blind.policy_value.low > true


def test_a_markov_log_keeps_to_its_state_unless_the_user_insists():
    log, roles = members(), ROLES | {"state": ["kind"]}
    assert kbb.evaluate(log, GAMMA, **roles).summary.history == []
    insisted = kbb.evaluate(log, GAMMA, options={"history": True}, **roles)
    assert insisted.summary.history
    assert insisted.predict([{"kind": 0}, {"kind": 1}]).values == pytest.approx(worth(), rel=0.08)


@pytest.mark.parametrize("state", ["plan", "mood"])
def test_a_bare_state_is_worth_the_mean_over_its_histories(state):
    log = members()
    model = kbb.load(kbb.evaluate(log, GAMMA, **ROLES | {"state": [state]}).to_bytes())
    answer = model.predict(log.slice(0, 200), ["std_errors"])
    true = worth()[log["kind"].to_numpy()].mean()
    assert np.median(answer.values) == pytest.approx(true, rel=0.05)
    assert np.mean(np.abs(answer.values - true) < 3 * answer.std_errors) > 0.9


def test_members_who_were_there_before_the_log_began_are_told_apart():
    log = members(2400, joining=(-16, 16))
    first = np.unique(log["member"].to_numpy(), return_index=True)[1]
    model = kbb.evaluate(log, GAMMA, **ROLES)
    assert "(there when the log began)" in model.summary.history
    assert holds(model.policy_value, worth()[log["kind"].to_numpy()[first]].mean())


def test_another_policy_has_the_same_baseline_and_its_own_true_value():
    log = members(offers=0.4)
    logged = kbb.evaluate(log, GAMMA, action="offer", **ROLES)
    always = kbb.evaluate(log, GAMMA, policy={"kind": "constant", "action": 1}, action="offer", **ROLES).summary
    assert always.history == logged.summary.history
    assert always.logged_value.estimate == pytest.approx(logged.policy_value.estimate, rel=0.01)
    assert holds(always.policy_value, worth(offers=1).mean())


def test_the_best_policy_that_is_served_is_the_one_that_was_valued():
    model = kbb.evaluate(members(offers=0.4), GAMMA, policy="optimal", action="offer", **ROLES)
    offers = model.predict([{"plan": "a"}, {"plan": "b"}], ["probabilities"]).probabilities[:, 1]
    true = np.mean([worth(offers=share) for share in offers])
    assert true > worth(offers=0.45).mean()
    assert model.policy_value.low < true < 1.2 * model.policy_value.estimate  # halves of the log choose more timidly


@pytest.mark.parametrize("seed", range(5))
def test_fading_sums_match_a_loop_over_earlier_steps(seed):
    rng = np.random.default_rng(seed)
    episode, terms = np.sort(rng.integers(0, 8, 50)), rng.normal(size=50)
    here, ones, first = np.arange(50) + episode, np.ones(50), np.zeros(1, int)
    states = np.zeros((58, 1), np.float32)
    data = Transitions(states, first, here, here + 1, terms, ones, ones, episode, first, ones[:1], first)
    sums = fading_sum(data, terms, 3)
    for step in range(50):
        earlier = [terms[i] * 0.5 ** ((step - i) / 3) for i in range(step + 1) if episode[i] == episode[step]]
        assert sums[here[step] + 1] == pytest.approx(sum(earlier))
        assert len(earlier) > 1 or sums[here[step]] == 0
