import json
import re
import subprocess
import sys
from pathlib import Path

from kbb.examples import subscribers
from kbb.tables import read


def settings_of(server):
    return {name: value for name, value in server.environment.items() if name.startswith("KBB_")}


def test_help_imports_neither_the_numerics_nor_the_service():
    script = "import sys; from service.cli import main; main(['-h'], standalone_mode=False); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split())
    assert "service.cli.evaluate" in modules
    assert not modules & {"kbb", "numpy", "pyarrow", "pydantic", "fastapi", "sqlalchemy", "httpx", "service.settings"}


def test_the_printed_links_sign_in_and_hold_no_token(kbb, server):
    log = server.log_file.read_text()
    printed = re.search(r"http://\S+/sign-in\S+", log)[0]
    again = kbb(f"link --port {server.port}", **settings_of(server)).stdout.strip()
    assert printed.partition("?")[0] == again.partition("?")[0] == f"{server.url}/sign-in"
    assert "Runs" in server.client(None).get(again, follow_redirects=True).text
    assert server.token not in log + again


def test_a_key_is_made_listed_and_revoked(kbb, server):
    settings = settings_of(server)
    key = json.loads(kbb("keys create reports --scope read --json", **settings).stdout)
    assert server.client(key["token"]).get("/v1/models").status_code == 200
    assert server.client(key["token"]).post("/v1/jobs").status_code == 403
    listed = kbb("keys list", **settings).stdout
    assert key["id"] in listed and key["token"] not in listed

    kbb(f"keys revoke {key['id']}", **settings)
    assert key["id"] not in [kept["id"] for kept in json.loads(kbb("keys list --json", **settings).stdout)]
    assert key["id"] in kbb(f"keys revoke {key['id']}", 1, **settings).stderr


def test_backup_and_restore(kbb):
    Path("data").mkdir()
    kbb("keys create checkout --scope predict --data-dir data")
    kbb("backup saved.tar --data-dir data")
    kbb("restore saved.tar --data-dir copy")
    assert "checkout" in kbb("keys list --data-dir copy").stdout


def test_a_mistyped_data_folder_is_not_made(kbb):
    assert "--data-dir" in kbb("backup saved.tar --data-dir typo", 1).stderr
    assert not Path("typo").exists()


def test_the_example_is_written_but_never_over_a_file(kbb):
    kbb("example --customers 20 --seed 2")
    assert read("subscribers.csv").numbers("revenue").tolist() == subscribers(20, 2)["revenue"].to_pylist()
    assert "--force" in kbb("example log.csv", 1).stderr
