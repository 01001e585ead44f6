"""Each running episode, valued from the end of the table on."""

import numpy as np
import pyarrow as pa
import pytest

import kbb
from tests.history.logs import GAMMA, ROLES, members, worth
from tests.history.test_events import latest


def test_members_are_valued_by_the_kind_that_their_history_shows():
    log = members(2000, joining=(0, 14))
    model = kbb.load(kbb.evaluate(log, GAMMA, **ROLES).to_bytes())
    scored = latest(model, log.take(np.random.default_rng(0).permutation(len(log))), keep=["kind"])
    going = log.filter((log["month"].to_numpy() == 15) & ~log["left"].to_numpy())
    assert scored["member"].to_pylist() == going["member"].to_pylist()
    kind, values = scored["kind"].to_numpy(), scored["value"].to_numpy()
    for each, true in enumerate(worth()):  # one fit's error is shared by all the members of a kind
        error = scored["std_error"].to_numpy()[kind == each].mean()
        assert abs(values[kind == each].mean() - true) < 2 * error < 0.4 * true


@pytest.mark.parametrize("layout", ["spent", "blank", "pairs"])
def test_a_reward_that_the_last_row_has_earned_is_not_still_to_come(layout):
    """States alternate, and only the first pays. The table stops after a step that left it."""
    steps = 5 + (layout == "blank")
    month = np.tile(np.arange(steps), 60)
    log = {"id": np.arange(60).repeat(steps), "state": np.array(["due", "free"])[month % 2]}
    log["reward"] = pa.array(10.0 * (month % 2 == 0), mask=month == 5)
    if layout == "pairs":
        log["next_state"] = np.array(["free", "due"])[month % 2]
    scored = latest(kbb.evaluate(log, 0.5, episode="id", stops="cut_offs"), log)
    assert scored["value"].to_pylist() == pytest.approx([0.5 * 10 / 0.75] * 60, rel=0.02)


def test_spells_that_go_on_are_valued_at_their_length():
    rng = np.random.default_rng(0)
    life, seen = rng.geometric(0.1, 2000), rng.integers(1, 15, 2000)
    spells = pa.table(
        {"id": np.arange(2000), "months": np.minimum(life, seen), "left": life <= seen, "fee": [2] * 2000}
    )
    model = kbb.evaluate(spells, 0.9, layout="spells", length="months", terminal="left", reward="fee", episode="id")
    scored, going = latest(model, spells), spells.filter(life > seen)
    assert scored["id"].to_pylist() == going["id"].to_pylist()
    assert scored["value"].to_numpy() == pytest.approx(model.predict(going).values)


def test_a_log_with_a_horizon_is_backtested():
    log = members(2000, joining=(0, 14))
    test = kbb.evaluate(log, 1, horizon=4, **ROLES).summary.backtest
    month, member = log["month"].to_numpy(), log["member"].to_numpy()
    tested = np.isin(member, member[month < 11]) & (month >= 11) & (month < 15)
    assert test.actual == pytest.approx(log["paid"].to_numpy()[tested].sum())
    assert test.forecast.low < test.actual < test.forecast.high


def test_a_model_without_episodes_says_so_and_takes_a_dict_of_columns():
    pairs = {"state": ["a", "b"] * 20, "next_state": ["b", "a"] * 20, "reward": [1, 0] * 20}
    model = kbb.evaluate(pairs, 0.5)
    assert model.predict({"state": ["a", "b"]}).values == pytest.approx([4 / 3, 2 / 3])
    with pytest.raises(kbb.InputError, match=r"columns\.episode"):
        model.score(pairs, rows="latest")
