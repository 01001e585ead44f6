"""The worked examples, against rollouts of the simulation behind the example log and against a closed form."""

import runpy

import numpy as np
import pytest

from kbb import examples
from tests.tools import ROOT


def run(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def true_value(choose_offer, customers=20_000):
    rng = np.random.default_rng(1)
    plan, engagement = rng.choice(3, customers, p=[0.5, 0.35, 0.15]), rng.beta(3, 2.5, customers)
    active, total = np.ones(customers, bool), 0.0
    for month in range(250):
        offer = choose_offer(engagement, rng)
        revenue, churned, engagement = examples._month(engagement, np.full(customers, month), plan, offer, rng)
        total += 0.98**month * np.mean(active * revenue)
        active &= ~churned
    return total


@pytest.fixture(scope="module")
def logged_value():
    return true_value(examples._logged_offer)


def test_lifetime_value(logged_value):
    example = run("lifetime_value")
    value = example["model"].policy_value
    assert value.estimate == pytest.approx(logged_value, rel=0.03)
    assert value.low < logged_value < value.high
    disengaged, engaged, premium = example["answer"].values
    assert disengaged < engaged < premium


def test_offer_policy(logged_value, capsys):
    rows = run("offer_policy")["model"].summary.comparisons
    lift = next(row.difference for row in rows if (row.policy, row.baseline) == ("proposed", "logged"))
    assert lift.low < true_value(lambda engagement, _: examples._proposed_offer(engagement)) - logged_value < lift.high
    assert "otherwise: " in capsys.readouterr().out


def test_machine_repair():
    example = run("machine_repair")
    steps = np.array([[0.8, 0.2, 0], [1, 0, 0], [1, 0, 0]])
    truth = np.linalg.solve(np.eye(3) - 0.95 * steps, [10, -5, -40])
    assert example["best"].actions == ["run", "repair", "repair"]
    assert example["best"].values == pytest.approx(truth)
    assert example["sampled"].policy_value.low < truth[0] < example["sampled"].policy_value.high


def test_next_year():
    forecast = run("next_year")["forecast"]
    later = examples.orders(5000, days=728 + 364).slice(len(examples.orders(5000)))
    spent = np.bincount(later["customer"], later["amount"], 6001)[forecast["customer"]]
    assert forecast["value"].to_numpy().sum() == pytest.approx(spent.sum(), rel=0.15)
    assert np.corrcoef(forecast["value"], spent)[0, 1] > 0.7
