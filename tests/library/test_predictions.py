import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import kbb
from kbb.models import model as model_module
from kbb.models.choices import telling_choices

A_AND_B = [{"state": "A"}, {"state": "B"}]


def test_an_optimal_model_gives_actions_and_q(two_steps):
    model = kbb.evaluate(two_steps, 0.5, policy="optimal")
    prediction = model.predict(A_AND_B, ["q", "std_errors"])
    assert (prediction.actions, model.summary.actions) == (["go", "stay"], ["go", "stay"])
    np.testing.assert_allclose(prediction.q, [[2, 1], [2, 4]])
    np.testing.assert_allclose(prediction.values, [2, 4])
    np.testing.assert_allclose(prediction.std_errors, 0, atol=1e-9)
    assert model.predict([]).actions == []


def test_an_optimal_model_keeps_to_allowed_actions(two_steps):
    table = two_steps | {"may": [True] * 40, "next_may": [True] * 40}
    model = kbb.evaluate(table, 0.5, policy="optimal", allowed={"stay": "may"})
    assert model.summary.policy_columns == ["may"]
    assert model.predict([{"state": "B", "may": True}, {"state": "B", "may": False}]).actions == ["stay", "go"]


def test_a_columns_policy_is_read_beside_the_state(two_steps):
    halves = {name: [0.5] * 40 for name in ("p", "q", "next_p", "next_q")}
    model = kbb.evaluate(two_steps | halves, 0.5, policy={"kind": "columns", "probabilities": {"go": "p", "stay": "q"}})
    assert model.predict({"state": "A", "p": 0.2, "q": 0.8}).values == pytest.approx([0.2 * 1.5 + 0.8])
    with pytest.raises(kbb.InputError, match=r"states\[0\] has no 'p'"):
        model.predict(A_AND_B)
    only_q = model.predict(A_AND_B, ["q"])
    assert only_q.values is None and only_q.q[0] == pytest.approx([1.5, 1])


def test_a_model_policy_outlives_its_model(two_steps):
    earlier = kbb.evaluate(two_steps, 0.1, policy="uniform")  # too impatient to go from A
    model = kbb.load(kbb.evaluate(two_steps, 0.9, policy=earlier).to_bytes())
    assert model.predict(A_AND_B).values == pytest.approx([1, 4])
    with pytest.raises(kbb.InputError, match="greedy"):
        kbb.evaluate(two_steps, 0.9, policy=kbb.evaluate(two_steps, 0.9, action=""))


def test_a_continuous_action():
    rng = np.random.default_rng(0)
    x, dose = rng.random(1500), rng.random(1500)
    table = {"x": x, "action": dose, "reward": x + dose, "next_x": dose}
    model = kbb.load(kbb.evaluate(table, 0.5, policy={"kind": "constant", "action": 0.75}).to_bytes())
    assert model.predict({"x": 0.25}).values == pytest.approx([0.25 + 0.75 + 1.5], abs=0.05)
    assert model.summary.lift.estimate == pytest.approx(2.75 - 2, abs=0.08)


@pytest.mark.parametrize(("include", "named"), [(["q"], "columns.action"), (["nope"], "'nope'")])
def test_what_cannot_be_included_is_refused(two_steps, include, named):
    with pytest.raises(kbb.InputError, match=named):
        kbb.evaluate(two_steps, 0.5, action="").predict(A_AND_B, include)


def test_dicts_and_tables_give_the_same_values(lifetime_value, subscribers):
    rows = subscribers.slice(0, 200)
    from_dicts, from_table = lifetime_value.predict(rows.to_pylist()), lifetime_value.predict(rows)
    np.testing.assert_array_equal(from_dicts.values, from_table.values)
    assert from_dicts.in_support.all()


def test_strange_states_get_a_value_and_a_mark(lifetime_value):
    usual = {"engagement": 0.5, "tenure": 3, "plan": "plus"}
    strange = [usual | change for change in ({"plan": "gold"}, {"tenure": 1e300}, {"engagement": None})]
    prediction = lifetime_value.predict([usual, *strange], ["std_errors"])
    assert prediction.in_support.tolist() == [True, False, False, False]
    assert np.isfinite([prediction.values, prediction.std_errors]).all()


def test_scoring_keeps_ids_and_order(two_steps, monkeypatch):
    monkeypatch.setattr(model_module, "SCORE_ROWS", 2)
    model = kbb.evaluate(two_steps, 0.5, policy="optimal")
    table = {"id": ["007", "008", "009"], "value": [7, 8, 9], "state": ["B", "A", "B"]}
    scored = pa.Table.from_batches(model.score(table, keep=["id", "value"], include=["q"])).to_pydict()
    assert (scored["id"], scored["value"], scored["action"]) == (table["id"], [7, 8, 9], ["stay", "go", "stay"])
    assert scored["predicted_value"] == pytest.approx([4, 2, 4])
    assert scored["q_stay"] == pytest.approx([4, 1, 4])
    with pytest.raises(kbb.InputError, match="'customer'"):
        model.score(table, keep=["customer"])


def test_profiles(lifetime_value):
    by_plan = {point.at: point.value for point in lifetime_value.profile("plan").points}
    assert by_plan["basic"] < by_plan["plus"] < by_plan["premium"]
    points = lifetime_value.profile("engagement").points
    assert 0 < points[0].at < points[-1].at < 1 and points[0].value < points[-1].value
    assert sum(point.share for point in points) == pytest.approx(1)


def test_many_states_and_actions_are_answered_in_blocks():
    actions = [f"a{number}" for number in range(1000)]
    log = {"state": ["A", "B"] * 1000, "action": np.repeat(actions, 2), "reward": np.arange(2000.0), "done": [1] * 2000}
    model = kbb.evaluate(log, 0.5, policy="uniform")
    tracemalloc.start()
    many = model.predict(A_AND_B * 10_000, ["actions", "std_errors"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000 * 8 / 2  # half of one array over all states and actions
    np.testing.assert_allclose(many.values, [999, 1000] * 10_000)
    assert many.actions == model.predict(A_AND_B, ["actions"]).actions * 10_000
    np.testing.assert_array_equal(model.predict(A_AND_B * 600, ["q"]).q[-2:], model.predict(A_AND_B, ["q"]).q)


def test_choices_are_shown_along_a_column_that_changes_them():
    """Selling earns x and holding 0.5, and `size` adds far more to both."""
    rng = np.random.default_rng(0)
    x, size, sells = rng.random(400), rng.random(400), rng.random(400) < 0.5
    log = {
        "x": x,
        "size": size,
        "action": np.where(sells, "sell", "hold"),
        "reward": np.where(sells, x, 0.5) + 9 * size,
    }
    model = kbb.evaluate(log, 0, state=["size", "x"], policy="optimal", method="lstd")
    model.summary.choice_importance = {"size": 0.6, "x": 0.4}  # as noise may rank them
    column, along = telling_choices(model)
    assert (column, along[0].action, along[-1].action) == ("x", "hold", "sell")
