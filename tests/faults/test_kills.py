"""kill -9 of each process, and clean shutdowns."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from benchmarks.workers import fork_server, is_alive, job_processes
from service.context import Context
from service.jobs.store import get_job
from service.settings import Settings
from tests.conftest import launcher
from tests.jobs.helpers import (
    assert_finished_once,
    at_work,
    cancel_jobs,
    endless,
    log_of,
    only_job_process,
    paused,
    quick,
    slow,
    submit,
)
from tests.service.helpers import eventually, scratch_files, unfinished_upload


@pytest.fixture(scope="module")
def shared_victim(tmp_path_factory):
    with launcher(tmp_path_factory) as start:
        yield start(worker_lost_seconds=600, jobs_per_worker=2)  # a successor must not need the heartbeat


@pytest.fixture
def victim(shared_victim):
    """A server that a test may kill. It is started again only if the last test left it dead, and has no jobs to do."""
    server = shared_victim
    if server.process.poll() is not None:
        server.kill()
        server.log_file.unlink()
        server.start()
    else:
        server.log_file.write_text("")  # what earlier kills logged
    cancel_jobs(server)
    eventually(lambda: not job_processes(server.process.pid))
    return server


def all_gone(processes):
    eventually(lambda: not any(map(is_alive, processes)))


def test_a_killed_job_is_tried_again_and_stops_after_three_tries(victim):
    server = victim
    job = submit(server, endless(server))
    for attempt in (1, 2, 3):
        at_work(server, job, attempt)
        only_job_process(server).kill()
    job = server.finish(job)
    assert (job["status"], job["error"]["code"], job["attempt"]) == ("failed", "crashed", 3)
    assert "signal 9" in job["error"]["detail"]
    assert log_of(server, job)

    survivor, process, _ = paused(server)
    process.kill()
    assert assert_finished_once(server, survivor)["attempt"] == 2


def test_a_killed_worker_takes_its_job_along_and_is_replaced(victim):
    server = victim
    job = submit(server, endless(server))
    at_work(server, job)
    forks, process = fork_server(server.process.pid), only_job_process(server)
    forks.parent().kill()
    all_gone([process, forks])
    at_work(server, job, attempt=2)

    (forks := fork_server(server.process.pid)).kill()
    all_gone([forks])
    assert server.run(**quick(server))["attempt"] == 1


def test_after_everything_is_killed_jobs_finish_and_models_answer_as_before(victim):
    server = victim
    request, states = quick(server), [{"state": "A"}, {"state": "B"}]
    model = server.run(**request)["model"]
    before = server.predict(model, states)
    running = paused(server)[0]
    at_work(server, filler := submit(server, endless(server)))  # which takes the worker's other place
    queued = submit(server, request)
    with unfinished_upload(server, 10**6, server.token):
        eventually(lambda: scratch_files(server))
        server.kill()

    server.start()
    server.call("POST", f"/jobs/{filler['id']}/cancel")
    assert assert_finished_once(server, running)["attempt"] == 2
    assert assert_finished_once(server, queued)["attempt"] == 1
    assert server.predict(model, states) == before
    assert not scratch_files(server)


def test_kills_at_random_moments_lose_nothing_that_was_acknowledged(victim):
    server, rng, jobs = victim, random.Random(0), []
    targets = ["job", "job", "worker", "everything"]
    for target in rng.sample(targets, len(targets)):
        server.run(**quick(server))  # so a worker is up
        jobs += [submit(server, rng.choice([quick(server), slow(server, 10_000)])) for _ in range(4)]
        time.sleep(rng.uniform(0, 0.3))
        if target == "everything":
            server.kill()
            server.start()
        elif target == "worker":
            fork_server(server.process.pid).parent().kill()
        for process in job_processes(server.process.pid) if target == "job" else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
    for job in jobs:
        assert_finished_once(server, job)


@pytest.mark.parametrize("how", ["SIGTERM", "Ctrl-C", "kill -9 of the API alone"])
def test_a_shutdown_queues_running_work_again_and_leaves_no_process(victim, how):
    server = victim
    job = submit(server, endless(server))
    at_work(server, job)
    processes = psutil.Process(server.process.pid).children(recursive=True)
    if how == "Ctrl-C":
        os.killpg(server.process.pid, signal.SIGINT)
    else:
        server.process.send_signal(signal.SIGTERM if how == "SIGTERM" else signal.SIGKILL)
    assert server.process.wait(60) in (0, -signal.SIGKILL)
    all_gone(processes)
    assert "Traceback" not in server.log_file.read_text()

    stored = get_job(Context(Settings(**server.settings)), job["id"])
    assert (stored.status, stored.attempt) == ("queued", 2)


def test_a_caller_who_waits_through_a_shutdown_still_learns_the_jobs_id(start_server):
    server = start_server("--no-worker")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.http.post, "/v1/jobs", json=quick(server), headers={"Prefer": "wait=60"})
        job = eventually(lambda: server.call("GET", "/jobs")["data"])[0]
        server.stop()
    assert (waiting.result().status_code, waiting.result().json()) == (202, job)
