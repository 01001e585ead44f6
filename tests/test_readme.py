"""The README's exchange, run as it is printed."""

import ast
import json
import re
import subprocess
import sys

from tests.tools import ROOT, environment, tool


def test_the_curl_exchange_goes_from_upload_to_prediction(start_server, tmp_path):
    tool("curl")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exchange = next(block for block in blocks if "curl" in block)
    server = start_server(token=None, data_dir=tmp_path / "kbb-data")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / ".curlrc").write_text(f"connect-to = 127.0.0.1:8000:127.0.0.1:{server.port}\n")

    printed = subprocess.check_output(
        ["sh", "-ec", exchange], cwd=tmp_path, env=environment(CURL_HOME=str(tmp_path)), text=True
    )

    _, value, prediction = printed.splitlines()
    value, prediction = ast.literal_eval(value), json.loads(prediction)
    assert 0 < value["low"] < value["estimate"] < value["high"]
    assert prediction["in_support"] == [True]
    assert 20 < prediction["values"][0] < 24 / (1 - 0.98)  # more than a month of this plan, and less than for ever
