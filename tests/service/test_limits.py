"""Each limit, on a server that could not hold what it refuses."""

import gzip
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.bodies import skeleton
from service.settings import GB, MB
from tests.conftest import launcher
from tests.service.helpers import CHAIN, eventually, problem, scratch_files, unfinished_upload

LARGEST_FILE = 100 * MB


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not shutil.which("prlimit"):
        pytest.skip("prlimit is not installed")
    with launcher(tmp_path_factory) as start:
        yield start(
            "--no-worker",
            prefix=("prlimit", f"--data={2 * GB}", f"--fsize={LARGEST_FILE}"),
            max_upload_bytes=2 * LARGEST_FILE,
            max_decompressed_bytes=10 * MB,
            max_request_bytes=1 * MB,
        )


@pytest.fixture(scope="module")
def predict(capped, chain_artifact):
    model = capped.upload("chain.kbb", chain_artifact, to="/models")["id"]
    return lambda body: capped.http.post(f"/v1/models/{model}/predict", content=body)


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/mdps", "/v1/mdps/import", "/v1/models", "/v1/jobs"])
def test_a_declared_size_is_refused_unread(capped, path):
    with unfinished_upload(capped, 10**12, capped.token, path) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_undeclared_size_is_refused_while_it_streams(capped):
    chunks = (b" " * MB for _ in range(3))
    assert "KBB_MAX_REQUEST_BYTES" in problem(capped.http.post("/v1/jobs", content=chunks), 413)


def test_a_file_that_cannot_be_written_leaves_nothing(capped):
    before = capped.call("GET", "/datasets")
    response = capped.http.post("/v1/datasets", files={"file": ("log.csv", b"1\n" * (LARGEST_FILE // 2 + MB))})
    assert "disk is full" in problem(response, 507)
    eventually(lambda: not scratch_files(capped))
    assert capped.call("GET", "/datasets") == before
    assert capped.upload("chain.csv", CHAIN)["rows"] == 2


def test_a_file_that_a_helper_cannot_write_leaves_nothing(capped):
    mdp = capped.call("POST", "/mdps", json={"kind": "lqr"})["id"]
    problem(capped.http.post(f"/v1/mdps/{mdp}/sample", json={"rows": 1_400_000}), 507)  # 11 random numbers a row
    assert not scratch_files(capped)


def test_decompressed_size(capped):
    bomb = gzip.compress(b"state,reward\n") + gzip.compress(b"A,1\n" * MB) * 1000
    assert "decompressed" in problem(capped.http.post("/v1/datasets", files={"file": ("log.csv.gz", bomb)}), 413)


def test_columns(capped):
    def upload(columns):
        content = ",".join(f"c{i}" for i in range(columns)) + "\n" + ",".join("1" * columns) + "\n"
        return capped.http.post("/v1/datasets", files={"file": ("wide.csv", content)})

    assert "2,000" in problem(upload(2001), 413)
    assert len(upload(2000).json()["columns"]) == 2000


@pytest.mark.parametrize(("path", "depth"), [("/v1/jobs", 400_000), ("/v1/mdps", 400_000), ("/v1/keys", 30_000)])
def test_nesting(capped, path, depth):
    assert "nesting" in problem(capped.http.post(path, content="[" * depth + "]" * depth), 413)


def test_the_states_of_a_prediction(predict):
    def states(count, state='{"state":"A"}'):
        return '{"states":[' + ",".join([state] * count) + "]}"

    assert len(predict(states(100_000)).json()["values"]) == 100_000
    assert "KBB_MAX_PREDICT_STATES" in problem(predict(states(100_001)), 413)
    assert "30,000,000" in problem(predict(states(30_000_000, "{}")), 413)  # as dicts, these would pass the cap
    assert "nesting" in problem(predict(states(1, "[" * 100 + "]" * 100)), 413)


def test_declared_sizes_of_a_spec_and_a_sample(capped):
    problem(capped.http.post("/v1/mdps", json={"kind": "random_tabular", "states": 10**6}), 413)
    problem(capped.http.post("/v1/mdps", json={"kind": "lqr", "dimensions": 10**6}), 413)
    mdp = capped.call("POST", "/mdps", json={"kind": "circle"})["id"]
    assert "KBB_MAX_SAMPLE_ROWS" in problem(capped.http.post(f"/v1/mdps/{mdp}/sample", json={"rows": 10**12}), 413)


TEXT = st.text('[]{}"\\a,')


def depth(value):
    items = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, items), default=0) if isinstance(value, dict | list) else 0


@settings(derandomize=True, deadline=None)
@given(st.recursive(TEXT, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3)))
def test_a_skeleton_keeps_the_depth_whatever_its_strings_hold(value):
    outside_strings = b"".join(skeleton(json.dumps(value).encode()).split(b'"')[::2])
    as_lists = outside_strings.replace(b"{", b"[").replace(b"}", b"]").replace(b"][", b"],[")
    assert depth(json.loads(as_lists or "0")) == depth(value)
