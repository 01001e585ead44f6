import csv
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.cli.conftest import ROLES


@pytest.fixture
def model(either):
    answer = json.loads(either(f"evaluate log.csv {ROLES} --json").stdout)
    Path("new.csv").write_text("id,Place\n0042,B\n=1+1,A\n")
    return answer.get("id") or answer["path"]


def test_each_form_of_output(either, model):
    rows = list(csv.DictReader(either(f"predict {model} new.csv").stdout.splitlines()))
    assert [(row["id"], row["Place"], float(row["value"])) for row in rows] == [("0042", "B", 2), ("'=1+1", "A", 2)]

    rows = json.loads(either(f"predict {model} new.csv --json --keep id --include std_errors").stdout)
    assert [list(row) for row in rows] == [["id", "value", "in_support", "std_error"]] * 2

    assert json.loads(either(f"predict {model} new.csv -o out.parquet --json").stdout)["rows"] == 2
    assert pq.read_table("out.parquet")["id"].to_pylist() == ["0042", "=1+1"]


def test_a_refusal_loses_no_file(either, model):
    Path("out.csv").write_text("earlier")
    Path("other.csv").write_text("id,town\n1,A\n")
    assert "place" in either(f"predict {model} other.csv -o out.csv", 1).stderr
    assert "overwrite" in either(f"predict {model} new.csv -o new.csv", 2).stderr
    assert ".parquet" in either(f"predict {model} new.csv -o out.xlsx", 2).stderr
    assert Path("out.csv").read_text() == "earlier"


def test_nothing_is_left_on_the_server(remote, server):
    model = json.loads(remote(f"evaluate log.csv {ROLES} --json").stdout)["id"]
    before = server.call("GET", "/datasets"), server.call("GET", "/jobs")["data"][0]
    remote(f"predict {model} log.csv")
    remote(f"predict {model} log.csv --keep absent", 1)
    assert (server.call("GET", "/datasets"), server.call("GET", "/jobs")["data"][0]) == before


def test_a_horizon_and_the_steps_left(either):
    answer = json.loads(either(f"evaluate log.csv {ROLES} --policy uniform --horizon 2 --json").stdout)
    Path("new.csv").write_text("place\nA\n")
    line = f"predict {answer.get('id') or answer['path']} new.csv --json --include probabilities"
    rows = [json.loads(either(line + more).stdout)[0] for more in ("", " --steps-left 1")]
    assert answer["reward_by_step"] == pytest.approx([1, 1])
    assert [(row["value"], row["probability_bold"]) for row in rows] == [(2, 0.5), (1, 0.5)]


def test_from_orders_to_a_forecast_for_each_customer(either):
    Path("orders.csv").write_text(
        "".join(["who;day;paid\n", *(f"0{n % 3};{1 + n // 3:02}.03.2025;{n % 3},5\n" for n in range(84))])
    )
    roles = "--layout events --episode who --time day --reward paid --period 2d --horizon 4 --gamma 1"
    answer = json.loads(either(f"evaluate orders.csv {roles} --json").stdout)
    line = f"predict {answer.get('id') or answer['path']} orders.csv --json"
    rows = json.loads(either(f"{line} --rows latest").stdout)
    assert [list(row) for row in rows] == [["who", "value", "in_support", "std_error"]] * 3
    assert {row["who"]: row["value"] for row in rows} == pytest.approx({"00": 4, "01": 12, "02": 20}, rel=0.05)
    assert "'latest'" in either(line, 1).stderr
