import numpy as np
import pytest

from kbb.errors import InputError
from kbb.functions.sources import Records, Rows
from kbb.tables import read
from tests.data.helpers import prepared


def fitted(table, **roles):
    rows = len(next(iter(table.values())))
    return prepared(table | {"reward": [0] * rows}, state=list(table), **roles)


def test_a_fit_and_a_prediction_give_the_same_codes():
    table = {"x": [0.1, -0.0, None, 1e9, 0.0], "plan": ["b", None, "a", "007", "b"], "n": [3, 1, 3, 10, 2]}
    ready = fitted(table, categorical=["n"])
    records = [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
    for source in (Records(records), Rows.of(read(table))):
        assert ready.encoding.encode(source).tobytes() == ready.transitions.states.tobytes()
    assert [feature.labels for feature in ready.encoding.features] == [
        None,
        ["007", "a", "b", None],
        ["1", "2", "3", "10"],
    ]


@pytest.mark.parametrize(
    "values",
    [
        1e12 + np.arange(100),
        np.append(np.arange(99) * 1e-9, 1e3),
        np.append(np.zeros(99), 1e-30),
        np.tile([1, 2, 3, 4, 5, 6, 7, 8, 10**9, 10**9 + 1], 10),
        np.tile([2**60, 2**60 + 1], 10),
    ],
)
def test_distinct_values_stay_distinct(values):
    assert len(np.unique(fitted({"x": values}).transitions.states)) == len(np.unique(values))


def test_a_column_called_state_holds_labels_unless_told_otherwise():
    ids = np.tile(np.arange(300), 3)
    assert fitted({"state": ids}).question.columns.categorical == ["state"]
    assert fitted({"state": ids}, categorical=[]).question.columns.categorical == []
    for table in ({"stock": ids}, {"state": ids / 2}, {"state": np.arange(300)}):
        assert fitted(table).question.columns.categorical == []


def test_labels_and_names_match_forgivingly():
    encoding = fitted({"Plan Id": [1, 2], "obs_0": [0.5, 1.0], "vip": [True, False]}, categorical=["plan id"]).encoding
    forms = [
        {"Plan Id": 2, "obs_0": 1, "vip": True},
        {"Plan Id": "2", "obs_0": "1.0", "vip": "yes"},
        {"plan_id": 2.0, "obs": [1], "VIP": 1, "other": "ignored"},
    ]
    assert len({row.tobytes() for row in encoding.encode(Records(forms))}) == 1


@pytest.mark.parametrize(
    "state",
    [
        {"plan": "a"},
        {"x": "high", "plan": "a"},
        {"x": float("inf"), "plan": "a"},
        {"x": "NaN", "plan": "a"},
        {"x": 10**400, "plan": "a"},
        {"x": [1, 2], "plan": "a"},
        {"x": 1, "plan": ["a"]},
        [1, "a"],
    ],
)
def test_a_bad_state_is_named_by_its_index(state):
    encoding = fitted({"x": [1.0, 2.0], "plan": ["a", "b"]}).encoding
    with pytest.raises(InputError, match=r"states\[1\]"):
        encoding.encode(Records([{"x": 1, "plan": "a"}, state]))
