"""A real scheduler and two worker processes, on loopback."""

import time

import pytest
from distributed import Event
from pyarrow.fs import FileSelector

import kbb
from benchmarks.cluster import cluster
from kbb.errors import InputError
from service.settings import Settings
from service.storage import Storage
from tests.service.helpers import parquet
from tests.shards.logs import GAMMA, QUICK, ROLES, customers

LOG = customers()


@pytest.fixture(scope="module")
def dask():
    with cluster(workers=2) as running:
        yield running


@pytest.fixture(scope="module")
def here():
    return kbb.evaluate(LOG, GAMMA, **ROLES | QUICK).policy_value.model_dump()


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def tasks(dask):
    return dask.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def test_a_job_runs_on_the_cluster_and_cancelling_frees_it(dask, here, start_server):
    server = start_server(dask_scheduler=dask.address, shard_rows=QUICK["shard_rows"])
    request = {"dataset": server.upload("log.parquet", parquet(LOG))["id"], "gamma": GAMMA, "columns": ROLES}
    request |= {"method": QUICK["method"], "options": QUICK["options"]}
    model = server.call("GET", f"/models/{server.run(**request)['model']}")
    assert model["policy_value"] == pytest.approx(here, rel=1e-6)

    # Both workers are kept busy, so that the job's tasks are still waiting when it is cancelled.
    gate = Event("gate", dask.client)
    busy = [
        dask.client.submit(lambda: Event("gate").wait(120), workers=[w], pure=False) for w in dask.client.nthreads()
    ]
    until(lambda: all(dask.client.processing().values()))
    job = server.call("POST", "/jobs", json=request)
    waiting = {"stage": "checking", "done": 0, "total": 12}
    until(lambda: server.call("GET", f"/jobs/{job['id']}")["progress"]["headway"] == waiting and tasks(dask) > 12)
    server.call("POST", f"/jobs/{job['id']}/cancel")
    until(lambda: tasks(dask) == len(busy))
    gate.set()
    storage = Storage(Settings(**server.settings))
    until(lambda: not storage.files.get_file_info(FileSelector(storage.path("shards"), allow_not_found=True)))


def test_a_refusal_comes_back_from_a_worker(dask):
    log = LOG.copy()
    log.loc[30_000, "reward"] = None
    with pytest.raises(InputError, match="row 30001 has no 'reward'"):
        kbb.evaluate(log, GAMMA, **ROLES | QUICK, scheduler=dask.client)


def test_a_worker_killed_midway_changes_nothing(dask, here, tmp_path):
    def kill_one(step):
        if (step.stage, step.done) == ("fitting", 1):
            dask.workers[0].kill()

    model = kbb.evaluate(LOG, GAMMA, **ROLES | QUICK, scheduler=dask.address, scratch=tmp_path, on_headway=kill_one)
    assert dask.workers[0].poll() is not None and not list(tmp_path.iterdir())
    assert model.policy_value.model_dump() == pytest.approx(here, rel=1e-6)
