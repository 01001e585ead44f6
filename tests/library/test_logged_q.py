"""Q of the logged policy, against closed forms."""

import numpy as np
import pyarrow as pa
import pytest

import kbb
from tests.data.helpers import columns_of

A_AND_B = [{"state": "A"}, {"state": "B"}]


def wagers(rows, seed=0):
    """x is drawn afresh each step. `up` earns 1 + x and `down` 1 - x, and the log takes `up` three times in four."""
    rng = np.random.default_rng(seed)
    x, up = rng.uniform(-1, 1, rows), rng.random(rows) < 0.75
    return {
        "x": x,
        "action": np.where(up, "up", "down").tolist(),
        "reward": 1 + np.where(up, x, -x) + rng.normal(0, 0.3, rows),
        "next_x": rng.uniform(-1, 1, rows),
    }


def test_finite_states_get_the_empirical_chains_q(two_steps):
    model = kbb.load(kbb.evaluate(two_steps, 0.5).to_bytes())
    prediction = model.predict([*A_AND_B, {"state": "new"}], include=["q", "actions"])
    assert model.summary.actions == ["go", "stay"]
    assert prediction.values[:2] == pytest.approx([1.25, 3])
    assert prediction.q[:2] == pytest.approx(np.array([[1.5, 1], [2, 4]]))
    assert prediction.q[2] == pytest.approx([prediction.values[2]] * 2)
    assert prediction.actions[:2] == ["go", "stay"]


def test_rows_count_by_their_weight():
    rows = [("A", "lost", 9, 1, 0), ("A", "go", 0, 1, 3), ("A", "go", 4, 1, 1), ("A", "stay", 2, 1, 1)]
    model = kbb.evaluate(columns_of("state action reward terminal sample_weight", *rows), 0.9)
    assert model.summary.actions == ["go", "stay"]
    assert model.predict({"state": "A"}, "q").q[0] == pytest.approx([1, 2])


def test_being_greedy_in_it_improves_on_the_log(two_steps):
    greedy = kbb.evaluate(two_steps, 0.5, policy=kbb.evaluate(two_steps, 0.5))
    assert greedy.predict(A_AND_B).values == pytest.approx([2, 4])


def test_an_action_that_a_state_never_shows_is_average_and_not_chosen():
    log = columns_of("state action reward terminal", *[("A", "stay", 1, 1), ("B", "go", 2, 1)] * 10)
    prediction = kbb.evaluate(log, 0.9).predict(A_AND_B, include=["q", "actions"])
    assert prediction.q == pytest.approx(np.array([[1, 1], [2, 2]]))
    assert prediction.actions == ["stay", "go"]


def test_other_states_get_a_fitted_q_and_the_same_v():
    log, x = wagers(8000), np.linspace(-0.9, 0.9, 10)
    model, plain = kbb.load(kbb.evaluate(log, 0.5).to_bytes()), kbb.evaluate(log, 0.5, action="")
    prediction = model.predict(pa.table({"x": x}), include=["q", "actions"])
    assert np.sqrt(np.mean((prediction.q - np.column_stack([2 - x, 2 + x])) ** 2)) < 0.1
    assert prediction.actions == ["down"] * 5 + ["up"] * 5
    assert prediction.values.tolist() == plain.predict(pa.table({"x": x})).values.tolist()
    assert (model.policy_value, model.summary.warnings) == (plain.policy_value, plain.summary.warnings)


def test_a_lone_action_is_worth_v():
    prediction = kbb.evaluate(wagers(2000) | {"action": ["up"] * 2000}, 0.5).predict({"x": 0.1}, "q")
    assert prediction.q[0] == pytest.approx(prediction.values)


@pytest.mark.parametrize(
    "actions",
    [["go", None] * 600, np.linspace(0, 1, 1200), [f"order {number}" for number in range(1200)]],
    ids=["gaps", "continuous", "too many"],
)
def test_an_unusable_action_column_costs_only_q(actions):
    model = kbb.evaluate({"state": ["A"] * 1200, "action": actions, "reward": [2] * 1200, "done": [1] * 1200}, 0.9)
    assert (model.policy_value.estimate, model.summary.actions) == (pytest.approx(2), [])
    with pytest.raises(kbb.InputError, match="labels every step"):
        model.predict({"state": "A"}, "q")
