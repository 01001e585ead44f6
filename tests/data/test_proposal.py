import numpy as np
import pytest

from kbb import examples, tables
from kbb.data.proposal import labels_of, propose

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
