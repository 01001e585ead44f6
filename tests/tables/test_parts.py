"""A table in parts reads as the same rows in one file do."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from kbb.errors import InputError, LimitError
from kbb.tables import ReadLimits, Table, appended, ingest, loading, read

LOG = pd.DataFrame({"id": np.tile([1, 2, 3], 12), "x": np.arange(36) / 4, "month": np.repeat(np.arange(12), 3)})


def cells(table):
    return {name: table.numbers(name).tolist() for name in table.names}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), folder / name)
        else:
            (folder / name).write_bytes(content)
    return folder


def zipped(folder, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder.parent))
    return path


@pytest.fixture
def export(tmp_path):
    LOG.to_parquet(tmp_path / "log", partition_cols=["month"])
    return write(tmp_path / "log", {"_SUCCESS": b"", "month=3/.part.crc": b"x", "_temporary/0/a.parquet": {"y": [1]}})


@pytest.mark.parametrize(
    "given",
    [
        lambda folder: folder,
        lambda folder: f"{folder}/*/*.parquet",
        lambda folder: f"{folder}/**/*.parquet",
        lambda folder: f"{folder}/month=*",
        lambda folder: zipped(folder, folder.parent / "log.zip"),
    ],
)
def test_parts_come_in_order_with_their_partitions(export, given):
    table = read(given(export))
    assert cells(table) == LOG.to_dict("list")
    assert [part.rows for part in table.info.parsing.parts] == [3] * 12
    assert table.row_name(31).startswith("row 32 (row 2 of '") and "month=10/" in table.row_name(31)


def test_whatever_offers_a_stream_is_read(tmp_path):
    arrow = pa.Table.from_pandas(LOG)
    pq.write_table(arrow, tmp_path / "a.parquet")

    class Cursor:
        def fetch_record_batch(self):
            return arrow.to_reader(5)

    for source in (arrow.to_reader(7), ds.dataset(tmp_path), pl.scan_parquet(tmp_path / "a.parquet"), Cursor()):
        assert cells(read(source)) == LOG.to_dict("list")


def test_a_large_table_is_kept_on_disk_and_leaves_nothing_there(export, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "HELD_BYTES", 100)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    seen = []
    table = read(export, on_headway=seen.append)
    assert cells(table) == LOG.to_dict("list") and not list(scratch.iterdir())
    assert [step.done for step in seen] == list(range(3, 37, 3))


def test_text_parts_settle_each_others_conventions_and_name_their_lines(tmp_path):
    files = {
        "region=North%20East/1.csv": b"day,x\n01/02/2024,1\n",
        "region=__HIVE_DEFAULT_PARTITION__/2.csv.gz": gzip.compress(
            b"x,day\n2,13/02/2024\n3,14/02/2024\nx,15/02/2024\n"
        ),
        "region=West/3.csv": b"day,x\n",
        "region=West/4.csv": b"",
    }
    table = read(write(tmp_path, files))
    assert np.diff(table.times("day")).tolist() == [12 * 86400, 86400, 86400]
    assert table.labels("region").to_pylist() == ["North East", None, None, None]
    with pytest.raises(InputError, match=r"row 4 \(line 4 of 'region=__HIVE"):
        table.numbers("x")


def test_narrower_and_empty_columns_are_widened(tmp_path):
    files = {
        "1.parquet": {"x": [1], "plan": [None], "no": [None]},
        "2.parquet": {"x": [1.5], "plan": [7], "no": [None]},
        "3.parquet": {"x": pa.array([None], pa.string()), "plan": [8], "no": [None]},
    }
    table = read(write(tmp_path, files))
    np.testing.assert_array_equal([table.numbers("x"), table.numbers("plan")], [[1, 1.5, np.nan], [np.nan, 7, 8]])
    assert table.info.column("no").missing == 3


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("2.parquet", {"x": [1]}, r"part '2.parquet' lacks \['y'\]"),
        ("2.parquet", {"x": [1], "y": [1], "z": [1]}, r"part '2.parquet' adds \['z'\]"),
        ("2.parquet", {"x": ["a"], "y": [1]}, "'x' holds text in part '2.parquet', and numbers in part '1.parquet'"),
        ("2.parquet", {"x": [0.5], "y": [1]}, "without loss"),
        ("2.parquet", b"PAR1 cut short", "'2.parquet' is damaged"),
        ("notes.csv", b"x,y\n1,2\n", "Part 'notes.csv' is csv"),
        ("_delta_log/0.json", b"{}", "Delta Lake"),
    ],
)
def test_a_part_that_does_not_belong_is_refused(tmp_path, name, content, said):
    with pytest.raises(InputError, match=said):
        read(write(tmp_path, {"1.parquet": {"x": [2**60 + 1], "y": [2]}, name: content}))


def test_no_parts_are_no_table(tmp_path):
    for path in (write(tmp_path, {"_SUCCESS": b""}), tmp_path / "*.csv"):
        with pytest.raises(InputError) as refusal:
            read(path)
        assert refusal.value.code == "empty_table"


def test_the_parts_of_an_upload_share_one_limit(tmp_path):
    folder = write(tmp_path / "log", {f"{n}.csv.gz": gzip.compress(b"x,y\n" + b"1,2\n" * 2000) for n in range(9)})
    limits = ReadLimits(decompressed_bytes=100_000)
    for source in (zipped(folder, tmp_path / "log.zip"), {file.name: file for file in folder.iterdir()}):
        with pytest.raises(LimitError):
            ingest(source, tmp_path / "stored", name="log", limits=limits)


def joined(folder, first, second):
    names, files = ("first", "second"), [folder / "a", folder / "b"]
    write(folder, dict(zip(names, (first, second), strict=True)))
    infos = [ingest(folder / name, file, name=name) for name, file in zip(names, files, strict=True)]
    return Table.open(files, appended(*map(Table.open, files, infos), names))


def test_an_appended_month_takes_the_conventions_of_the_rest(tmp_path):
    table = joined(tmp_path, b"day,plan,x\n13/01/2024,a,1\n", b"x,day,plan\nNA,01/02/2024,7\n")
    assert np.diff(table.times("day")) == [19 * 86400] and table.labels("plan").to_pylist() == ["a", "7"]
    assert table.info.column("x").missing == 1 and table.row_name(1) == "row 2 (line 2 of 'second')"
    assert not table.info.parsing.notes


def test_appended_types_are_widened_in_columns_and_in_slices(tmp_path):
    table = joined(tmp_path, {"x": [1], "y": [None]}, {"y": [True], "x": [0.5]})
    assert table.numbers("x").tolist() == [1, 0.5] and table.flags("y").tolist() == [False, True]
    assert [part.schema for part in table.slices(5)] == [table.schema] * 2


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (b"x,y\n1,2\n", b"x,y\nbasic,2\n", "'x' holds text in part 'second', and numbers"),
        (b"x,y\n1,2\n", b"x,z\n1,2\n", r"lacks \['y'\] and adds \['z'\]"),
        (b"x,y\n1.234,2\n", b"x;y\n1,5;2\n", "'x' holds cells written with ','"),
        (b"d,y\n13/01/2024,2\n", b"d,y\n01/14/2024,2\n", "month_first"),
        (b"x,y\n1,2\n", {"x": [1], "y": [2]}, "'x' holds numbers in part 'second', and text"),
    ],
)
def test_an_appended_part_of_another_kind_is_refused(tmp_path, first, second, said):
    with pytest.raises(InputError, match=said):
        joined(tmp_path, first, second)
