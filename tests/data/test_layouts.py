"""Spells, wide tables, paths and counts, against the logs that they stand for and against Kaplan-Meier."""

import numpy as np
import pandas as pd
import pytest

import kbb
from kbb.data import counts, prepare, steps_of, stored_reading
from kbb.data.steps import Notes
from kbb.tables import read
from tests.data.helpers import columns_of, prepared, refusal, starts, steps

SPELLS = {"layout": "spells", "length": "months", "terminal": "left"}


def test_spells_give_the_kaplan_meier_mean():
    rng = np.random.default_rng(0)
    life, seen = np.ceil(6 * rng.weibull(0.7, 3000)), rng.integers(1, 15, 3000)
    months, left = np.minimum(life, seen), life <= seen
    hazards = [(left & (months == month)).sum() / (months >= month).sum() for month in range(1, 8)]
    survival = np.cumprod([1, *(1 - np.array(hazards))])
    model = kbb.evaluate({"months": months, "left": left}, 1, horizon=8, reward=1, **SPELLS)
    assert model.policy_value.estimate == pytest.approx(survival.sum())
    assert model.predict({"months": 7}, steps_left=2).values == pytest.approx(
        2 - (left & (months == 8)).sum() / (months >= 8).sum()
    )


def test_spells_of_no_length_are_kept():
    table = columns_of("months left fee", (2, "Yes", 5), (0, "Yes", None), (0, "No", 5), (1, "No", 7))
    ready = prepared(table, reward="fee", **SPELLS)
    assert steps(ready) == [(0, 5, 1), (1, 5, None), (0, 0, None), (0, 7, 1)]
    assert (starts(ready), ready.usage.unused[0].examples) == ([0] * 4, ["row 3"])


@pytest.mark.parametrize(("months", "named"), [(1.5, "row 2"), (-1, "row 2"), (None, "row 2"), (1e12, "longer steps")])
def test_a_bad_length_is_refused(months, named):
    assert named in refusal({"months": [1, months], "left": [0, 1]}, reward=1, **SPELLS)


def test_spells_need_their_roles():
    assert "columns.terminal" in refusal({"months": [1], "Churn": [1]}, layout="spells", length="months", reward=1)
    assert "columns.length" in refusal({"months": [1], "churned": [1]}, layout="spells", reward=1)


WIDE = columns_of(
    "id plan state_9 state_10 state_11 Reward.9 Reward.10",
    ("x", "a", "well", "ill", "dead", 3, 2),
    ("y", "b", None, "well", "well", None, 4),
    ("z", "b", "ill", None, None, None, None),
)


def test_a_wide_table_is_its_log():
    ready = prepared(WIDE, layout="wide")
    assert steps(ready) == [("well", 3, "ill"), ("ill", 2, None), ("well", 4, "well")]
    assert (starts(ready), ready.endings, ready.usage.unused[0].examples) == (
        ["well", "well", "ill"],
        ["dead"],
        ["row 3"],
    )
    assert prepared(WIDE, layout="wide", state=["state", "plan"], terminal_states="dead").encoding.names == [
        "state",
        "plan",
    ]
    assert "'Reward.10'" in refusal(WIDE | {"Reward.10": [2, 4, 9]}, layout="wide")
    assert "stem" in refusal(WIDE, layout="wide", state="plan")


def test_staying_dead_earns_nothing():
    table = columns_of("s1 s2 s3", ("well", "dead", "dead"), ("well", "well", "well"))
    assert steps(prepared(table, layout="wide", state="s", reward=1)) == [("well", 1, None), *[("well", 1, "well")] * 2]


def test_paths_earn_their_reward_at_the_end():
    table = columns_of("path value", ("search > email>buy", 30), ("search -> quit", 0))
    ready = prepared(table, layout="paths", state="path", reward="value", terminal_states=["buy", "quit"])
    assert steps(ready) == [("search", 0, "email"), ("email", 30, None), ("search", 0, None)]
    ready = prepared(table, layout="paths", state="path", reward="value", stops="endings")
    assert steps(ready)[2] == ("buy", 30, None)
    assert "row 2" in refusal({"path": ["a > b", "a > "]}, layout="paths", state="path", reward=1)


