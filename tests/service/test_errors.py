import asyncio
import errno
import os

import pytest
from sqlalchemy.exc import OperationalError

from kbb.errors import InputError
from service.problems import as_problem
from service.processes.offload import offload
from service.settings import Settings
from service.storage import Storage
from tests.service.helpers import CHAIN, CHAIN_SPEC, problem


def test_unknown_paths_and_methods_are_problems(server):
    problem(server.http.get("/v1/nothing"), 404)
    response = server.http.put("/v1/datasets")
    problem(response, 405)
    assert {"GET", "POST"} <= set(response.headers["allow"].split(", "))


@pytest.mark.parametrize("url", ["/v1/models/a%00b", "/v1/models?after=%00", "/v1/datasets/%ED%A0%80", "/v1/mdps/%FF"])
def test_odd_characters_in_a_url(server, url):
    assert server.http.get(url).status_code in (404, 422)


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/keys", "/v1/mdps"])
@pytest.mark.parametrize("value", ["NaN", "-Infinity", '"\\u0000"', '"\\udfff"', "9" * 5000], ids=lambda text: text[:9])
def test_odd_values_in_a_body(server, path, value):
    body = f'{{"name": {value}, "scopes": ["read"], "dataset": {value}, "gamma": 0.5, "kind": {value}}}'
    problem(server.http.post(path, content=body), 422)


def test_nul_in_a_label_or_a_name_is_kept_or_refused(server):
    spec = CHAIN_SPEC | {"action": ["\0", "\0"]}
    assert server.http.post("/v1/mdps", json=spec).status_code in (201, 422)
    upload = server.http.post("/v1/datasets", files={"file": ("a\0.jsonl", '{"s\\u0000": "\\u0000\\ud800"}\n')})
    assert upload.status_code in (201, 422)
    assert server.http.get("/v1/datasets").status_code == server.http.get("/v1/mdps").status_code == 200


def test_a_refusal_of_any_kind_comes_back_from_a_helper_process(server):
    dataset = server.upload("log.csv", "state,action,reward,terminal\nA,stay,1,true\n")["id"]
    request = {"dataset": dataset, "gamma": 0.9, "policy": {"kind": "constant", "action": "fly"}}
    assert "'fly'" in problem(server.http.post("/v1/jobs", json=request), 422)


def test_a_reader_that_dies_is_not_taken_for_a_limit():
    with pytest.raises(InputError, match="damaged file") as refusal:
        asyncio.run(offload(Settings(), os._exit, 134))
    assert as_problem(refusal.value).status_code == 422


def test_a_dataset_whose_file_has_just_gone_is_not_an_outage(server):
    dataset = server.upload("chain.csv", CHAIN)["id"]
    Storage(Settings(**server.settings)).delete(f"datasets/{dataset}")
    assert dataset in problem(server.http.post("/v1/jobs", json={"dataset": dataset, "gamma": 0.9}), 404)
    server.call("DELETE", f"/datasets/{dataset}")


def test_json_needs_no_content_type(server):
    dataset = server.upload("chain.csv", CHAIN)["id"]
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    body = f'{{"dataset": "{dataset}", "gamma": 1.5}}'
    detail = problem(server.http.post("/v1/jobs", content=body, headers=as_curl_sends_it), 422)
    assert "`gamma`" in detail
    assert "1.5" in detail


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (OperationalError("SELECT 1", {}, Exception("secret host")), 503),
        (OSError("secret bucket"), 503),
        (OSError(errno.ENOSPC, "secret path"), 507),
        (KeyError("secret"), 500),
    ],
)
def test_the_servers_own_trouble_keeps_its_particulars_for_the_log(error, status, caplog):
    response = as_problem(error).response()
    assert response.status_code == status
    assert b"secret" not in response.body
    assert "secret" in caplog.text
