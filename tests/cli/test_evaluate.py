import json
import os
import pty
import signal
import socket
import subprocess
import termios
import time
from functools import partial
from pathlib import Path
from typing import get_args

import pytest

from benchmarks.server import KBB
from kbb import load
from kbb.options import Method
from kbb.question import Columns
from service.cli.evaluate import METHODS
from service.cli.roles import ROLES as ROLE_FLAGS
from tests.cli.conftest import LOG, ROLES
from tests.tools import environment

SPEC = {"kind": "tabular", "state": ["A"], "next_state": ["A"], "probability": [1], "reward": [3]}


def value(result):
    return json.loads(result.stdout)["policy_value"]["estimate"]


def test_every_role_and_method_has_a_flag():
    assert set(ROLE_FLAGS) == set(Columns.model_fields)
    assert get_args(Method) == METHODS


def test_it_prints_the_value_the_warnings_and_where_the_model_went(kbb):
    printed = kbb(f"evaluate log.csv {ROLES}").stdout
    assert all(text in printed for text in ("95% interval", "Warning: ", "Saved the model as log.kbb"))
    assert load("log.kbb").policy_value.estimate == pytest.approx(2)


def test_an_earlier_model_is_kept(kbb):
    Path("log.kbb").write_text("earlier")
    assert json.loads(kbb(f"evaluate log.csv {ROLES} --json").stdout)["path"] == "log-2.kbb"
    assert Path("log.kbb").read_text() == "earlier"


def test_a_terminal_shows_a_progress_bar(kbb):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.check_output([KBB, "evaluate", "log.csv", *ROLES.split()], stderr=theirs, env=environment())
    assert "Fitting kbb |" in os.read(ours, 4096).decode()
    for end in (ours, theirs):
        os.close(end)


@pytest.mark.parametrize(
    "policy",
    ["columns:plan", "@policy.json", """'{"kind": "columns", "action": "plan"}'""", "optimal --option cautious=no"],
)
def test_policies(kbb, policy):
    Path("policy.json").write_text('{"kind": "table", "probabilities": {"A": {"bold": 1}, "B": {"safe": 1}}}')
    assert value(kbb(f"evaluate log.csv {ROLES} --json --policy {policy}")) == pytest.approx(5)


def test_a_constant_policy_and_a_saved_models(kbb):
    assert value(kbb(f"evaluate log.csv {ROLES} --json --policy constant:safe")) == pytest.approx(-1)
    kbb(f"evaluate log.csv {ROLES} --policy optimal --option cautious=no -o best.kbb")
    assert value(kbb(f"evaluate log.csv {ROLES} --json --policy model:best.kbb")) == pytest.approx(5)


def test_upload_fields_options_and_odd_names(either):
    Path("odd.csv").write_bytes(LOG.replace(",", ";").replace("place", "lieu, été").encode("cp1252"))
    roles = ROLES.replace("place", """'"lieu, été"'""")
    line = f"evaluate odd.csv {roles} --read encoding=cp1252 --method fvi --option rounds=7 --seed 3 --json"
    answer = json.loads(either(line).stdout)
    assert answer["policy_value"]["estimate"] == pytest.approx(2)
    assert answer["state"] == ["lieu, été"]
    assert (answer["method"], answer["question"]["options"]["rounds"], answer["question"]["seed"]) == ("fvi", 7, 3)


def test_a_spec(either):
    Path("spec.json").write_text(json.dumps(SPEC))
    assert value(either("evaluate spec.json --spec --gamma 0.9 --method exact --json")) == pytest.approx(30)


def test_a_stored_dataset_by_its_id_and_the_models_download(remote, server):
    printed = remote(f"evaluate {server.upload('log.csv', LOG)['id']} {ROLES} -o copy.kbb").stdout
    assert f"on {server.url}" in printed
    assert load("copy.kbb").policy_value.estimate == pytest.approx(2)


@pytest.mark.parametrize(
    ("line", "code", "named"),
    [
        ("log.csv", 2, "--gamma"),
        ("log.csv --gamma 2", 1, "gamma"),
        (f"absent.csv {ROLES}", 1, "absent.csv"),
        (f"log.csv {ROLES} --reward profit", 1, "profit"),
        (f"log.csv {ROLES} --option round=3", 1, "options.round"),
        (f"log.csv {ROLES} --option rounds", 2, "NAME=VALUE"),
        (f"log.csv {ROLES} --read sep=x", 1, "sep"),
        (f"log.csv {ROLES} --policy best", 2, "optimal"),
        (f"log.csv {ROLES} --policy constant:fly", 1, "fly"),
        (f"log.csv {ROLES} -o absent/model.kbb", 2, "absent"),
        (f"log.csv {ROLES} -o ./log.csv", 2, "overwrite"),
    ],
)
def test_an_error_is_one_line(either, line, code, named):
    result = either(f"evaluate {line}", code)
    (message,) = result.stderr.splitlines()
    assert named in message
    assert not result.stdout
    assert Path("log.csv").read_text() == LOG


def test_ctrl_c_cancels_the_job(kbb, server):
    mdp = server.call("POST", "/mdps", json={"kind": "lqr"})["id"]
    line = f"evaluate {mdp} --gamma 0.99 --method fvi --option textbook=true --option rounds=1000 --server {server.url}"
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it as ignored
    with subprocess.Popen([KBB, *line.split()], env=environment(KBB_TOKEN=server.token), preexec_fn=heed) as command:
        started = []
        while not started and command.poll() is None:
            time.sleep(0.1)
            jobs = server.call("GET", "/jobs")["data"]
            started = [job for job in jobs if job["request"].get("mdp") == mdp and job["progress"]["iteration"]]
        command.send_signal(signal.SIGINT)
    assert server.call("GET", f"/jobs/{started[0]['id']}")["status"] == "cancelled"


def test_a_server_that_cannot_be_used_is_named(kbb, server):
    line, direct = f"evaluate log.csv {ROLES} --server", {"NO_PROXY": "127.0.0.1"}
    assert "KBB_TOKEN" in kbb(f"{line} {server.url}", 2).stderr
    assert "token is wrong" in kbb(f"{line} {server.url}", 1, KBB_TOKEN="wrong", **direct).stderr
    with socket.socket() as silent:  # holds a port on which nothing listens
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "Cannot reach" in kbb(f"{line} {url}", 1, KBB_TOKEN="any", **direct).stderr


@pytest.mark.parametrize("pattern", ["log", "log/*/*.csv"])
def test_a_folder_or_a_glob_of_parts(either, pattern):
    for month, reward in enumerate((3, 3, 0)):
        (folder := Path("log", f"month={month}")).mkdir(parents=True)
        (folder / "part.csv").write_text(f"customer,plan,reward\n1,basic,{reward}\n2,basic,{reward}\n")
    answer = json.loads(either(f"evaluate {pattern} --gamma 0.5 --state plan --time month --json").stdout)
    assert answer["policy_value"]["estimate"] == pytest.approx(6)
