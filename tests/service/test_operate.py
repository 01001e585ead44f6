import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.server import Server
from tests.service.helpers import CHAIN, eventually, problem


def samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def test_metrics_count_requests_by_operation_and_not_by_id(server, chain_model):
    def predictions():
        labels = {"operation": "predict", "status": "200"}
        return sum(s.value for s in samples(server) if s.name == "kbb_request_seconds_count" and s.labels == labels)

    before = predictions()
    server.predict(chain_model, [{"state": "A"}])
    assert predictions() == before + 1
    assert chain_model not in server.http.get("/metrics").text


def test_metrics_show_the_queue_and_job_times(server, chain_model):
    assert {"kbb_queue_depth", "kbb_job_seconds"} <= {sample.name for sample in samples(server)}


def test_docs_need_no_token_and_no_other_host(server):
    stranger = server.client(None)
    assets = re.findall(r'(?:src|href)="([^"]+)"', stranger.get("/docs").text)
    assert len(assets) >= 2
    for asset in assets:
        assert re.match("/[^/]", asset)
        assert stranger.get(asset).status_code == 200


def test_readiness_follows_the_storage_and_health_does_not(start_server, tmp_path):
    server = start_server("--no-worker", storage_url=tmp_path / "files")
    (tmp_path / "files").rmdir()
    (tmp_path / "files").write_text("not a folder")
    assert "storage" in problem(server.http.get("/readyz"), 503)
    assert "storage" in problem(server.http.post("/v1/datasets", files={"file": ("chain.csv", CHAIN)}), 503)
    assert server.http.get("/healthz").status_code == 200

    (tmp_path / "files").unlink()
    assert server.http.get("/readyz").status_code == 200
    assert server.call("GET", "/datasets")["data"] == []


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"database_url": "foo"}, "KBB_DATABASE_URL"),
        ({"database_url": "sqlite:///."}, "database"),
        ({"token": " "}, "KBB_TOKEN"),
    ],
)
def test_a_bad_setting_stops_the_start_with_one_line(tmp_path, setting, named):
    server = Server(tmp_path, **setting)
    with pytest.raises(RuntimeError, match=named):
        server.start().kill()
    assert len(server.log_file.read_text().splitlines()) == 1


def test_without_openmp_the_server_is_not_ready_and_says_what_to_install(tmp_path, monkeypatch):
    """XGBoost's library then fails to load, as it does on macOS without libomp."""
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes, os\n"
        "load = ctypes.cdll.LoadLibrary\n"
        "def without_openmp(path):\n"
        f"    if 'xgboost' in str(path) and not os.path.exists({str(tmp_path / 'libomp')!r}):\n"
        "        raise OSError('Library not loaded: @rpath/libomp.dylib')\n"
        "    return load(path)\n"
        "ctypes.cdll.LoadLibrary = without_openmp\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    server = Server(tmp_path)
    try:
        server.start(probe="/healthz")
        assert "brew install libomp" in problem(server.http.get("/readyz"), 503)
        log = eventually(lambda: "kbb is" in (text := server.log_file.read_text()) and text)
        assert "brew install libomp" in log
        assert "is ready" not in log

        (tmp_path / "libomp").touch()
        eventually(lambda: server.http.get("/readyz").is_success)
        assert server.run(dataset=server.upload("chain.csv", CHAIN)["id"], gamma=0.5)["model"]
    finally:
        server.kill()
