"""The OpenAPI document, and the clients that are generated from it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from service.app import create_app
from service.settings import Settings
from tests.tools import ROOT, environment, tool

HERE = Path(__file__).parent

# A earns 1 and leads to B, which earns 2 and ends.
LOG = "episode,place,reward,done\n1,A,1,0\n1,B,2,1\n"
ANSWERS = {"policy_value": pytest.approx(2.8), "values": pytest.approx([2.8, 2]), "refusal": "not_found"}


def generate(language, folder):
    subprocess.run([ROOT / "scripts/generate-clients", language, folder], env=environment(), check=True)
    (folder / language / "log.csv").write_text(LOG)
    return folder / language


def answers(command, folder, server):
    variables = environment(KBB_SERVER=server.url, KBB_TOKEN=server.token, PYTHONPATH=str(folder))
    return json.loads(subprocess.check_output(command, cwd=folder, env=variables))


def test_the_committed_document_is_current():
    committed = json.loads((ROOT / "docs/openapi.json").read_text())
    assert committed == create_app(Settings()).openapi(), "The API has changed: run `make openapi`."


def test_python_goes_from_upload_to_prediction(server, tmp_path):
    assert answers([sys.executable, HERE / "flow.py"], generate("python", tmp_path), server) == ANSWERS


def test_typescript_goes_from_upload_to_prediction(server, tmp_path):
    tool("npm")
    version = subprocess.check_output([tool("node"), "--print", "process.versions.node"], text=True)
    if tuple(map(int, version.split(".")[:2])) < (20, 19):
        pytest.skip("the generator needs Node.js 20.19 or later")
    (tmp_path / "typescript").mkdir()
    shutil.copy(HERE / "flow.ts", tmp_path / "typescript")  # so that it is type-checked with the client
    assert answers(["node", "dist/flow.js"], generate("typescript", tmp_path), server) == ANSWERS
