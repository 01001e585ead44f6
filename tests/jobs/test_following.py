import asyncio
import json
from collections import Counter
from xml.etree import ElementTree

import pytest

from benchmarks.workers import is_alive
from service.context import Context
from service.jobs import following, store
from service.jobs.tables import JobRow
from service.settings import Settings
from tests.jobs.helpers import at_work, endless, log_of, only_job_process, quick, reread, slow, submit
from tests.service.helpers import eventually, problem


def events(server, job, **headers):
    """Yields (name, data) as the events arrive."""
    with server.http.stream("GET", f"/v1/jobs/{job['id']}/events", headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        for line in response.iter_lines():
            if line.startswith("event: "):
                name = line.removeprefix("event: ")
            elif line.startswith("data: "):
                yield name, json.loads(line.removeprefix("data: "))


@pytest.fixture(scope="module")
def finished(server):
    return server.run(**slow(server, rounds=25))


def test_the_log_pages_by_a_cursor(server, finished):
    path = f"/jobs/{finished['id']}/iterations"
    first, rest = server.call("GET", f"{path}?limit=10"), server.call("GET", f"{path}?after=10")
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert first["data"] + rest["data"] == log_of(server, finished)
    assert [row["iteration"] for row in log_of(server, finished)] == list(range(1, 26))
    assert all(row["true_error"] > 0 for row in rest["data"])
    assert finished["progress"]["policy_value"] == rest["data"][-1]["policy_value"]


def test_events_follow_a_job_to_its_end(server):
    job = submit(server, slow(server, rounds=30_000))
    seen = list(events(server, job))
    assert [data for name, data in seen if name == "iteration"] == log_of(server, job)
    assert seen[-1] == ("status", reread(server, job))
    assert seen[-1][1]["status"] == "succeeded"


def test_events_resume_after_the_last_one_seen(server, finished):
    seen = list(events(server, finished, **{"Last-Event-ID": "23"}))
    assert [data.get("iteration") for _, data in seen] == [24, 25, None]


def test_cancelling_frees_the_cpu_ends_the_events_and_keeps_the_log(server):
    job = submit(server, endless(server))
    stream = events(server, job)
    next(name for name, _ in stream if name == "iteration")
    process = only_job_process(server)

    cancelled = server.call("POST", f"/jobs/{job['id']}/cancel")
    eventually(lambda: not is_alive(process))
    assert list(stream)[-1] == ("status", cancelled)
    assert (cancelled["status"], cancelled["model"]) == ("cancelled", None)
    assert server.call("POST", f"/jobs/{job['id']}/cancel") == cancelled
    assert log_of(server, job)[-1]["iteration"] == cancelled["progress"]["iteration"]


def test_a_finished_job_never_changes(server, finished):
    assert "succeeded" in problem(server.http.post(f"/v1/jobs/{finished['id']}/cancel"), 409)
    assert reread(server, finished) == finished


def test_deleting_a_running_job_stops_it(server):
    job = submit(server, endless(server))
    at_work(server, job)
    process = only_job_process(server)
    server.call("DELETE", f"/jobs/{job['id']}")
    eventually(lambda: not is_alive(process))
    for path in ("", "/iterations", "/events", "/plot", "/result"):
        problem(server.http.get(f"/v1/jobs/{job['id']}{path}"), 404)


def test_a_model_outlives_its_job(server):
    job = server.run(**quick(server))
    server.call("DELETE", f"/jobs/{job['id']}")
    assert server.predict(job["model"], [{"state": "B"}])["values"] == pytest.approx([1])


def test_a_short_job_does_not_wait_for_a_long_one(server):
    long = submit(server, endless(server))
    at_work(server, long)
    server.run(**quick(server))
    running = server.call("GET", "/jobs?status=running")["data"]
    assert long["id"] in [job["id"] for job in running]
    assert {job["status"] for job in running} == {"running"}
    server.call("DELETE", f"/jobs/{long['id']}")


def test_the_plot_is_svg(server, finished):
    response = server.http.get(f"/v1/jobs/{finished['id']}/plot")
    assert response.headers["content-type"] == "image/svg+xml"
    assert ElementTree.fromstring(response.text).tag.endswith("svg")


def test_metrics_and_logs_tell_of_jobs(server, finished):
    metrics = server.http.get("/metrics").text
    assert 'kbb_job_seconds{phase="running",quantile="0.5"}' in metrics
    assert "kbb_workers 1.0" in metrics
    lines = [json.loads(line) for line in server.log_file.read_text().splitlines() if finished["id"] in line]
    assert "job started" in [line["message"] for line in lines if line.get("job_id") == finished["id"]]


def test_a_second_prefer_header_counts(server):
    headers = [("Prefer", "respond-async"), ("Prefer", "wait=60")]
    assert server.http.post("/v1/jobs", json=slow(server, 10_000), headers=headers).status_code == 201


def test_a_revoked_keys_stream_ends(server):
    job = submit(server, endless(server))
    key = server.call("POST", "/keys", json={"name": "watcher", "scopes": ["read"]})
    stream = events(server, job, Authorization=f"Bearer {key['token']}")
    next(stream)
    server.call("DELETE", f"/keys/{key['id']}")
    list(stream)
    assert reread(server, job)["status"] in ("queued", "running")
    server.call("DELETE", f"/jobs/{job['id']}")


def test_only_a_job_that_changed_is_read_again_and_once_for_all_its_followers(tmp_path, backends, monkeypatch):
    context, reads = Context(Settings(data_dir=tmp_path, **backends)), Counter()
    context.migrate()
    with context.database.session() as session:
        row = {"kind": "fit", "request": {"dataset": "ds_1", "gamma": 0.5}, "fingerprint": "", "source": "ds_1"}
        session.add_all(JobRow(id=f"job_{number}", **row) for number in range(11))
    read_news = following.read_news
    monkeypatch.setattr(following, "read_news", lambda *call: reads.update([call[1]]) or read_news(*call))

    async def cancel_all_but_the_first():
        hub, unknown = following.Following(context), following.News(b"", ended=False)
        watching = asyncio.create_task(hub.watch())
        waits = {n: asyncio.gather(*(hub.wait(f"job_{n}", unknown, 60) for _ in range(20))) for n in range(11)}
        for number in range(1, 11):
            with context.database.session() as session:
                store.cancel(session, f"job_{number}")
            assert all(news.ended for news in await waits[number])
        watching.cancel()

    asyncio.run(cancel_all_but_the_first())
    assert reads["job_0"] <= 2  # as its followers arrive, and after the first look
    assert max(reads.values()) <= 3
