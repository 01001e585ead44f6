import os
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from service.cli import main

# A is worth 1 + gamma * 2, and 4 + gamma * 2 to those who take `bold` there.
LOG = """who,step,place,move,earned,over,plan
007,1,A,safe,-2,no,bold
007,2,B,safe,2,yes,safe
008,1,A,bold,4,no,bold
008,2,B,safe,2,yes,safe
"""
ROLES = "--gamma 0.5 --state place --reward earned --episode who --terminal over --action move"


@pytest.fixture
def kbb(tmp_path, monkeypatch):
    """Runs a command line in an empty folder that holds log.csv, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("KBB_") and not name.startswith("KBB_TEST_")]:
        monkeypatch.delenv(name)
    Path("log.csv").write_text(LOG)

    def run(line, code=0, **variables):
        result = CliRunner().invoke(main, shlex.split(line), env=variables, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def remote(kbb, server):
    """As `kbb`, with the shared server."""
    return lambda line, code=0: kbb(f"{line} --server {server.url}", code, KBB_TOKEN=server.token, NO_PROXY="127.0.0.1")


@pytest.fixture(params=["kbb", "remote"])
def either(request):
    return request.getfixturevalue(request.param)
