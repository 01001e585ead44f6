"""A database that takes no writes, a storage that is away, and errors that nobody foresaw. No job fails for them."""

import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import select, text

from benchmarks.outages import Relay, read_only
from benchmarks.workers import is_alive
from service import files
from service.context import Context
from service.jobs.tables import JobRow, WorkerRow
from service.multipart import _client
from service.problems import DATABASE_AWAY
from service.settings import Settings
from tests.jobs.helpers import assert_finished_once, await_workers, paused, quick, reread, submit
from tests.service.helpers import eventually, problem


def test_a_read_only_database_is_waited_for(postgres, start_server):
    server = start_server()
    request = quick(server)
    running, process, _ = paused(server)
    with read_only(server.settings["database_url"]):
        process.resume()
        eventually(lambda: not is_alive(process))
        assert "database" in problem(server.http.post("/v1/jobs", json=request), 503)
        assert "database" in problem(server.http.post(f"/v1/jobs/{running['id']}/cancel"), 503)
        assert reread(server, running)["status"] == "running"
    assert assert_finished_once(server, running)["attempt"] == 1
    assert server.run(**request)["model"]


def test_a_transaction_that_the_database_ended_is_an_outage(postgres, backends, tmp_path):
    database = Context(Settings(data_dir=tmp_path, **backends)).database
    with pytest.raises(DATABASE_AWAY), database.session() as session:
        session.execute(text("SET idle_in_transaction_session_timeout = 10"))
        time.sleep(0.3)
        session.execute(select(1))


def waits_for_storage(server, start_worker, outage, **settings):
    """Jobs are queued, and a worker then finds the storage away. One is cancelled, and the others end well."""
    request = quick(server)
    cancelled, *jobs = (submit(server, request) for _ in range(3))
    with outage:
        start_worker(server, jobs_per_worker=1, **settings)
        await_workers(server, 1)
        eventually(lambda: "waiting for the storage" in (server.folder / "workers.log").read_text())
        server.call("POST", f"/jobs/{cancelled['id']}/cancel")
        eventually(lambda: reread(server, jobs[0])["status"] == "running")
    assert [assert_finished_once(server, job)["attempt"] for job in jobs] == [1, 1]


def test_jobs_wait_for_s3(s3, api, start_worker):
    with closing(Relay(api.settings["storage_url"])) as relay:
        waits_for_storage(api, start_worker, relay.away(), storage_url=relay.url)


def test_jobs_wait_for_a_folder(start_server, start_worker):
    server = start_server("--no-worker", storage_url=None)

    @contextmanager
    def unusable(folder):
        folder.rename(aside := folder.with_name("aside"))
        folder.touch()
        yield
        folder.unlink()
        folder.symlink_to(aside)

    waits_for_storage(server, start_worker, unusable(server.data_dir / "files"))


def test_the_multipart_upload_of_a_killed_process_is_aborted(s3, backends, tmp_path):
    context = Context(Settings(data_dir=tmp_path, **backends))
    context.database.migrate()
    files.expect(context, key := "datasets/ds_1")
    killed = """
import os, sys, pyarrow.fs
files, root = pyarrow.fs.FileSystem.from_uri(sys.argv[1])
stored = files.open_output_stream(f"{root}/{sys.argv[2]}")
stored.write(bytes(11 * 2**20))
stored.flush()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", killed, backends["storage_url"], key], check=True)

    def open_uploads():
        bucket, _, prefix = context.storage.path(key).partition("/")
        return _client(context.storage.files).list_multipart_uploads(Bucket=bucket, Prefix=prefix).get("Uploads", [])

    assert open_uploads()
    files.remove(context, key)
    assert not open_uploads()


def test_the_queue_is_kept_in_step_with_the_jobs(api, start_worker):
    server = api
    context, request = Context(Settings(**server.settings)), quick(server)
    stranded = submit(server, request)
    context.queue._client.cancel_workflow(f"{stranded['id']}.1")
    with context.database.session() as session:
        for number in range(600):
            context.queue.add(session, JobRow(id=f"job_{number}", attempt=1))  # as if it had been deleted since

    context.queue.drop_spent()
    assert len(context.queue._client.list_workflows()) == 1

    start_worker(server, worker_lost_seconds=3)
    assert assert_finished_once(server, stranded)["attempt"] == 1

    with context.database.session() as session:  # as if its live worker had dropped it
        asked = {"kind": "fit", "request": stranded["request"], "fingerprint": "", "source": request["dataset"]}
        session.add(JobRow(id="job_dropped", status="running", worker=session.scalar(select(WorkerRow.id)), **asked))
    assert assert_finished_once(server, {"id": "job_dropped", "status": "running"})["attempt"] == 2
