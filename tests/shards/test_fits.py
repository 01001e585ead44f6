"""A fit by shards gives what a fit in memory does, or is one."""

import numpy as np
import pandas as pd
import pytest

import kbb
from kbb.errors import InputError
from kbb.shards import estimator
from tests.shards.logs import GAMMA, QUICK, ROLES, customers, worth

LOG = customers()


def fit(log=LOG, **changes):
    return kbb.evaluate(log, GAMMA, **ROLES | QUICK | changes)


def both(log=LOG, **changes):
    sharded, held = fit(log, **changes).summary, fit(log, **changes, shard_rows=10**6).summary
    assert sharded.settings["shards"] >= 8 and "shards" not in held.settings
    return sharded, held


def assert_alike(sharded, held, truth=None):
    """Widths come from 64 clusters, so they vary by about a tenth."""
    width = held.high - held.low
    assert abs(sharded.estimate - held.estimate) < 0.3 * width
    assert sharded.high - sharded.low == pytest.approx(width, rel=0.4)
    assert truth is None or abs(sharded.estimate - truth) < width


def test_the_answer_and_the_account_of_rows_are_the_whole_logs(tmp_path):
    log = LOG.drop(index=[9000, 20_000])
    log = pd.concat([log, LOG[:40].assign(customer=np.arange(40) + 10**6, month=7, left=False)])
    sharded, held = both(log, scratch=tmp_path)
    assert_alike(sharded.policy_value, held.policy_value, worth())
    assert sorted(sharded.caveats) == sorted(held.caveats) and len(held.caveats) >= 3
    unordered = {"warnings", "warning_codes"}
    assert sharded.data.model_dump(exclude=unordered) == held.data.model_dump(exclude=unordered)
    assert not list(tmp_path.iterdir())


def test_newton_steps_from_some_shards_moments_come_close_to_the_solution_of_all(monkeypatch):
    states = {"x": [-1.0, 1.0, 2.5], "plan": ["basic", "plus", "plus"]}
    quick = fit().predict(states, "std_errors")
    monkeypatch.setattr(estimator, "FEWEST_EXACT", 12)
    exact = fit().predict(states)
    assert (np.abs(quick.values - exact.values) < 0.5 * quick.std_errors).all()
    truth = [worth(-1, 0), worth(1, 1), worth(2.5, 1)]
    assert (np.abs(quick.values - truth) < 4 * quick.std_errors).all()
    assert quick.std_errors == pytest.approx(fit(shard_rows=10**6).predict(states, "std_errors").std_errors, rel=0.5)


def test_another_policy_has_its_lift_from_all_rows():
    sharded, held = both(action="offer", policy="constant:1")
    assert_alike(sharded.policy_value, held.policy_value, worth(offers=1))
    assert_alike(sharded.lift, held.lift, worth(offers=1) - worth())
    assert sharded.overlap.effective_rows == pytest.approx(held.overlap.effective_rows, rel=0.2)


def test_a_horizon():
    sharded, held = both(horizon=3)
    assert_alike(sharded.policy_value, held.policy_value, worth(steps=3))
    assert sharded.reward_by_step == pytest.approx(held.reward_by_step, rel=0.01)


def test_history_is_remembered_in_every_shard():
    kinds = LOG.assign(reward=LOG.reward + 3 * (LOG.customer % 3 - 1))
    sharded, held = both(kinds, options={"features": 10, "history": True})
    assert sharded.history
    assert_alike(sharded.policy_value, held.policy_value, worth())


def test_weights_keep_their_sizes_across_shards():
    sharded, held = both(LOG.assign(w=np.where(LOG.customer % 200 == 1, 100.0, 1.0)), weight="w")
    assert_alike(sharded.policy_value, held.policy_value)


def test_independent_pairs_are_parted_by_row():
    pairs = LOG.assign(next_x=LOG.groupby("customer").x.shift(-1)).query("month < 7").sample(frac=1, random_state=0)
    roles = {"state": ["x"], "next_state": ["next_x"], "episode": None, "time": None}
    sharded, held = both(pairs[["x", "next_x", "reward", "left"]], **roles)
    assert_alike(sharded.policy_value, held.policy_value)


def test_a_label_and_a_reward_that_only_one_shard_has_are_known():
    log = LOG.copy()
    log.loc[log.customer == 77, ["plan", "reward"]] = "gold", 50.0
    model = fit(log)
    assert model.summary.state_columns[1].labels == ["basic", "gold", "plus"]
    assert model.predictor.value.bounds[1] == pytest.approx(50 / (1 - GAMMA))


def test_the_same_rows_in_another_order_and_format_give_the_same_answer(tmp_path):
    LOG.sample(frac=1, random_state=0).to_csv(tmp_path / "log.csv", index=False)
    assert fit(tmp_path / "log.csv").policy_value.estimate == pytest.approx(fit().policy_value.estimate, rel=1e-6)


def test_a_bad_row_in_any_shard_is_named_as_the_table_has_it():
    log = LOG.copy()
    log.loc[30_000, "reward"] = np.nan
    with pytest.raises(InputError, match="row 30001 has no 'reward'"):
        fit(log)


@pytest.mark.parametrize(
    ("log", "changes", "reason"),
    [
        (LOG, {"state": ["plan"]}, "finite"),
        (LOG.assign(customer=LOG.index // 15_000, month=LOG.index, left=False), {}, "too long"),
        (
            LOG.assign(offer=np.where(LOG.index == 5, 2, LOG.offer)),
            {"action": "offer", "policy": "uniform"},
            "too rare",
        ),
    ],
)
def test_what_shards_cannot_answer_is_fitted_in_memory(log, changes, reason, caplog):
    summary = fit(log, **changes).summary
    assert "shards" not in summary.settings and summary.data.rows == len(log) and reason in caplog.text


def test_progress_counts_every_shard():
    seen = []
    fit(on_headway=seen.append)
    assert list(dict.fromkeys(step.stage for step in seen)) == ["reading", "grouping", "checking", "fitting"]
    assert {step.done for step in seen if step.stage == "fitting"} == set(range(13))
