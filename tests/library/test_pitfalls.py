"""Mistakes that are easy to make in policy evaluation, each on the smallest log that shows it."""

import csv

import numpy as np
import pytest

import kbb
from tests.data.helpers import columns_of
from tests.shared import shared

METHODS = ["kbb", "fvi", "brm", "lstd"]
PAIRS = "state action reward next_state terminal"


def values(model, *states):
    return model.predict([{"state": state} for state in states]).values


@pytest.mark.parametrize("method", METHODS)
def test_the_follow_up_action_is_the_next_states(method):
    table = columns_of(PAIRS, ("A", 0, 0, "B", 0), ("B", 1, 1, "END", 1), ("B", 0, 0, "END", 1))
    policy = {"kind": "table", "probabilities": {"A": {0: 1}, "B": {1: 1}}}
    assert values(kbb.evaluate(table, 0.9, policy=policy, method=method), "A", "END") == pytest.approx([0.9, 0])


@pytest.mark.parametrize("layout", [{}, {"next_state": ["A"] * 5}])
def test_a_cut_off_is_not_an_ending(layout):
    table = {"state": ["A"] * 5, "reward": [1] * 5, "truncated": [0, 0, 0, 0, 1]} | layout
    assert values(kbb.evaluate(table, 0.99), "A") == pytest.approx(100)


def test_customers_still_active_have_not_churned():
    rows = [(who, "A", 1, who == 0 and month == 1) for who in range(10) for month in range(2)]
    model = kbb.evaluate(columns_of("customer state reward terminal", *rows), 1)
    assert values(model, "A") == pytest.approx(11)  # one of the 11 observed steps is an ending


def test_two_customers_are_not_joined():
    rows = [(2, 2, "D", 0, 1), (1, 1, "A", 1, 0), (2, 1, "C", 100, 0), (1, 2, "B", 2, 1)]
    model = kbb.evaluate(columns_of("id month state reward terminal", *rows), 0.5, episode="id", time="month")
    assert values(model, "A", "B", "C") == pytest.approx([2, 2, 100])


@pytest.mark.parametrize("method", METHODS)
def test_rare_large_losses_count_in_full(method):
    rng = np.random.default_rng(0)
    table = {"x": rng.random(2000), "next_x": rng.random(2000), "reward": np.ones(2000)}
    model = kbb.evaluate(table | {"terminal": np.arange(2000) % 20 == 0}, 0.98, method=method)
    # The fit follows some noise in the idle column. A robust loss would be more than 50% too high.
    assert model.policy_value.estimate == pytest.approx(1 / (1 - 0.98 * 0.95), rel=0.15)


def test_rewards_on_arrival():
    table = columns_of("state reward terminal", ("A", 0, 0), ("B", 0, 0), ("END", 1, 1))
    assert values(kbb.evaluate(table, 0.9, reward_on="arrival"), "A", "B", "END") == pytest.approx([0.9, 1, 0])


@pytest.mark.parametrize("method", METHODS)
def test_off_policy_fitting_does_not_diverge(method):
    table = columns_of(PAIRS, (1.0, 0, 1, 2.0, 0), (2.0, 0, 0, 2.0, 0))
    model = kbb.evaluate(table, 0.9, policy={"kind": "constant", "action": 0}, method=method)
    assert values(model, 1, 2) == pytest.approx([1, 0], abs=1e-6)


def test_episodes_need_not_be_equally_long():
    table = columns_of("episode state reward terminal", (1, "C", 1, 1), (2, "A", 1, 0), (2, "B", 1, 0), (2, "C", 1, 1))
    assert kbb.evaluate(table, 1).policy_value.estimate == pytest.approx(2)


BANDIT = columns_of(PAIRS, ("A", 0, 1, "END", 1), ("A", 1, 0, "END", 1))
MIXED = {"kind": "table", "probabilities": {"A": {0: 0.2, 1: 0.8}}}


def test_no_propensities_are_needed():
    assert kbb.evaluate(BANDIT, 0.9, policy=MIXED).policy_value.estimate == pytest.approx(0.2)


@pytest.mark.parametrize("fake", [-0.69, 1.0])
def test_false_propensities_are_refused_by_column(fake):
    with pytest.raises(kbb.InputError, match="'logged_p'"):
        kbb.evaluate(BANDIT | {"logged_p": [fake, fake]}, 0.9, policy=MIXED, propensity="logged_p")


def test_an_action_that_was_never_logged_is_refused_by_name():
    with pytest.raises(kbb.InputError, match="action '1'"):
        kbb.evaluate(BANDIT | {"action": [0, 0]}, 0.9, policy={"kind": "constant", "action": 1})


def test_gamma_one_on_a_task_that_settles():
    table = columns_of("state reward next_state", ("A", -1, "B"), ("B", 0, "B"))
    assert values(kbb.evaluate(table, 1), "A", "B") == pytest.approx([-1, 0])


@pytest.mark.parametrize("ask", [kbb.evaluate, kbb.check])
def test_gamma_one_on_a_task_that_never_ends(ask):
    with pytest.raises(kbb.InputError, match="'A'"):
        ask(columns_of("state reward next_state terminal", ("A", 1, "A", 0), ("B", 1, "B", 1)), 1)
    with pytest.raises(kbb.InputError, match="No episode"):
        ask({"state": np.linspace(0, 1, 100), "reward": np.ones(100)}, 1)


def test_an_episode_never_borrows_the_next_ones_first_state():
    table = {"state": list("ABCXY"), "reward": [1] * 5, "truncated": [0, 0, 1, 0, 0], "terminal": [0, 0, 0, 0, 1]}
    usage = kbb.check(table, 0.9)
    assert (usage.transitions, usage.episodes, usage.cut_offs) == (4, 2, 1)


def test_state_columns_are_never_all_the_rest():
    with pytest.raises(kbb.InputError, match=r"columns\.state.*'tenure', 'final_status'"):
        kbb.evaluate({"tenure": [1, 2], "final_status": ["lost", "lost"], "reward": [1, 1]}, 0.9)


def test_baseball_run_expectancy():
    model = kbb.evaluate(shared("data/baseball/transitions_2016.csv.gz"), 1, reward="runs")
    with open(shared("data/baseball/run_expectancy_2016.csv")) as file:
        known = list(csv.DictReader(file))
    assert model.predict(known).values == pytest.approx([float(row["markov_all_rows"]) for row in known], abs=1e-3)
