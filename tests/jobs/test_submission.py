from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pyarrow.parquet as pq
import pytest

import kbb
from kbb.examples import subscribers
from tests.jobs.helpers import endless, quick, reread, submit
from tests.service.helpers import problem


def test_a_job_is_accepted_and_yields_a_model(server):
    response = server.http.post("/v1/jobs", json=quick(server))
    assert response.status_code == 202
    assert server.http.get(response.headers["location"]).json()["id"] == response.json()["id"]

    job = server.finish(response.json())
    assert (job["status"], job["error"], job["attempt"]) == ("succeeded", None, 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert server.predict(job["model"], [{"state": "A"}, {"state": "B"}])["values"] == pytest.approx([0.9, 1])


def test_the_request_is_shown_with_its_defaults_and_can_be_sent_again(server):
    request = submit(server, quick(server))["request"]
    assert (request["method"], request["policy"], request["seed"]) == ("kbb", {"kind": "logged"}, 0)
    assert (request["columns"]["state"], request["columns"]["terminal"]) == (["state"], "terminal")
    assert request["options"]["rounds"] > 0
    assert submit(server, request)["request"] == request


def test_a_job_gives_the_numbers_of_the_library(server, tmp_path):
    pq.write_table(subscribers(customers=150), file := tmp_path / "log.parquet")
    columns = {"state": ["engagement", "tenure", "plan"], "reward": "revenue", "terminal": "churned"}
    columns |= {"episode": "customer", "time": "month"}
    job = server.run(dataset=server.upload(file.name, file.read_bytes())["id"], gamma=0.9, columns=columns)
    expected = kbb.evaluate(file, gamma=0.9, **columns)
    shown = server.call("GET", f"/models/{job['model']}")
    assert shown["policy_value"] == pytest.approx(expected.policy_value.model_dump(), rel=1e-9)
    assert shown["warnings"] == expected.summary.warnings


@pytest.mark.parametrize("prefer", ["wait=60", "respond-async, wait=999999", 'Wait = "60"'])
def test_waiting_for_the_end_gives_201(server, prefer):
    response = server.http.post("/v1/jobs", json=quick(server), headers={"Prefer": prefer})
    assert (response.status_code, response.json()["status"]) == (201, "succeeded")


@pytest.mark.parametrize("prefer", ["wait=0.2", "wait=soon", "wait=-5"])
def test_a_wait_that_runs_out_or_makes_no_sense_gives_202(server, prefer):
    response = server.http.post("/v1/jobs", json=endless(server), headers={"Prefer": prefer})
    server.call("DELETE", f"/jobs/{response.json()['id']}")
    assert response.status_code == 202


def test_an_idempotency_key_makes_one_job_however_it_is_raced(server):
    request, headers = quick(server), {"Idempotency-Key": str(uuid4())}
    bodies = [request, dict(reversed(request.items()))] * 2
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda body: server.call("POST", "/jobs", json=body, headers=headers), bodies))
    assert len({job["id"] for job in jobs}) == 1

    other = server.http.post("/v1/jobs", json=request | {"gamma": 0.5}, headers=headers)
    assert "Idempotency-Key" in problem(other, 409)


def test_a_refused_request_does_not_use_up_its_key(server):
    request, headers = quick(server), {"Idempotency-Key": str(uuid4())}
    problem(server.http.post("/v1/jobs", json=request | {"columns": {"reward": "pay"}}, headers=headers), 422)
    assert server.http.post("/v1/jobs", json=request, headers=headers).status_code == 202


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/jobs/check"])
@pytest.mark.parametrize(
    ("change", "status", "named"),
    [
        ({"gamma": 1.5}, 422, "gamma"),
        ({"dataset": None}, 422, "dataset"),
        ({"mdp": "mdp_1"}, 422, "exactly one"),
        ({"method": "exact"}, 422, "exact"),
        ({"options": {"runds": 3}}, 422, "runds"),
        ({"columns": {"reward": "pay"}}, 422, "pay"),
        ({"dataset": "ds_none"}, 404, "ds_none"),
        ({"policy": {"kind": "model", "model": "model_none"}}, 404, "model_none"),
    ],
)
def test_what_can_be_known_at_submission_is_refused_then(server, path, change, status, named):
    assert named in problem(server.http.post(path, json=quick(server, **change)), status)


def test_a_missing_reward_is_refused_by_its_row(server):
    dataset = server.upload("log.csv", "state,reward,next_state\nA,1,A\nA,,A\n")["id"]
    assert "row 2" in problem(server.http.post("/v1/jobs", json={"dataset": dataset, "gamma": 0.5}), 422).lower()


def test_a_check_counts_what_a_job_would_use_and_queues_nothing(server):
    log = "episode,state,reward,terminal\n1,A,1,0\n1,B,1,1\n2,A,1,0\n2,B,1,0\n2,A,,0\n"
    request = {"dataset": server.upload("log.csv", log)["id"], "gamma": 0.9}
    newest = server.call("GET", "/jobs?limit=1")["data"]
    found = server.call("POST", "/jobs/check", json=request)
    assert [found["data"][name] for name in ("transitions", "episodes", "terminals", "cut_offs")] == [4, 2, 1, 1]
    assert [job["id"] for job in server.call("GET", "/jobs?limit=1")["data"]] == [job["id"] for job in newest]
    assert found["request"] == submit(server, request)["request"]


def test_a_policy_can_be_an_earlier_model(server):
    log = "state,action,reward,next_state,terminal\n" + "A,stay,0,A,true\nA,go,2,A,true\n" * 20
    request = {"dataset": server.upload("log.csv", log)["id"], "gamma": 0.9}
    best = server.run(**request, policy={"kind": "optimal"})
    job = server.run(**request, policy={"kind": "model", "model": best["model"]})
    assert server.predict(job["model"], [{"state": "A"}])["values"] == pytest.approx([2])


def test_a_full_queue_refuses_until_there_is_room(start_server):
    server = start_server("--no-worker", max_queued_jobs=2)
    request, headers = quick(server), {"Idempotency-Key": "first"}
    first = server.call("POST", "/jobs", json=request, headers=headers)
    submit(server, request)
    assert "KBB_MAX_QUEUED_JOBS" in problem(server.http.post("/v1/jobs", json=request), 429)
    assert server.call("POST", "/jobs", json=request, headers=headers)["id"] == first["id"]
    assert "kbb_queue_depth 2.0" in server.http.get("/metrics").text

    server.call("POST", f"/jobs/{first['id']}/cancel")
    assert reread(server, submit(server, request))["status"] == "queued"
