import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.server import Server
from tests.service.helpers import CHAIN, problem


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
