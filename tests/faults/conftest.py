import os
from itertools import count

import pytest

from benchmarks.workers import Worker


@pytest.fixture
def start_worker(tmp_path):
    """Starts `kbb worker` for a server as if on another machine: it shares the database and storage, and no more."""
    workers, numbers = [], count()

    def start(server, **settings):
        shared = {
            "database_url": server.settings.get("database_url") or f"sqlite:///{server.data_dir / 'kbb.sqlite'}",
            "storage_url": server.settings.get("storage_url") or server.data_dir / "files",
        }
        workers.append(Worker(server, data_dir=tmp_path / f"worker-{next(numbers)}", **shared | settings))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()


@pytest.fixture
def postgres():
    """The URL of a database from which the tests' own are administered."""
    return os.environ.get("KBB_TEST_DATABASE_URL") or pytest.skip("needs KBB_TEST_DATABASE_URL; see .ci/services")


@pytest.fixture
def s3():
    return os.environ.get("KBB_TEST_STORAGE_URL") or pytest.skip("needs KBB_TEST_STORAGE_URL; see .ci/services")
