import numpy as np
import pytest

import kbb
from kbb.core.estimates import Estimate
from kbb.decisions.comparisons import _ranking
from kbb.decisions.next_log import episodes_to_settle
from kbb.report import Interval
from tests.decisions.worlds import GAMMA, SHOP, Finite, holds, shop


@pytest.mark.parametrize("horizon", [None, 3])
def test_every_figure_on_finite_states(horizon):
    world, asked = Finite(), {"policy": "constant:2", "horizon": horizon}
    model = kbb.evaluate(
        world.log(), GAMMA, alternatives={"one": "constant:1"}, outcomes="cost", segments="state", **asked
    )
    policies = {"policy": np.eye(3)[[2] * 6], "one": np.eye(3)[[1] * 6], "logged": np.full((6, 3), 1 / 3)}
    rows, held = model.summary.comparisons, []
    for row in rows:
        start = np.eye(6)[int(row.segment["state"])] if row.segment else None
        value, baseline = (
            np.vdot(world.visits(policies[name], start, horizon), getattr(world, row.outcome))
            for name in (row.policy, row.baseline)
        )
        held += [holds(row.value, value, 1), holds(row.difference, value - baseline, 1)]
    assert len(rows) == 3 * 2 * 7
    assert np.mean(held) > 0.85
    alone = kbb.evaluate(world.log(), GAMMA, **asked).summary
    assert (rows[1].value, rows[1].baseline_value, rows[1].difference) == (
        alone.policy_value,
        alone.logged_value,
        alone.lift,
    )


@pytest.mark.parametrize("horizon", [None, 2])
def test_other_policies_and_outcomes_in_a_shared_basis(horizon):
    more = {"alternatives": {"always": "constant:offer"}, "outcomes": "offers", "segments": "plan"}
    model, steps = kbb.evaluate(shop(), policy="constant:none", horizon=horizon, **SHOP, **more), 1.5 if horizon else 2
    chance = {"policy": 0, "always": 1, "logged": 0.5}
    for row in model.summary.comparisons:
        each = 1 if row.outcome == "offers" else {"a": 1, None: -1 / 3}.get(row.segment.get("plan"), -1)
        truth = steps * each * (chance[row.policy] - chance[row.baseline])
        assert holds(row.difference, truth) or row.difference.estimate == pytest.approx(truth, abs=0.01)
    assert [(each.best, each.tied) for each in model.summary.rankings] == [
        (best, []) for best in ("policy", "always", "policy", "policy")
    ]
    assert "offers, plan a" in str(model)


def test_a_segment_outside_the_state_has_its_own_effects():
    log = Finite().log()
    odd = log["episode"] % 2
    log |= {"odd": odd, "reward": log["reward"] + odd * (log["action"] == 2)}
    rows = kbb.evaluate(log, GAMMA, policy="constant:2", segments="odd", options={"history": False}).summary.comparisons
    assert rows[2].value.estimate - rows[1].value.estimate == pytest.approx(1 / (1 - GAMMA), abs=0.5)


def test_a_learned_policy_takes_no_credit_for_luck_in_any_segment():
    world = Finite(30)
    world.reward[:] = 0
    asked = {"policy": "optimal", "options": {"cautious": False}, "outcomes": "same", "segments": "half"}
    log = world.log(300)
    summary = kbb.evaluate(log | {"same": log["reward"], "half": log["episode"] % 3}, GAMMA, **asked).summary
    assert summary.comparisons[0].difference == summary.lift
    assert all(holds(row.value, 0) for row in summary.comparisons)
    assert summary.comparisons[4].value.estimate == pytest.approx(summary.policy_value.estimate)


def test_the_best_policy_with_a_horizon_is_compared_as_it_changes():
    world = Finite(seed=3)
    model = kbb.evaluate(world.log(), GAMMA, horizon=3, alternatives={"best": "optimal"}, outcomes="cost")
    here, v, cost = world.start, np.zeros(6), np.zeros(6)
    for _ in range(3):
        best = np.arange(6), (world.reward + GAMMA * world.moves @ v).argmax(1)
        v, cost = (world.reward + GAMMA * world.moves @ v)[best], (world.cost + GAMMA * world.moves @ cost)[best]
    values = {row.outcome: row.value for row in model.summary.comparisons if row.policy == "best"}
    assert holds(values["reward"], here @ v)
    assert holds(values["cost"], here @ cost)
    assert model.summary.rankings[0].best == "best"


def test_more_rivals_make_a_lead_harder_to_show():
    errors = np.resize([1, -1], 1000) / np.sqrt(1000)
    values = {"best": Estimate(2.1, errors), "next": Estimate(0, 0 * errors)}
    assert _ranking(values, (), [()], minimise=False).tied == []
    values |= {name: Estimate(-9, 0 * errors) for name in "abc"}
    assert _ranking(values, (), [()], minimise=False).tied == ["next"]
    values["a"] = Estimate(-0.1, 0 * errors)  # as near to the noisy best, but surely worse than the next
    assert _ranking(values, (), [()], minimise=False).tied == ["next"]
    assert _ranking(values, (), [()], minimise=True).best == "b"


def test_the_episodes_to_settle_give_a_power_of_four_in_five():
    more, rng = episodes_to_settle(Interval(estimate=1, low=1 - 1.96, high=1 + 1.96), 100), np.random.default_rng(0)
    assert np.mean(rng.normal(np.sqrt((100 + more) / 100), 1, 20_000) > 1.96) == pytest.approx(0.8, abs=0.02)
    assert episodes_to_settle(Interval(estimate=3, low=1, high=5), 100) is None


def test_thin_overlap_says_what_to_try_and_where():
    (experiment,) = kbb.evaluate(shop(explore=0), policy="constant:offer", **SHOP).summary.experiments
    assert (experiment.action, list(experiment.when)) == ("offer", ["x"])
    assert experiment.when["x"]["at_least"] == pytest.approx(1, abs=0.15)
    assert experiment.share == pytest.approx(0.25, abs=0.05)


def confounded(size=20_000):
    """A discount with no effect goes mostly to the unhappy, who spend less. So do the young, which is logged."""
    rng = np.random.default_rng(0)
    unhappy, young, noise = rng.integers(2, size=(3, size))
    discount = rng.random(size) < 0.15 + 0.35 * unhappy + 0.35 * young
    reward = rng.normal(0, 1, size) - unhappy - young
    return {"unhappy": unhappy, "young": young, "noise": noise, "action": discount * 1, "reward": reward}


def test_robustness_is_about_the_strength_of_the_cause_that_made_the_lift():
    log, asked = confounded(), {"gamma": 0, "policy": "constant:0"}
    blind = kbb.evaluate(log, state=["young", "noise"], **asked).summary
    seeing = kbb.evaluate(log, state=["young", "noise", "unhappy"], **asked).summary
    assert blind.lift.low > 0
    assert seeing.lift.low < 0 < seeing.lift.high
    # The hidden cause explains 14% of the actions' remaining variance, and 18% of the rewards'. As the bound is for
    # the worst cause of that strength, the one that made the lift is at least as strong as the figure.
    assert 0.1 < blind.robustness < 0.17
    assert seeing.robustness < 0.02
    assert blind.strongest_column.column == "young"
    assert blind.strongest_column.strength == pytest.approx(0.14, abs=0.04)
    assert blind.choice_importance == {"young": 0, "noise": 0}
    assert kbb.evaluate(log, 0, state=["young", "noise"]).summary.choice_importance == {"young": 1, "noise": 0}
