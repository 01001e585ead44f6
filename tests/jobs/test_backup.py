import gzip
import io
import signal
import subprocess
import sys
import tarfile

import pytest

from benchmarks.server import KBB
from kbb.errors import InputError
from service import resources, sqlite
from service.backup import backup, restore
from service.context import Context
from service.datasets.tables import DatasetRow
from service.jobs.tables import JobRow
from service.models.service import save_model
from service.models.tables import ModelRow
from service.settings import MB, Settings
from service.storage import Storage
from tests.jobs.helpers import at_work, endless, log_of, only_job_process, quick, submit
from tests.tools import ROOT, environment


def test_a_live_service_is_restored_with_its_data_its_token_and_its_running_jobs(start_server, tmp_path):
    live = start_server(database_url=None)
    request = quick(live)
    fit = live.run(**request)
    scored = live.finish(live.call("POST", f"/models/{fit['model']}/score", json={"dataset": request["dataset"]}))
    running = submit(live, endless(live))
    at_work(live, running)
    only_job_process(live).suspend()  # it stays running, and leaves the CPU to the backup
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


def with_a_flipped_byte(archive, member, offset=0):
    """An uncompressed copy, in which one byte of a member's content is wrong."""
    content = archive.read_bytes()
    content = bytearray(gzip.decompress(content) if archive.suffix == ".gz" else content)
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        found = next(each for each in tar if each.name.startswith(member))
    content[content.index(offset, found.offset_data) if isinstance(offset, bytes) else found.offset_data + offset] ^= 1
    return content


@pytest.mark.parametrize("member", ["files/datasets/ds_1", "kbb.sqlite", "token", "SHA256SUMS"])
@pytest.mark.parametrize("offset", [2, -500], ids=["content", "header"])
def test_a_damaged_backup_is_refused_before_anything_is_stored(context, tmp_path, member, offset):
    context.settings.first_token()
    backup(context.settings, archive := tmp_path / "kbb.tar")
    archive.write_bytes(with_a_flipped_byte(archive, member, offset))
    with pytest.raises(InputError, match="damaged"):
        restore(Settings(data_dir=tmp_path / "new"), archive)
    assert not {"kbb.sqlite", "token", "files"} & {path.name for path in (tmp_path / "new").iterdir()}


@pytest.mark.parametrize(
    ("member", "offset"),
    [("kbb.sqlite", 4096), ("kbb.sqlite", b'"kbb-model"'), ("files/mdps", 60), ("files/datasets", 4)],
)
def test_a_backup_without_checksums_is_checked_by_its_formats(tmp_path, member, offset):
    released = ROOT / "tests/stored/database-0001-artifact-1.tar.gz"
    (archive := tmp_path / "kbb.tar").write_bytes(with_a_flipped_byte(released, member, offset))
    with pytest.raises(InputError, match="damaged"):
        restore(Settings(data_dir=tmp_path / "new"), archive)


def killed_at_move(number, *command):
    """Run `kbb`, and kill it as it is about to put its `number`th finished file in place."""
    script = f"""
import itertools, os, shutil, signal
from service.cli import main
move, calls = shutil.move, itertools.count(1)
shutil.move = lambda *paths: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == {number} else move(*paths)
main()
"""
    assert subprocess.run([sys.executable, "-c", script, *command], env=environment()).returncode == -signal.SIGKILL


@pytest.mark.parametrize("move", [1, 3], ids=["first file", "database"])
def test_a_killed_restore_starts_no_empty_service_and_can_be_run_again(context, tmp_path, move):
    backup(context.settings, archive := tmp_path / "kbb.tar")
    settings = Settings(data_dir=tmp_path / "new")
    killed_at_move(move, "restore", archive, "--data-dir", settings.data_dir)
    with pytest.raises(InputError, match="Run `kbb restore` again"):
        Context(settings).migrate()

    restore(settings, archive)
    (restored := Context(settings)).migrate()
    with restored.database.session() as session:
        assert restored.storage.read(DatasetRow.get(session, "ds_1").file_key) == b"rows"
    assert not list(settings.data_dir.glob("scratch/*"))


def test_the_next_backup_clears_what_a_killed_one_left(context, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    killed_at_move(1, "backup", folder / "monday.tar", "--data-dir", context.settings.data_dir)
    assert list(folder.iterdir())
    backup(context.settings, folder / "tuesday.tar")
    assert [path.name for path in folder.iterdir()] == ["tuesday.tar"]


def test_a_backup_from_a_newer_sqlite_can_queue_jobs(context, tmp_path):
    with sqlite.connect(context.database.file) as database:  # the schema that SQLite 3.42 and later get
        database.execute("PRAGMA writable_schema = ON")
        clocks = ["strftime('%s','now')", "unixepoch('subsec')"]
        database.execute("UPDATE sqlite_master SET sql = replace(sql, ?, ?)", clocks)
    with tarfile.open(archive := tmp_path / "kbb.tar", "w") as tar:
        with context.database.session() as session:
            session.delete(DatasetRow.get(session, "ds_1"))
        context.database.engine.dispose()
        tar.add(context.database.file, "kbb.sqlite")

    restore(settings := Settings(data_dir=tmp_path / "new"), archive)
    (restored := Context(settings)).migrate()
    restored.queue.register(1)
    with restored.database.session() as session:
        restored.queue.add(session, JobRow(id="job_1", attempt=1))
    assert [entry.workflow_id for entry in restored.queue._client.list_workflows()] == ["job_1.1"]


@pytest.mark.parametrize("made_by_0_1", [False, True])
def test_deleted_models_leave_the_database_and_its_backup(context, tmp_path, made_by_0_1):
    if made_by_0_1:
        with sqlite.connect(context.database.file) as database:
            database.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
        context.migrate()
    with context.database.session() as session:
        model = save_model(session, {}, bytes(20 * MB)).id
    resources.delete(context, ModelRow, model)
    backup(context.settings, archive := tmp_path / "kbb.tar")
    assert sum(file.stat().st_size for file in [archive, *context.settings.data_dir.glob("kbb.sqlite*")]) < 2 * MB
