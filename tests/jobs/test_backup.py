import subprocess

import pytest

from benchmarks.server import KBB
from kbb.errors import InputError
from service.backup import backup, restore
from service.context import Context
from service.datasets.tables import DatasetRow
from service.settings import Settings
from service.storage import Storage
from tests.jobs.helpers import at_work, endless, log_of, quick, submit


def test_a_live_service_is_restored_with_its_data_its_token_and_its_running_jobs(start_server, tmp_path):
    live = start_server(database_url=None)
    request = quick(live)
    fit = live.run(**request)
    scored = live.finish(live.call("POST", f"/models/{fit['model']}/score", json={"dataset": request["dataset"]}))
    running = submit(live, endless(live))
    at_work(live, running)
    (live.data_dir / "token").write_text("made-by-the-server")

    archive = tmp_path / "kbb.tar"
    subprocess.run([KBB, "backup", archive], env=live.environment, check=True)
    table, log = live.http.get(scored["result"]).content, log_of(live, fit)
    live.kill()
    restore(Settings(data_dir=tmp_path / "new"), archive)

    again = start_server(database_url=None, storage_url=None, data_dir=tmp_path / "new")
    assert again.predict(fit["model"], [{"state": "A"}])["values"] == pytest.approx([0.9])
    assert (again.http.get(scored["result"]).content, log_of(again, fit)) == (table, log)
    assert again.run(**request)["model"]
    at_work(again, running, attempt=2)
    assert (again.data_dir / "token").read_text() == "made-by-the-server"
    assert [file.stat().st_mode & 0o777 for file in (archive, again.data_dir / "token")] == [0o600, 0o600]


@pytest.fixture
def context(tmp_path):
    """A stopped service with one dataset."""
    context = Context(Settings(data_dir=tmp_path / "data"))
    context.migrate()
    (tmp_path / "file").write_text("rows")
    context.storage.put(tmp_path / "file", "datasets/ds_1")
    with context.database.session() as session:
        session.add(DatasetRow(id="ds_1", name="log.csv", info={}))
    return context


def test_a_dataset_that_is_deleted_during_a_backup_is_left_out_whole(context, tmp_path, monkeypatch):
    def open_too_late(storage, key):
        with context.database.session() as session:
            session.delete(DatasetRow.get(session, "ds_1"))
        raise FileNotFoundError(key)

    monkeypatch.setattr(Storage, "open", open_too_late)
    backup(context.settings, tmp_path / "kbb.tar")
    restore(settings := Settings(data_dir=tmp_path / "new"), tmp_path / "kbb.tar")
    with Context(settings).database.session() as session:
        assert session.get(DatasetRow, "ds_1") is None


def test_a_backup_that_would_lack_a_file_is_not_made(context, tmp_path):
    context.storage.delete("datasets/ds_1")
    with pytest.raises(InputError, match="datasets/ds_1"):
        backup(context.settings, tmp_path / "kbb.tar")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_nothing_is_overwritten(context, tmp_path):
    backup(context.settings, archive := tmp_path / "kbb.tar")
    with pytest.raises(InputError, match="exists"):
        backup(context.settings, archive)
    with pytest.raises(InputError, match="not overwritten"):
        restore(context.settings, archive)


def test_a_cut_backup_is_refused_and_the_folder_can_still_be_used(context, tmp_path):
    backup(context.settings, archive := tmp_path / "kbb.tar")
    (cut := tmp_path / "cut.tar").write_bytes(archive.read_bytes()[:20_000])
    settings = Settings(data_dir=tmp_path / "new")
    with pytest.raises(InputError, match="not a complete backup"):
        restore(settings, cut)
    restore(settings, archive)
    assert Storage(settings).read("datasets/ds_1") == b"rows"


def test_postgres_is_left_to_its_own_tools(tmp_path):
    with pytest.raises(InputError, match="pg_dump"):
        backup(Settings(data_dir=tmp_path, database_url="postgresql://kbb@127.0.0.1/kbb"), tmp_path / "kbb.tar")
