"""Memory, time, disk and the database running out."""

import errno
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from benchmarks.workers import is_alive
from tests.jobs.helpers import (
    assert_finished_once,
    await_workers,
    endless,
    log_of,
    paused,
    quick,
    slow,
    submit,
)
from tests.service.helpers import CHAIN, eventually, problem, scratch_files


def test_a_job_past_its_memory_fails_with_that_reason_while_others_go_on(api, start_worker):
    start_worker(server := api, max_job_memory_bytes=300 * 1024**2)
    other = submit(server, slow(server))
    mdp = server.call("POST", "/mdps", json={"kind": "lqr", "dimensions": 10})["id"]
    job = server.finish(submit(server, {"mdp": mdp, "gamma": 0.9, "method": "lstd", "options": {"samples": 5_000_000}}))
    assert (job["status"], job["error"]["code"], job["attempt"]) == ("failed", "memory_limit", 1)
    assert "KBB_MAX_JOB_MEMORY_BYTES" in job["error"]["detail"]
    assert assert_finished_once(server, other)["attempt"] == 1


def test_a_job_past_its_time_fails_with_that_reason_and_keeps_its_log(api, start_worker):
    start_worker(server := api, max_job_seconds=3)
    job = submit(server, endless(server))
    assert_finished_once(server, submit(server, quick(server)))
    job = server.finish(job)
    assert (job["status"], job["error"]["code"], job["attempt"]) == ("failed", "time_limit", 1)
    assert "KBB_MAX_JOB_SECONDS" in job["error"]["detail"]
    assert log_of(server, job)


@pytest.fixture
def small_disk(start_server, tmp_path):
    """A server whose data folder is a 32 MB disk that only it has mounted, and that folder as seen from here."""
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=32m tmpfs "$0" && exec "$@"'
    prefix = ("unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(disk))
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    server = start_server(prefix=prefix, data_dir=disk, database_url=None, storage_url=None)
    return server, Path(f"/proc/{server.process.pid}/root{disk}")


def fill(disk, leaving=0):
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        (disk / "ballast").write_bytes(bytes(33 * 1024**2))
    os.truncate(disk / "ballast", (disk / "ballast").stat().st_size - leaving)


def test_a_full_disk_refuses_what_is_new_and_loses_nothing(small_disk):
    server, disk = small_disk
    request = quick(server)
    model = server.run(**request)["model"]
    running, process, _ = paused(server)
    fill(disk)
    process.resume()
    eventually(lambda: not is_alive(process))

    assert "disk is full" in problem(server.http.post("/v1/datasets", files={"file": ("log.csv", CHAIN)}), 507)
    assert "disk is full" in problem(server.http.post("/v1/jobs", json=request), 507)
    assert server.predict(model, [{"state": "A"}])["values"] == pytest.approx([0.9])
    assert not list(disk.glob("scratch/*"))

    (disk / "ballast").unlink()
    assert assert_finished_once(server, running)["attempt"] == 1
    assert server.run(**request)["model"]

    wide = server.upload("wide.csv", "note,state\n" + "".join(f"{row:0100},A\n" for row in range(30_000)))["id"]
    fill(disk, leaving=1024**2)
    scoring = server.finish(server.call("POST", f"/models/{model}/score", json={"dataset": wide}))
    assert scoring["error"]["code"] == "disk_full"
    assert not list(disk.glob("scratch/*"))


@contextmanager
def outage(postgres, server):
    """The server's database drops every connection, and accepts no new one."""
    name = make_url(server.settings["database_url"]).database
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
        yield
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_a_database_that_goes_away_and_comes_back_costs_no_work(postgres, start_server, start_worker):
    server = start_server(worker_lost_seconds=2)
    request, states = quick(server), [{"state": "A"}]
    model = server.run(**request)["model"]
    before = server.predict(model, states)
    running, process, _ = paused(server)
    start_worker(server)  # which must not take the outage for the first one's death
    await_workers(server, 1)

    with outage(postgres, server):
        process.resume()
        eventually(lambda: not is_alive(process))
        assert "database" in problem(server.http.get("/readyz"), 503)
        assert "database" in problem(server.http.post("/v1/jobs", json=request), 503)
        assert "database" in problem(server.http.post("/v1/datasets", files={"file": ("log.csv", CHAIN)}), 503)
        assert server.http.get("/healthz").is_success
        assert server.predict(model, states) == before
        time.sleep(2)  # longer than a worker may be silent

    assert assert_finished_once(server, running)["attempt"] == 1
    assert server.run(**request)["model"]
    logs = server.log_file.read_text() + (server.folder / "workers.log").read_text()
    assert not re.search(r"worker \S+ is lost", logs)
    assert not scratch_files(server)
