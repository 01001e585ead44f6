"""Next month's rows join a dataset without another upload of the rest, and its question is asked again."""

import io
import tarfile
import zipfile

import pytest

from service.backup import backup, contents
from service.settings import Settings
from service.storage import Storage
from tests.service.helpers import parquet, problem

QUESTION = {"gamma": 0.5, "columns": {"state": ["plan"], "episode": "customer", "time": "month"}}


def month(reward):
    return parquet({"customer": [1, 2], "plan": ["basic"] * 2, "reward": [reward] * 2})


def files(*rewards, first=1):
    return [("file", (f"month={first + at}/part.parquet", month(reward))) for at, reward in enumerate(rewards)]


def append(server, dataset, parts):
    return server.call("POST", f"/datasets/{dataset['id']}/append", files=parts)


def value(server, dataset):
    return server.call("GET", f"/models/{server.run(dataset=dataset['id'], **QUESTION)['model']}")["policy_value"]


def test_several_files_and_a_zip_of_them_are_one_table(server):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for _, (name, content) in [*files(1, 2, 3), ("file", ("_SUCCESS", b""))]:
            archive.writestr(name, content)
    apart, zipped = server.call("POST", "/datasets", files=files(1, 2, 3)), server.upload("log.zip", packed.getvalue())
    assert apart["preview"] == zipped["preview"]
    assert [(row["month"], row["reward"]) for row in apart["preview"][::2]] == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_deleting_a_dataset_leaves_its_family_whole_and_the_last_takes_the_files(server, order):
    family = [server.call("POST", "/datasets", files=files(1, 1))]
    family.append(append(server, family[0], files(4, first=3)))
    family.append(append(server, family[1], files(7, first=4)))
    assert [each["rows"] for each in family] == [4, 6, 8]
    for at in order[:2]:
        server.http.delete(f"/v1/datasets/{family[at]['id']}").raise_for_status()
    assert value(server, family[order[2]])["estimate"] == pytest.approx({0: 2, 2: 4}[order[2]])
    server.http.delete(f"/v1/datasets/{family[order[2]]['id']}").raise_for_status()
    storage = Storage(Settings(**server.settings))
    for each in family:
        with pytest.raises(FileNotFoundError):
            storage.open(f"datasets/{each['id']}")


def test_a_backup_holds_the_files_that_a_deleted_dataset_left_to_another(server, tmp_path):
    if not (server.data_dir / contents.DATABASE).exists():
        pytest.skip("Backups are of SQLite.")
    first = server.call("POST", "/datasets", files=files(1, 1))
    second = append(server, first, files(4, first=3))
    server.http.delete(f"/v1/datasets/{first['id']}").raise_for_status()
    backup(Settings(data_dir=server.data_dir), tmp_path / "backup.tar")
    with tarfile.open(tmp_path / "backup.tar") as archive:
        assert {f"files/datasets/{each['id']}" for each in (first, second)} <= set(archive.getnames())


def test_a_part_with_other_columns_is_refused_by_name(server):
    first = server.call("POST", "/datasets", files=files(1, 1))
    refusal = server.http.post(f"/v1/datasets/{first['id']}/append", files={"file": ("march.parquet", month(1))})
    assert "part 'march.parquet' lacks ['month']" in problem(refusal, 422)
    assert "no dataset" in problem(server.http.post("/v1/datasets/ds_0/append", files=files(1)), 404)


def test_a_job_is_run_again_in_one_call_and_says_what_moved(server):
    first = server.call("POST", "/datasets", files=files(1, 1))
    job, second = server.run(dataset=first["id"], **QUESTION), append(server, first, files(4, 0, first=3))
    again = server.call(
        "POST", f"/jobs/{job['id']}/rerun", json={"dataset": second["id"]}, headers={"Prefer": "wait=60"}
    )
    assert again["request"] == job["request"] | {"dataset": second["id"]} and job["rerun"] is None
    moved = again["rerun"]["moved"]
    assert again["rerun"]["job"] == job["id"] and moved["policy_value"] == pytest.approx(4 - 2)
    assert (moved["rows"], moved["episodes"], moved["beyond_interval"]) == (4, 0, True)
