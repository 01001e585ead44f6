"""The OpenAPI document, and whether the server keeps to it."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.service.helpers import CHAIN, CHAIN_SPEC

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_the_document_suits_client_generators(server):
    document = server.http.get("/openapi.json").json()
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    ids = [operation["operationId"] for operation in operations]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[a-z]+(_[a-z]+){0,2}", id) for id in ids)
    assert all(operation["description"] for operation in operations)
    for operation in operations:
        for status, response in operation["responses"].items():
            assert status < "400" or list(response["content"]) == ["application/problem+json"]

    text = json.dumps(document)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', text)) == set(document["components"]["schemas"])
    assert "$defs" not in text
    assert "itemSchema" not in text


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(start_server, chain_artifact, tmp_path):
    server = start_server("--no-worker", max_states=500, max_dimensions=10, max_sample_rows=10_000)
    dataset = server.upload("chain.csv", CHAIN)["id"]
    ids = {
        "datasets": dataset,
        "mdps": server.call("POST", "/mdps", json=CHAIN_SPEC)["id"],
        "models": server.upload("chain.kbb", chain_artifact, to="/models")["id"],
        "jobs": server.call("POST", "/jobs", json={"dataset": dataset, "gamma": 0.9})["id"],
    }
    server.call("POST", f"/jobs/{ids['jobs']}/cancel")  # so that nothing waits for it
    # Real ids take the generated requests past the 404. Deletes keep made-up ones.
    config = "".join(
        f'[[operations]]\ninclude-path-regex = "^/v1/{name}/"\nexclude-method = "DELETE"\nparameters.id = "{id}"\n'
        for name, id in ids.items()
    )
    (tmp_path / "schemathesis.toml").write_text(config)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", CHECKS]
    command += ["--header", f"Authorization: Bearer {server.token}", "--phases", "examples,fuzzing"]
    command += ["--max-examples", "10", "--seed", "0", "--suppress-health-check", "all", "--no-shrink"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr
