"""Real `kbb serve` processes for the tests.

They run on SQLite and a folder, or on PostgreSQL and S3 where KBB_TEST_DATABASE_URL and KBB_TEST_STORAGE_URL are set.
"""

import os
import secrets
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from benchmarks.server import Server


@contextmanager
def fresh_backends():
    """The settings of an empty database and an empty storage prefix; none where the defaults serve."""
    name, settings = f"kbb_test_{secrets.token_hex(6)}", {}
    if storage := os.environ.get("KBB_TEST_STORAGE_URL"):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        parts = urlsplit(storage)
        settings["storage_url"] = parts._replace(path=f"{parts.path}/{name}").geturl()
    if not (admin := os.environ.get("KBB_TEST_DATABASE_URL")):
        yield settings
        return

    import psycopg

    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield settings | {"database_url": urlsplit(admin)._replace(path=f"/{name}").geturl()}
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def launcher(folders):
    """Yields `start(*flags, **settings) -> Server`. Whatever it started is killed afterwards."""
    with ExitStack() as cleanup:

        def start(*flags, **settings):
            backends = cleanup.enter_context(fresh_backends())
            server = Server(folders.mktemp("server"), *flags, **(backends | settings)).start()
            cleanup.callback(server.kill)
            return server

        yield start


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings, which all tests share. Do not stop it, or count on its being empty."""
    with launcher(tmp_path_factory) as start:
        yield start()


@pytest.fixture(scope="session")
def shared_api(tmp_path_factory):
    with launcher(tmp_path_factory) as start:
        yield start("--no-worker", max_helper_memory_bytes=1000 * 1024**2)


@pytest.fixture
def api(shared_api):
    """One server without a worker, which tests share since a start takes seconds. Each finds its queue empty."""
    from tests.jobs.helpers import forget_work  # tests of the library alone need not import the service

    yield shared_api
    forget_work(shared_api)


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts servers of a test's own: `start_server("--no-worker", max_columns=5)`.

    `start_server(**other.settings)` shares another's database, storage and token.
    """
    with launcher(tmp_path_factory) as start:
        yield start


@pytest.fixture
def backends():
    """The settings of an empty database and storage, for a test that starts no server or starts its own."""
    with fresh_backends() as settings:
        yield settings
