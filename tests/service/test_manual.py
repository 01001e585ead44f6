"""docs/api.md, against the product."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from service.settings import Settings

MANUAL = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


def test_the_table_has_every_limit():
    limits = {f"KBB_{name.upper()}" for name in Settings.model_fields if name.startswith("max_")}
    assert set(re.findall(r"^\| `(KBB_\w+)`", MANUAL, re.MULTILINE)) == limits


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_examples_run_as_printed(server, tmp_path):
    shorthand, *examples = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {"PATH": path, "KBB_URL": server.url, "KBB_TOKEN": server.token}
    for command in ["kbb example", *re.split(r"\n(?=api |kbb )", "".join(examples))]:
        run = subprocess.run(["sh", "-ec", shorthand + command], cwd=tmp_path, env=variables, capture_output=True)
        assert run.returncode == 0, (command, run.stdout, run.stderr)
        answer = json.loads(run.stdout) if run.stdout.startswith(b"{") else {}
        if "status" in answer:
            job = server.finish(answer)
            variables |= {"JOB": job["id"]} | ({"MODEL": job["model"]} if job["model"] else {})
        elif "rows" in answer:
            variables["DATASET"] = answer["id"]

    rows = server.call("GET", f"/datasets/{variables['DATASET']}")["rows"]
    assert pa.ipc.open_stream(tmp_path / "values.arrow").read_all().num_rows == rows
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == rows + 1
