import csv
import io

import pyarrow.parquet as pq
import pytest

from tests.jobs.helpers import quick
from tests.service.helpers import problem

CUSTOMERS = 'id,note,state\n007,=1+1,B\n12345678901234567890,"a, b",A\n008,,C\n'


@pytest.fixture(scope="module")
def fit(server):
    return server.run(**quick(server))


@pytest.fixture(scope="module")
def score(server, fit):
    dataset = server.upload("customers.csv", CUSTOMERS)["id"]
    path = f"/v1/models/{fit['model']}/score"
    return lambda **options: server.http.post(path, json={"dataset": dataset, **options}, headers={"Prefer": "wait=60"})


def test_scores_come_in_order_beside_the_ids_and_no_cell_is_a_formula(server, score):
    job = score().json()
    assert (job["kind"], job["request"]["keep"], job["progress"]["rows_scored"]) == ("score", ["id", "note"], 3)
    rows = list(csv.DictReader(io.StringIO(server.http.get(job["result"]).text)))
    assert [row["id"] for row in rows] == ["007", "12345678901234567890", "008"]
    assert [float(row["value"]) for row in rows[:2]] == pytest.approx([1, 0.9])
    assert [row["in_support"] for row in rows] == ["true", "true", "false"]
    assert not rows[0]["note"].startswith("=")


def test_parquet_with_chosen_columns(server, score):
    job = score(format="parquet", keep=["note"], include=["std_errors"]).json()
    table = pq.read_table(io.BytesIO(server.http.get(job["result"]).content))
    assert table.column_names == ["note", "value", "in_support", "std_error"]
    assert table["note"].to_pylist() == ["=1+1", "a, b", None]


def test_what_cannot_be_scored_is_refused_at_once(server, score):
    assert "customer" in problem(score(keep=["customer"]), 422)
    assert "`q`" in problem(score(include=["q"]), 422)
    assert "state" in problem(score(dataset=server.upload("other.csv", "id,x\n1,2\n")["id"]), 422)


def test_a_fit_has_no_table(server, fit):
    assert "model" in problem(server.http.get(f"/v1/jobs/{fit['id']}/result"), 409)


def test_the_table_goes_with_its_job(server, score):
    job = score().json()
    server.call("DELETE", f"/jobs/{job['id']}")
    problem(server.http.get(job["result"]), 404)
    assert not list(server.data_dir.glob(f"files/results/{job['id']}*"))
