import re

from prometheus_client.parser import text_string_to_metric_families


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


def test_docs_need_no_token_and_no_other_host(server):
    stranger = server.client(None)
    assets = re.findall(r'(?:src|href)="([^"]+)"', stranger.get("/docs").text)
    assert len(assets) >= 2
    for asset in assets:
        assert re.match("/[^/]", asset)
        assert stranger.get(asset).status_code == 200
