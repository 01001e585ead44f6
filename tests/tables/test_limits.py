import gzip
import io
import json
import zipfile
from functools import partial

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.feather import write_feather

from kbb.errors import InputError, LimitError
from kbb.tables import ReadLimits, check_nesting, read_json, read_npz


def test_gzip_stops_at_the_decompressed_size(load):
    with pytest.raises(LimitError, match="decompressed_bytes"):
        load(gzip.compress(b"a,b\n" + b"1,2\n" * 10_000), limits={"decompressed_bytes": 1000})


def test_a_large_archive_may_not_expand_without_bound(load, monkeypatch):
    monkeypatch.setattr("kbb.tables.readers.archives._ANY_EXPANSION_BYTES", 1000)
    with pytest.raises(LimitError, match="expansion"):
        load(gzip.compress(b"0" * 10**6))


def as_hdf5(table, path):
    with h5py.File(path, "w") as file:
        file.create_dataset("observations", data=table["a"].to_numpy(), compression="gzip", chunks=10**5)


@pytest.mark.parametrize("write", [pq.write_table, partial(write_feather, compression="zstd"), as_hdf5])
def test_nor_may_a_format_with_its_own_compression(load, tmp_path, monkeypatch, write):
    monkeypatch.setattr("kbb.tables.readers.archives._ANY_EXPANSION_BYTES", 1000)
    write(pa.table({"a": np.zeros(10**6)}), tmp_path / "zeros")
    with pytest.raises(LimitError, match="expansion"):
        load(tmp_path / "zeros")


def test_archives_do_not_nest(load):
    with pytest.raises(InputError, match="another compressed file"):
        load(gzip.compress(gzip.compress(b"a,b\n1,2\n")))


@pytest.mark.parametrize(
    "content",
    ["a,b,c,d\n1,2,3,4\n", '{"a": [1, 2, 3, 4], "b": 1}', '{"a": [1, 2], "b": [3, 4], "c": 1}', "a,b\n[1 2 3],4\n"],
)
def test_columns_are_counted_after_expansion(load, content):
    with pytest.raises(LimitError, match="`columns` is 3"):
        load(content, limits={"columns": 3})


def test_deep_json_is_refused_before_it_is_parsed(load, tmp_path):
    deep = '{"a":' * 100_000 + "1" + "}" * 100_000
    with pytest.raises(LimitError, match="nesting"):
        load(deep)
    with pytest.raises(LimitError, match="nesting"):
        read_json(tmp_path / "upload")


def test_brackets_in_strings_are_not_nesting():
    text = json.dumps([['"[[[\\', "{{{"]]).encode()
    check_nesting(text, ReadLimits(nesting=2))
    with pytest.raises(LimitError):
        check_nesting(text, ReadLimits(nesting=1))


def test_a_json_document_is_bounded_but_json_lines_only_by_the_line(load):
    rows, limits = [{"a": 1}] * 100, {"memory_bytes": 1000}
    assert load("\n".join(map(json.dumps, rows)), limits=limits).rows == 100
    with pytest.raises(LimitError, match="JSON Lines"):
        load(json.dumps(rows), limits=limits)


def test_parquet_is_measured_as_it_would_be_in_memory(load, tmp_path):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"a": repeated}), tmp_path / "text", store_schema=False)
    with pytest.raises(LimitError, match="memory_bytes"):
        load(tmp_path / "text")
    pq.write_table(pa.table({"a": np.zeros(100_000)}), tmp_path / "zeros")
    with pytest.raises(LimitError, match="decompressed_bytes"):
        load(tmp_path / "zeros", limits={"decompressed_bytes": 100_000})


def test_npz_refuses_pickles_and_declared_sizes(tmp_path):
    np.savez(tmp_path / "objects.npz", a=np.array([{}], object))
    with pytest.raises(InputError, match="pickle"):
        read_npz(tmp_path / "objects.npz")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    with pytest.raises(LimitError, match="8,000,000,000,000"):
        read_npz(tmp_path / "huge.npz")


def virtual(file, other):
    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource(other, "data", (3,))
    file.create_virtual_dataset("observations", layout)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda file, other: file.update(observations=h5py.ExternalLink(other, "data")), "is a link"),
        (lambda file, other: file.update(observations=h5py.SoftLink("/rewards")), "is a link"),
        (lambda file, other: file.update(observations=file["rewards"]), "is a link"),
        (lambda file, other: file.create_dataset("observations", (3,), "f8", external=other), "external storage"),
        (virtual, "virtual dataset"),
        (lambda file, other: file.create_dataset("observations", (10**9, 100), "f8"), "decompressed_bytes"),
        (lambda file, other: file.create_dataset("observations", (3, 84, 84), "u1"), "`columns`"),
    ],
)
def test_hdf5_may_not_reach_outside_or_declare_too_much(load, tmp_path, add, message):
    other = str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["data"] = np.ones(3)
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update(actions=np.zeros(3), rewards=np.ones(3), terminals=np.ones(3, bool))
        add(file, other)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "log.h5", max_episode_steps=0)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_compressed_arrow_is_measured_before_it_is_decompressed(load, tmp_path, monkeypatch, new):
    table = pa.table({"a": np.zeros(100_000), "b": pa.array(["x"] * 100_000).dictionary_encode()})
    with new(str(tmp_path / "log"), table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write(table)
    assert load(tmp_path / "log", limits={"memory_bytes": 1_200_000}).rows == 100_000
    monkeypatch.delattr("kbb.tables.readers.columnar._measured")
    with pytest.raises(LimitError, match="is 1,200,000"):
        load(tmp_path / "log", limits={"memory_bytes": 1_199_999})
