import pytest

from kbb.tables import ReadLimits, ReadOptions, Table, ingest


@pytest.fixture
def load(tmp_path):
    """Ingest bytes, text or a file as an upload is ingested, and open what was stored."""

    def load(content, name="log.csv", limits=None, **options):
        source, stored = content, tmp_path / f"stored-{len(list(tmp_path.iterdir()))}"
        if isinstance(content, str | bytes):
            source = tmp_path / "upload"
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        info = ingest(source, stored, name=name, options=ReadOptions(**options), limits=ReadLimits(**limits or {}))
        return Table.open(stored, type(info).model_validate_json(info.model_dump_json()))

    return load
