import gzip

import pytest

from service import scratch
from tests.service.helpers import CHAIN, eventually, parquet, problem, scratch_files, unfinished_upload


def test_an_upload_shows_what_was_read(server):
    dataset = server.upload("log.csv", "State;Reward;Episode\n007;1,5;a\n008;;a\n")
    assert dataset["rows"] == 2
    assert [(column["name"], column["type"], column["missing"]) for column in dataset["columns"]] == [
        ("State", "text", 0),
        ("Reward", "number", 1),
        ("Episode", "text", 0),
    ]
    assert dataset["preview"][0] == {"State": "007", "Reward": 1.5, "Episode": "a"}
    assert dataset["parsing"]["delimiter"] == ";"
    assert (dataset["roles"]["state"], dataset["roles"]["reward"]) == (["State"], "Reward")
    assert server.call("GET", f"/datasets/{dataset['id']}") == dataset


@pytest.mark.parametrize(
    ("name", "content"),
    [("log.csv.gz", gzip.compress(CHAIN.encode())), ("log.parquet", parquet({"state": [1, 2], "reward": [0, 1]}))],
    ids=["gzip", "parquet"],
)
def test_other_formats(server, name, content):
    assert server.upload(name, content)["rows"] == 2


def test_a_file_of_many_chunks_arrives_whole(server):
    content = "state,reward\r\n" + "--a long label that looks like the start of a boundary,1\r\n" * 150_000
    assert server.upload("long.csv", content)["rows"] == 150_000


def test_fields_settle_how_to_read_and_empty_ones_are_ignored(server):
    dataset = server.upload("log.csv", "state;reward\nA;1,234\n", decimal=",", sheet="")
    assert dataset["preview"] == [{"state": "A", "reward": 1.234}]


@pytest.mark.parametrize(
    ("request_", "status", "named"),
    [
        ({"content": CHAIN}, 415, "curl -F"),
        ({"files": {"data": ("log.csv", CHAIN)}}, 422, "`data`"),
        ({"files": {"decimal": (None, ",")}}, 422, "no `file`"),
        ({"files": [("file", ("a.csv", CHAIN)), ("file", ("a.csv", CHAIN))]}, 422, "more than one"),
        ({"files": {"file": ("log.csv", CHAIN)}, "data": {"delimeter": ";"}}, 422, "`delimeter`"),
        ({"files": {"file": ("log.csv", CHAIN)}, "data": {"header_row": "top"}}, 422, "`header_row`"),
        ({"files": {"file": ("log.csv", CHAIN)}, "data": {"sheet": "x" * 100_000}}, 422, "`sheet`"),
        ({"files": {"file": ("log.csv", "")}}, 422, "empty"),
        ({"files": {"file": ("log.csv", "a,b\n1,2\n1,2\n1,2,3\n")}}, 422, "4"),
        (
            {"content": "--b\r\n: \r\n\r\n", "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
            422,
            "malformed",
        ),
    ],
)
def test_a_bad_upload_is_refused_by_name(server, request_, status, named):
    assert named in problem(server.http.post("/v1/datasets", **request_), status)


def test_a_body_without_its_closing_boundary_is_not_a_shorter_dataset(server):
    body = f'--b\r\nContent-Disposition: form-data; name="file"; filename="log.csv"\r\n\r\n{CHAIN}'
    response = server.http.post(
        "/v1/datasets", content=body, headers={"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert "closing boundary" in problem(response, 422)


def test_an_upload_that_is_cut_off_leaves_nothing(server):
    before, others = server.call("GET", "/datasets"), set(scratch_files(server))
    with unfinished_upload(server, 10**7, server.token):
        eventually(lambda: set(scratch_files(server)) - others)
    eventually(lambda: set(scratch_files(server)) <= others)
    assert server.call("GET", "/datasets") == before


def test_a_sweep_spares_the_scratch_folders_of_its_own_process(tmp_path):
    (tmp_path / "abandoned").mkdir()
    with scratch.folder_in(tmp_path) as folder:
        scratch.sweep(tmp_path)
        assert list(tmp_path.glob("*/")) == [folder]


def test_a_file_name_is_only_ever_text(server):
    name = "../../größe <b>.csv"
    assert server.upload(name, CHAIN)["name"] == name
    assert not list(server.folder.rglob("größe*"))


def test_lists_page_from_the_newest_even_past_a_deleted_cursor(server):
    oldest, middle, newest = (server.upload("log.csv", CHAIN)["id"] for _ in range(3))
    page = server.call("GET", "/datasets", params={"limit": 2})
    assert ([dataset["id"] for dataset in page["data"]], page["has_more"]) == ([newest, middle], True)

    assert server.http.delete(f"/v1/datasets/{middle}").status_code == 204
    assert server.call("GET", "/datasets", params={"limit": 1, "after": middle})["data"][0]["id"] == oldest
    assert middle in problem(server.http.get(f"/v1/datasets/{middle}"), 404)
    assert middle in problem(server.http.delete(f"/v1/datasets/{middle}"), 404)
    assert not list(server.data_dir.rglob(middle))
    assert "`limit`" in problem(server.http.get("/v1/datasets", params={"limit": 101}), 422)
