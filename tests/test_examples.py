"""The worked examples, against rollouts of the simulation behind the example log and against a closed form."""

import runpy
from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit, ndtr

import kbb
from kbb import examples
from tests.tools import ROOT

ROLES = {"state": ["engagement", "tenure", "plan"], "episode": "customer", "time": "month"}
ROLES |= {"action": "offer", "reward": "revenue", "terminal": "churned"}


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


def best_action_values(gamma):
    """(engagement in hundredths, tenure, plan, offer) by value iteration on the example's own laws."""
    grid, edges = np.linspace(0, 1, 101), np.r_[-np.inf, np.linspace(0.005, 0.995, 100), np.inf]
    level, tenure, plan, offer = np.ix_(grid, range(13), range(3), range(3))
    reward = examples.PRICES[plan] * np.where(offer == 2, 0.75, 1) + 4 * level - 0.3 * (offer == 1)
    stays = expit(0.6 + 4.2 * level + 0.04 * tenure - 0.15 * plan + 1.2 * (offer == 2) * (1 - level))
    means = grid + 0.12 * (0.5 - grid) + np.outer([0, 0.04, 0.06], 1 - grid)
    moves, q = np.diff(ndtr((edges - means[:, :, None]) / 0.07)), 0 * stays
    for _ in range(200):
        q = reward + gamma * stays * np.einsum("aef,ftp->etpa", moves, q.max(3)[:, [*range(1, 13), 12]], optimize=True)
    return q


def test_the_seed_hardly_changes_the_offers_where_the_choice_matters():
    log = examples.subscribers()
    models = [kbb.evaluate(log, 0.95, policy="optimal", seed=seed, **ROLES) for seed in range(3)]
    level, tenure, plan = (log[name].to_numpy() for name in ROLES["state"])
    places = np.rint(100 * level).astype(int), tenure.clip(max=12), examples.PLANS.searchsorted(plan.astype(str))
    q = np.sort(best_action_values(0.95)[places])
    matters = q[:, -1] > 1.01 * q[:, -2]
    offers = [np.array(model.predict(log).actions)[matters] for model in models]
    assert matters.mean() > 0.25
    assert np.mean([one != other for one, other in combinations(offers, 2)]) < 0.05


def test_a_budget_for_discounts_holds_in_rollouts():
    model = kbb.evaluate(examples.subscribers(), 0.95, policy={"kind": "optimal", "budget": {"discount": 0.1}}, **ROLES)
    rng, steps, discounts = np.random.default_rng(1), 0.0, 0.0
    plan, engagement, alive = rng.choice(3, 5000, p=[0.5, 0.35, 0.15]), rng.beta(3, 2.5, 5000), np.ones(5000)
    for month in range(60):
        states = {"engagement": engagement, "tenure": np.full(5000, month), "plan": examples.PLANS[plan]}
        offer = (np.array(model.predict(states).actions)[:, None] == examples.OFFERS).argmax(1)
        steps, discounts = steps + alive.sum(), discounts + alive @ (offer == 2)
        _, churned, engagement = examples._month(engagement, states["tenure"], plan, offer, rng)
        alive *= 0.95 * ~churned
    assert discounts / steps == pytest.approx(0.1, rel=0.15)
