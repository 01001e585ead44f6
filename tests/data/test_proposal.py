import numpy as np
import pytest

from kbb import examples, tables
from kbb.data.candidates import labels_of
from kbb.data.proposal import propose

RNG = np.random.default_rng(0)
TENURE = RNG.integers(1, 40, 200)

TABLES = {
    "subscribers": (
        examples.subscribers(150),
        {"state": ["engagement", "tenure", "plan"], "reward": "revenue", "action": "offer", "terminal": "churned"}
        | {"episode": "customer", "time": "month"},
        "1mo",
    ),
    "orders": (
        examples.orders(150),
        {"layout": "events", "state": ["channel"], "reward": "amount", "episode": "customer", "time": "date"}
        | {"period": "1mo"},
        "1mo",
    ),
    "customers": (
        {
            "account id": [f"a{n}" for n in range(200)],
            "weeks": TENURE,
            "billed": 9.5 * TENURE,
            "fee": RNG.choice([5, 9], 200),
            "status": RNG.choice(["active", "cancelled"], 200).tolist(),
        },
        {"layout": "spells", "state": ["fee"], "reward": "fee", "terminal": "status", "terminal_values": ["cancelled"]}
        | {"episode": "account id", "length": "weeks"},
        "7d",
    ),
    "panel": (
        {f"grade_{year}": RNG.choice(["A", "B"], 50).tolist() for year in (2021, 2022, 2023)},
        {"layout": "wide", "state": ["grade"], "reward": 1},
        None,
    ),
    "journeys": (
        {"journey": ["ad > mail > buy", "ad > quit"], "value": [30, 0], "n": [12, 90]},
        {"layout": "paths", "state": ["journey"], "reward": "value", "count": "n"},
        None,
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_recognised_in_any_order_of_its_rows(name):
    data, roles, step = TABLES[name]
    table = tables.read(data)
    order = np.random.default_rng(1).permutation(table.rows)
    shuffled = tables.read({column: table.column(column).take(order) for column in table.names})
    for each in (table, shuffled):
        found = propose(each)
        assert (found.columns.model_dump(exclude_none=True), found.step) == (roles, step)


@pytest.mark.parametrize("layout", ["log", "events", "spells", "wide", "paths"])
def test_any_layout_can_be_asked_of_any_table(layout):
    for data in [*(each[0] for each in TABLES.values()), {"only": [None, None]}, {"customer": ["a"], "date": ["x"]}]:
        assert (propose(tables.read(data), layout).columns.layout or "log") == layout


def test_labels_are_listed_only_while_they_are_few():
    table = tables.read({"few": [10, 2, None] * 40, "many": np.arange(120)})
    assert (labels_of(table, "few"), labels_of(table, "many")) == (["2", "10"], [])


def roles_of(data):
    return propose(tables.read(data)).columns.model_dump(exclude_none=True)


def numbers(*names):
    return {name: RNG.normal(size=200) for name in names}


@pytest.mark.parametrize(
    "data",
    [
        numbers("x1", "x2", "x3", "price"),
        numbers("height", "weight") | {"id": np.arange(200), "year": RNG.integers(1990, 2000, 200)},
        numbers("score") | {"school": np.arange(200) // 10},
        numbers("mpg") | {"name": [f"car {n % 150}" for n in range(200)], "year": RNG.integers(70, 73, 200)},
    ],
    ids=["numbered columns", "a survey", "pupils by school", "names that recur"],
)
def test_nothing_is_proposed_without_evidence(data):
    assert roles_of(data) == {}


def test_a_role_that_several_columns_suit_is_left_open():
    staff = {"attrition": RNG.choice(["Yes", "No"], 200).tolist(), "MonthlyIncome": RNG.uniform(1e3, 9e3, 200)}
    staff["YearsAtCompany"] = TENURE
    one, two = roles_of(staff), roles_of(staff | {"YearsInRole": TENURE // 2})
    assert (one["layout"], one["length"], two["layout"], two.get("length")) == (
        "spells",
        "YearsAtCompany",
        "spells",
        None,
    )
    assert "reward" not in one | two  # a month's income is not a year's


def test_columns_that_thin_out_are_steps_even_if_a_name_recurs():
    ranks = {f"r{n}": np.where(n <= TENURE // 5, RNG.integers(1, 100, 200), np.nan) for n in range(6)}
    chart = {"artist": [f"band {n % 140}" for n in range(200)], "date": np.datetime64("2000-01-01") + 7 * TENURE}
    assert roles_of(chart | ranks) == {"layout": "wide", "state": ["r"], "reward": 1}


def test_the_time_is_the_column_that_orders_each_episode():
    panel = {"id": np.arange(200) // 5, "weeks": TENURE, "year": 1990 + np.arange(200) % 5}
    assert roles_of(panel) == {"episode": "id", "time": "year", "state": ["weeks"]}


def test_the_lines_of_a_basket_belong_to_its_household():
    basket = np.arange(200) // 2
    lines = {"household_id": basket % 15, "basket_id": basket, "amount": RNG.uniform(1, 9, 200)}
    roles = roles_of(lines | {"date": np.datetime64("2020-01-01") + basket})
    assert (roles["layout"], roles["episode"], roles["time"]) == ("events", "household_id", "date")
