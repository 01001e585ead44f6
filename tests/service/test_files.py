"""Files that no row owns go, and no others."""

from datetime import timedelta

import pytest

from service import files, resources
from service.datasets.tables import DatasetRow
from service.storage import Storage

KEY = "datasets/ds_1"


@pytest.fixture
def stored(context, tmp_path):
    """A service whose storage has a file that its database has not heard of."""
    context.database.migrate()
    context.storage.check()
    (tmp_path / "made").write_bytes(b"rows")
    context.storage.put(tmp_path / "made", KEY)
    return context


@pytest.fixture
def no_patience(monkeypatch):
    monkeypatch.setattr(files, "ABANDONED_AFTER", timedelta(seconds=-1))


def survives_a_sweep(context):
    files.sweep(context)
    try:
        return context.storage.read(KEY) == b"rows"
    except FileNotFoundError:
        return False


def add_row(context):
    with context.database.session() as session:
        files.adopt(session, KEY)
        session.add(DatasetRow(id="ds_1", name="log.csv", info={}))


def test_an_unknown_file_is_left_alone(stored, no_patience):
    assert survives_a_sweep(stored)


def test_a_file_on_its_way_in_is_left_alone(stored):
    files.expect(stored, KEY)
    assert survives_a_sweep(stored)
    add_row(stored)


def test_an_abandoned_file_goes_and_can_no_longer_get_a_row(stored, no_patience):
    files.expect(stored, KEY)
    assert not survives_a_sweep(stored)
    with pytest.raises(TimeoutError):
        add_row(stored)


@pytest.mark.parametrize("committed", [False, True])
def test_after_an_error_a_file_stays_only_if_its_row_did(stored, committed):
    files.expect(stored, KEY)
    with pytest.raises(ConnectionError), files.removed_on_error(stored, KEY):
        if committed:
            add_row(stored)
        raise ConnectionError
    assert survives_a_sweep(stored) == committed


def test_a_delete_during_an_outage_is_finished_later(stored, monkeypatch):
    def refuse(storage, key):
        raise ConnectionError

    files.expect(stored, KEY)
    add_row(stored)
    with monkeypatch.context() as outage:
        outage.setattr(Storage, "delete", refuse)
        resources.delete(stored, DatasetRow, "ds_1")
        assert survives_a_sweep(stored)
    assert not survives_a_sweep(stored)