@pytest.mark.parametrize(
    ("table", "roles", "running"),
    [
        (WIDE, {"layout": "wide", "episode": "id"}, ["y", "z"]),
        ({"id": ["x", "y"], "months": [2, 3], "left": [1, 0]}, SPELLS | {"reward": "1", "episode": "id"}, ["y"]),
        (
            {"id": ["x", "y"], "p": ["a > b", "b > end"]},
            {"layout": "paths", "state": "p", "reward": 2, "episode": "id"},
            ["x"],
        ),
    ],
)
def test_stored_roles_read_the_table_again(table, roles, running):
    ready = prepared(table, **roles)
    assert steps(prepare(read(table), ready.question)) == steps(ready)
    reading = stored_reading(read(table), ready.question.columns)
    assert len(steps_of(reading, Notes(reading.table)).state_index) == len(ready.transitions)
    assert reading.table.labels("id").take(reading.order.rows[reading.last & ~reading.ends]).to_pylist() == running


def test_a_number_is_the_reward_unless_a_column_has_that_name():
    table = {"state": list("ABA"), "2": [5, 6, 7]}
    assert steps(prepared(table, reward="3")) == steps(prepared(table, reward=3)) == [("A", 3, "B"), ("B", 3, "A")]
    assert steps(prepared(table, reward="2"))[0] == ("A", 5, "B")


def width(model):
    return model.policy_value.high - model.policy_value.low


@pytest.mark.parametrize("most_copies", [200_000, 1500])
@pytest.mark.parametrize("finite", [True, False])
def test_counts_narrow_the_interval_as_the_rows_would(finite, most_copies, monkeypatch):
    monkeypatch.setattr(counts, "MOST_COPIES", most_copies)
    rng = np.random.default_rng(0)
    x = rng.integers(0, 5 if finite else 300, 600) / 7
    table = pd.DataFrame(
        {"x": x, "next_x": rng.permutation(x), "reward": rng.normal(x, 10).round(), "terminal": rng.random(600) < 0.3}
    )
    table = table.assign(k=rng.integers(5, 15, 600))
    whole = kbb.evaluate(table.loc[table.index.repeat(table.k)].drop(columns="k"), 0.9, state="x")
    counted, weighted = (kbb.evaluate(table, 0.9, state="x", **{role: "k"}) for role in ("count", "weight"))
    assert counted.summary.data.transitions == table.k.sum()
    assert counted.policy_value.estimate == pytest.approx(whole.policy_value.estimate, abs=width(whole) / 3)
    assert width(counted) == pytest.approx(width(whole), rel=0.3) and width(weighted) > 2 * width(counted)
    errors = [model.predict({"x": x[:50]}, "std_errors").std_errors.mean() for model in (counted, whole)]
    assert 0.5 < errors[0] / errors[1] < 2  # a fit's own errors vary this much with its folds


def test_counted_paths_are_their_episodes():
    rng = np.random.default_rng(0)
    paths = pd.DataFrame(
        {"path": [" > ".join([*rng.choice(["a", "b"], rng.geometric(0.5)), "end"]) for _ in range(2000)]}
    )
    roles = {"layout": "paths", "state": "path", "reward": 1}
    whole, counted = (
        kbb.evaluate(paths, 0.9, **roles),
        kbb.evaluate(paths.value_counts().reset_index(), 0.9, count="count", **roles),
    )
    assert (counted.policy_value.estimate, width(counted)) == pytest.approx((whole.policy_value.estimate, width(whole)))
    assert counted.summary.data.episodes == 2000
    assert "'count'" in refusal(paths.value_counts().reset_index(), **roles)
    assert "whole" in refusal(paths.assign(n=0.5), count="n", **roles)


def test_events_whose_dates_are_numbers_take_a_date_as_their_end():
    table = {"user": [1, 1, 2], "day": [20240125, 20240202, 20240126], "reward": [5, 7, 3]}
    roles = {"layout": "events", "time": "day", "period": "7d"}
    dated = table | {"day": ["2024-01-25", "2024-02-02", "2024-01-26"]}
    for until in ("2024-02-20", 20240220):
        assert steps(prepared(table, until=until, **roles)) == steps(prepared(dated, until="2024-02-20", **roles))
