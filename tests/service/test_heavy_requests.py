"""Requests that are within the limits, yet large or slow. None may take the API process down."""

import asyncio
import json
import socket
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from benchmarks.workers import is_alive
from kbb.errors import LimitError
from service import answers
from service.context import Context
from service.datasets.service import DATASETS
from service.jobs.store import JOBS
from service.mdps.service import MDPS
from service.models.service import MODELS
from service.pagination import Cursor
from service.problems import Problem
from service.processes.offload import offload
from service.settings import MB, Settings
from tests.service.helpers import CHAIN, CHAIN_SPEC, eventually, problem, scratch_files, unfinished_upload
from tests.tools import tool


@contextmanager
def adding_under(megabytes, server):
    """The API process's peak of memory during the block, over what it held before."""
    folder = Path(f"/proc/{server.process.pid}")
    if not folder.exists():
        pytest.skip("needs Linux")

    def peak():
        return int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    (folder / "clear_refs").write_text("5")  # which resets the peak
    before = peak()
    yield
    assert peak() - before < megabytes


def test_a_large_policy_is_run_and_shown_without_being_parsed(server):
    dataset = server.upload("log.csv", "state,action,reward,terminal\n0,a,1,true\n0,b,2,true\n")["id"]
    policy = {"kind": "table", "probabilities": {str(state): {"a": 0.25, "b": 0.75} for state in range(150_000)}}
    with adding_under(120, server):  # parsing it once takes more
        job = server.run(dataset=dataset, gamma=0.5, policy=policy)
        assert job["request"]["policy"] == policy
        assert server.call("GET", "/jobs?limit=1")["data"] == [job]
        assert server.call("GET", f"/models/{job['model']}")["question"]["policy"] == policy
        assert server.predict(job["model"], [{"state": 0}])["values"] == pytest.approx([1.75])
        assert server.http.get(f"/models/{job['model']}").status_code == 200
        server.call("DELETE", f"/models/{job['model']}")
        server.call("DELETE", f"/jobs/{job['id']}")


def test_a_large_row_is_shown_as_a_small_one_is(server, chain_model, monkeypatch):
    server.call("POST", "/mdps", json=CHAIN_SPEC)
    database = Context(Settings(**server.settings)).database
    for view in (DATASETS, MDPS, JOBS, MODELS):
        with database.session() as session, monkeypatch.context() as patch:
            id = server.call("GET", f"/{view.table.__tablename__}?limit=1")["data"][0]["id"]
            parsed = json.loads(view.item(session, id))
            patch.setattr(answers, "PARSED_BYTES", 0)
            assert json.loads(view.item(session, id)) == parsed


def test_a_page_of_several_pieces_is_one_document(api, monkeypatch):
    ids = [api.upload("chain.csv", CHAIN)["id"] for _ in range(4)]
    monkeypatch.setattr(answers, "PIECE_BYTES", 100)

    async def pieces():
        page = DATASETS.page(Context(Settings(**api.settings)).database, Cursor(limit=3))
        return [piece async for piece in page.body_iterator]

    *several, last = asyncio.run(pieces())
    page = json.loads(b"".join([*several, last]))
    assert several
    assert ([dataset["id"] for dataset in page["data"]], page["has_more"]) == (ids[:0:-1], True)


@pytest.mark.parametrize("path", ["/sign-in", "/v1/keys"])
def test_a_body_that_is_parsed_in_the_api_is_small(api, path):
    with unfinished_upload(api, MB, api.token, path) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_sample_that_would_not_fit_is_refused_before_it_is_drawn(api):
    mdp = api.call("POST", "/mdps", json={"kind": "lqr", "dimensions": 100})["id"]
    assert "memory_bytes" in problem(api.http.post(f"/v1/mdps/{mdp}/sample", json={"rows": 10**7}), 413)


def hold(megabytes, until):
    held = b"x" * megabytes * MB
    eventually(until.exists)
    return len(held)


def test_a_helper_is_stopped_at_its_memory_limit_and_the_largest_gives_way(tmp_path):
    settings, release = Settings(max_helper_memory_bytes=800 * MB), tmp_path / "release"
    with pytest.raises(LimitError, match="KBB_MAX_HELPER_MEMORY_BYTES"):
        asyncio.run(offload(settings, hold, 900, release))

    async def together():
        smaller = asyncio.create_task(offload(settings, hold, 250, release))
        with pytest.raises(Problem, match="Other requests hold the memory"):
            await offload(settings, hold, 560, release)
        release.touch()
        return await smaller

    assert asyncio.run(together()) == 250 * MB


def test_work_ends_when_its_client_hangs_up(api):
    mdp = api.call("POST", "/mdps", json={"kind": "circle"})["id"]
    before, body = api.call("GET", "/datasets"), '{"rows": 10000000}'
    helpers = [helper for forks in psutil.Process(api.process.pid).children() for helper in forks.children()]
    for helper in helpers:
        helper.suspend()  # so that the work cannot finish first
    with socket.create_connection(("127.0.0.1", api.port)) as connection:
        head = f"POST /v1/mdps/{mdp}/sample HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {api.token}\r\n"
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(lambda: scratch_files(api))
        time.sleep(0.5)
    eventually(lambda: not all(map(is_alive, helpers)))
    for helper in filter(is_alive, helpers):
        helper.resume()
    eventually(lambda: not scratch_files(api))
    assert api.call("GET", "/datasets") == before


def test_stalled_uploads_leave_descriptors_for_others_and_silent_clients_are_dropped(start_server):
    server = start_server("--no-worker", prefix=(tool("prlimit"), "--nofile=240"), max_stall_seconds=3)
    with ExitStack() as stack:
        uploads = [stack.enter_context(unfinished_upload(server, MB, server.token)) for _ in range(100)]
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30)) for _ in range(2)]
        silent[0].sendall(b"GET /healthz HTTP/1.1\r\nHo")
        assert server.client(server.token).get("/v1/datasets").status_code == 200
        assert {connection.recv(12) for connection in uploads} == {b"HTTP/1.1 408", b"HTTP/1.1 503"}
        assert [connection.recv(1) for connection in silent] == [b"", b""]
        eventually(lambda: not scratch_files(server))
        assert server.client(server.token).post("/v1/datasets", files={"file": ("log.csv", CHAIN)}).status_code == 201
