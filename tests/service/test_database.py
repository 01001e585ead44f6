from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import func, select, text

import service.app  # noqa: F401  (defines every table)
from kbb.errors import InputError
from service.context import Context
from service.database import Base
from service.models.service import CHUNK_BYTES, read_artifact, save_model
from service.models.tables import ArtifactChunk, ModelRow
from service.problems import Problem
from service.settings import Settings


def test_the_migration_matches_the_tables(context):
    context.database.migrate()
    ours = {"include_name": lambda name, kind, _: kind != "table" or name in Base.metadata.tables}  # not the queue's
    with context.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), Base.metadata) == []


def test_a_newer_database_is_refused_by_name(context):
    context.database.migrate()
    with context.database.session() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match=r"revision 9999.*Upgrade kbb"):
        context.database.migrate()


@pytest.mark.parametrize("setting", ["database_url", "storage_url"])
@pytest.mark.parametrize("url", ["other://user:secret@127.0.0.1/name", "://secret"])
def test_a_bad_url_is_refused_without_its_secret(tmp_path, setting, url):
    with pytest.raises(InputError, match=f"KBB_{setting.upper()}") as refusal:
        Context(Settings(data_dir=tmp_path, **{setting: url}))
    assert "secret" not in refusal.value.detail


def test_processes_that_start_together_agree(context):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Context(context.settings).database.migrate(), range(4)))
        tokens = set(pool.map(lambda _: Settings(data_dir=context.settings.data_dir).first_token(), range(4)))
    assert len(tokens) == 1
    with context.database.session() as session:
        assert session.scalar(text("SELECT count(*) FROM alembic_version")) == 1


def test_an_artifact_of_several_chunks_returns_whole_and_goes_with_its_model(context):
    context.database.migrate()
    artifact = bytes(range(251)) * (CHUNK_BYTES // 100)
    with context.database.session() as session:
        id = save_model(session, {}, artifact).id
    with context.database.session() as session:
        assert read_artifact(session, id) == artifact
        session.delete(ModelRow.hold(session, id))
    with context.database.session() as session:
        assert session.scalar(select(func.count()).select_from(ArtifactChunk)) == 0
        with pytest.raises(Problem, match=id):
            read_artifact(session, id)


def test_a_stored_file_reads_back_until_it_is_deleted(context):
    storage = context.storage
    storage.check()
    with storage.scratch() as folder:
        (folder / "made").write_bytes(b"content")
        storage.put(folder / "made", "datasets/one")
    assert storage.read("datasets/one") == b"content"
    storage.delete("datasets/one")
    storage.delete("datasets/one")
    with pytest.raises(FileNotFoundError):
        storage.read("datasets/one")


def test_a_sweep_removes_only_abandoned_scratch(context):
    with context.storage.scratch() as live:
        abandoned = live.with_name("abandoned")
        abandoned.mkdir()
        (abandoned / "upload").write_text("half a file")
        context.storage.sweep()
        assert live.exists()
        assert not abandoned.exists()
    assert list(live.parent.iterdir()) == []
