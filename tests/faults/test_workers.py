"""Several workers and API processes on one queue, some of which are lost."""

import signal
import sqlite3
from contextlib import closing

import pytest

from benchmarks.workers import is_alive
from tests.jobs.helpers import (
    assert_finished_once,
    await_workers,
    log_of,
    only_job_process,
    paused,
    quick,
    reread,
    slow,
    submit,
)
from tests.service.helpers import eventually, problem


def freeze(server, worker):
    """Stop the worker, but not in the midst of a write to SQLite, which would lock out all others until it returns."""
    while True:
        worker.process.send_signal(signal.SIGSTOP)
        if "database_url" in server.settings:
            return
        try:
            with closing(sqlite3.connect(server.data_dir / "kbb.sqlite", timeout=1)) as probe:
                probe.execute("BEGIN IMMEDIATE")
            return
        except sqlite3.OperationalError:
            worker.process.send_signal(signal.SIGCONT)


@pytest.fixture
def pair(api, start_worker):
    """An API, a job whose process is paused, the worker that has the job, and another worker."""
    workers = [start_worker(api, worker_lost_seconds=2) for _ in range(2)]
    await_workers(api, 2)
    job, _, busy = paused(api, *workers)
    return api, job, busy, next(worker for worker in workers if worker is not busy)


def test_another_worker_takes_over_from_one_that_is_lost_for_good(pair):
    server, job, lost, _ = pair
    lost.kill()
    assert assert_finished_once(server, job)["attempt"] == 2


def test_a_worker_that_freezes_and_returns_publishes_nothing_twice_and_works_on(pair):
    server, job, frozen, other = pair
    process = only_job_process(frozen)
    freeze(server, frozen)
    process.resume()
    done, log = assert_finished_once(server, job), log_of(server, job)
    assert done["attempt"] == 2

    frozen.signal(signal.SIGCONT)
    eventually(lambda: "job dropped" in (server.folder / "workers.log").read_text())
    eventually(lambda: not is_alive(process))
    assert (assert_finished_once(server, job), log_of(server, job)) == (done, log)

    other.process.terminate()
    assert other.process.wait(60) == 0
    assert server.run(**quick(server))["model"]


def test_what_a_queued_job_needs_cannot_be_deleted_until_it_ends(api, start_worker):
    server = api
    request, spec = quick(server), slow(server)
    job, cancelled = submit(server, request), submit(server, spec)
    assert job["id"] in problem(server.http.delete(f"/v1/datasets/{request['dataset']}"), 409)
    assert cancelled["id"] in problem(server.http.delete(f"/v1/mdps/{spec['mdp']}"), 409)
    server.call("POST", f"/jobs/{cancelled['id']}/cancel")
    server.call("DELETE", f"/mdps/{spec['mdp']}")

    worker = start_worker(server)
    model = assert_finished_once(server, job)["model"]
    assert (reread(server, cancelled)["status"], reread(server, cancelled)["started_at"]) == ("cancelled", None)

    worker.kill()
    scoring = server.call("POST", f"/models/{model}/score", json={"dataset": quick(server)["dataset"]})
    assert scoring["id"] in problem(server.http.delete(f"/v1/models/{model}"), 409)
    server.call("DELETE", f"/datasets/{request['dataset']}")


def test_machines_share_nothing_but_postgres_and_s3(postgres, s3, api, start_server, start_worker, tmp_path):
    first, workers = api, [start_worker(api, jobs_per_worker=1) for _ in range(2)]
    second = start_server("--no-worker", **first.settings | {"data_dir": tmp_path / "second"})
    await_workers(first, 2)

    held, process, _ = paused(first, *workers)
    jobs = [held, assert_finished_once(second, submit(second, slow(first)))]  # which only the other worker can run
    process.resume()
    jobs += [submit(second, request := quick(first)) for _ in range(4)]
    for job in jobs:
        assert assert_finished_once(first, job)["attempt"] == 1

    model = reread(second, jobs[-1])["model"]
    scored = second.finish(first.call("POST", f"/models/{model}/score", json={"dataset": request["dataset"]}))
    assert first.http.get(scored["result"]).text.count("\n") == 3
    assert second.predict(model, [{"state": "A"}])["values"] == pytest.approx([0.9])
    first.call("DELETE", f"/models/{model}")
    eventually(
        lambda: second.http.post(f"/v1/models/{model}/predict", json={"states": [{"state": "A"}]}).status_code == 404
    )
    assert not list(first.data_dir.glob("files/*"))
