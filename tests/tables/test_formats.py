import io
import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from kbb.errors import InputError
from kbb.tables import Table, flatten, read, store, write_table
from tests.tables.values import contents, values

COLUMNS = {"id": ["007", "12"], "reward": [1.0, 2.5], "done": [False, True]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
LISTS = [list(row.values()) for row in ROWS]


def written(write, *arguments, **keywords):
    file = io.BytesIO()
    write(*(file if argument is ... else argument for argument in arguments), **keywords)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save, ...)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


FILES = {
    "parquet": written(pq.write_table, pa.table(COLUMNS), ...),
    "arrow file": written(pyarrow.feather.write_feather, pa.table(COLUMNS), ...),
    "arrow stream": written(write_table, pa.table(COLUMNS).to_batches(1), ..., "arrow"),
    "npz": written(np.savez, ..., **COLUMNS),
    "xlsx": workbook(notes=[["Read me"]], log=[["Title"], [], [None, *COLUMNS], *([None, *row] for row in LISTS)]),
    "json lines": lines(ROWS),
    "json lines in utf-16": lines(ROWS).encode("utf-16"),
    "json records": json.dumps(ROWS, indent=2).encode("utf-8-sig"),
    "json columns": json.dumps(COLUMNS),
    "json under a key": json.dumps({"count": 2, "data": ROWS}, indent=2),
    "json rows": json.dumps([list(COLUMNS), *LISTS]),
    "pandas split": json.dumps({"columns": list(COLUMNS), "index": [0, 1], "data": LISTS}),
    "pandas default": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "pandas index": json.dumps(dict(enumerate(ROWS))),
}


@pytest.mark.parametrize("form", FILES)
def test_every_format_gives_the_same_table_whatever_its_name(load, form):
    assert contents(load(FILES[form], name="data")) == COLUMNS


@pytest.mark.parametrize("form", ["parquet", "arrow file", "npz", "xlsx", "json records", "json lines"])
def test_a_file_cut_short_is_refused(load, form):
    with pytest.raises(InputError):
        load(FILES[form][:-20])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames(library):
    assert contents(read(pytest.importorskip(library).DataFrame(COLUMNS))) == COLUMNS


def test_a_pandas_frame_keeps_its_named_index_categories_and_mixed_cells():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"id": [5, 6], "plan": pandas.Categorical([1, 2]), "x": [1.5, "2"], "y": ["a", pandas.NA]})
    assert contents(read(frame.set_index("id"))) == {"id": [5, 6], "plan": ["1", "2"], "x": [1.5, 2], "y": ["a", None]}


def test_arrow_types_survive_storage(tmp_path):
    table = pa.table(
        {
            "day": [date(1970, 1, 2), None],
            "at": pa.array([datetime(1970, 1, 1, 0, 1), None], pa.timestamp("s", "Europe/Berlin")),
            "money": [Decimal("1.234"), None],
            "raw": [b"ab", None],
            "half": pa.array(np.array([0.5, np.nan], np.float16)),
            "view": pa.array([" a ", ""], pa.string_view()),
            "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
            "nothing": [None, None],
        }
    )
    stored = Table.open(tmp_path / "stored", store(table, tmp_path / "stored"))
    first = {"day": 86400, "at": 60, "money": 1.234, "raw": "ab", "half": 0.5, "view": "a", "map.k": 1, "nothing": None}
    assert contents(stored) == {name: [value, None] for name, value in first.items()}
    assert [column.missing for column in stored.info.columns] == [1] * 7 + [2]


NESTED = [{"obs": [1.5, 2], "user": {"age": 30, "pos": [7]}}, {"obs": None, "user": {"age": 40, "pos": [8]}}]


@pytest.mark.parametrize(
    "content",
    [
        lines(NESTED),
        written(pq.write_table, pa.Table.from_pylist(NESTED), ...),
        'obs,user\n"[1.5, 2]","{""age"": 30, ""pos"": [7]}"\n,"{""age"": 40, ""pos"": [8]}"\n',
        'obs,user\n[ 1.5  2. ],"{""age"": 30, ""pos"": [7]}"\nNA,"{""age"": 40, ""pos"": [8]}"\n',
    ],
    ids=["json", "parquet", "csv", "csv from numpy"],
)
def test_lists_and_objects_expand(load, content):
    table = load(content)
    assert contents(table) == {"obs_0": [1.5, None], "obs_1": [2, None], "user.age": [30, 40], "user.pos_0": [7, 8]}
    assert list(flatten(NESTED[0])) == table.names
    assert table.info.expand("Obs") == table.info.expand("obs_*") == ["obs_0", "obs_1"]
    assert (table.info.expand("user.pos"), table.info.expand("ob")) == (["user.pos_0"], [])


@pytest.mark.parametrize("odd", [[1], [1, 2, 3], 5])
def test_a_list_unlike_the_others_is_named_when_its_column_is_used(load, odd):
    table = load(lines({"obs": obs, "reward": 1} for obs in ([1, 2], odd, [3, 4])))
    assert list(table.numbers("reward")) == [1, 1, 1]
    with pytest.raises(InputError, match="'obs', row 2"):
        table.numbers("obs_0")


def test_later_records_may_bring_new_keys_and_types(load, monkeypatch):
    monkeypatch.setattr("kbb.tables.readers.records.BATCH_CELLS", 1)
    table = load(lines([{"x": 1, "obs": None}, {"x": 7.6, "obs": [1, 2]}, {"y": 10**20 + 1, "obs": []}]))
    assert contents(table) == {
        "x": [1, 7.6, None],
        "obs_0": [None, 1, None],
        "obs_1": [None, 2, None],
        "y": [None, None, "100000000000000000001"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": 2,}\n', "line 3"),
        ('{"a": [1, 2], "b": [1]}', "differ in length"),
        ('[{"a": 1}, 5]', "Row 2"),
        ('[["a", "b"], [1, 2], [3]]', "row 2"),
        ('{"a": 1, "a": 2}', "'a' twice"),
        ("[]", "no data rows"),
        ("5", "not a JSON object"),
    ],
)
def test_faulty_json_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text, name="log.json")


def test_a_workbook_with_two_tables_needs_the_sheet(load):
    content = workbook(old=[["a", "b"], [1, 2]], new=[["when", "b"], [], [datetime(1970, 1, 2), "#DIV/0!"], [None, 3]])
    with pytest.raises(InputError, match=r"`sheet`.*'old', 'new'"):
        load(content)
    table = load(content, sheet="New")
    assert values(table, "when") == [86400, None]
    with pytest.raises(InputError, match=r"row 1 \(sheet row 3\): '#DIV/0!'"):
        table.numbers("b")


def test_empty_cells_that_only_have_a_format_cost_nothing(load, monkeypatch):
    book = openpyxl.Workbook()
    for line, row in enumerate([["a", "b"], [1, 2], [3, 4]], 1):
        book.active.append(row)
        book.active[f"XFD{line}"].number_format = "0.00"
    book.active["XFC2"] = " "
    seen = set()
    monkeypatch.setattr("kbb.tables.readers.excel._text", lambda cell: seen.add(cell.coordinate) or str(cell.value))
    assert contents(load(written(book.save, ...))) == {"a": [1, 3], "b": [2, 4]}
    assert seen == {"A1", "B1", "A2", "B2", "A3", "B3"}


def test_a_formula_that_was_never_calculated_is_not_taken_for_an_empty_cell(load):
    with pytest.raises(InputError, match="B3"):
        load(workbook(log=[["a", "b"], [1, 2], [3, "=A3*2"]]))


def test_names_forgive_case_and_spaces_unless_that_is_ambiguous():
    table = read({"Next State": [1], "p": [2], "P": [3]})
    assert (table.find("next_state"), table.find("P"), table.find("state")) == ("Next State", "P", None)
    with pytest.raises(InputError, match="Spell it exactly"):
        table.find(" p")


def test_slices_cover_the_table_and_keep_its_row_names(load):
    parts = list(load("x,y\n1,a\n\n2,b\noops,c\n").slices(2))
    assert [values(part, "y") for part in parts] == [["a", "b"], ["c"]]
    with pytest.raises(InputError, match=r"row 3 \(line 5\)"):
        parts[1].numbers("x")


def test_csv_output_holds_no_formula():
    table = pa.table({"=id": ["=1+1", "@x", "-2+3", "\t=1", "-5", "007", None], "value": [-1.5] * 7})
    cells = [line.split(",")[0] for line in written(write_table, [table], ..., "csv").decode().splitlines()]
    assert cells == ['"\'=id"', '"\'=1+1"', '"\'@x"', '"\'-2+3"', '"\'\t=1"', '"-5"', '"007"', ""]
    assert pq.read_table(io.BytesIO(written(write_table, [table], ..., "parquet"))) == table


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream", "write_parquet", "write_ndjson"])
@pytest.mark.parametrize("categorical", [False, True])
def test_files_from_polars(load, write, categorical):
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(COLUMNS).cast({"id": polars.Categorical if categorical else polars.String})
    assert contents(load(written(getattr(frame, write), ...))) == COLUMNS


def test_a_list_that_numpy_shortened_is_not_used(load):
    with pytest.raises(InputError, match="shortened"):
        load("obs,reward\n[1 2 ... 9],1\n").numbers("obs_0")


def test_a_parquet_page_that_fails_its_checksum_is_refused(load):
    file = io.BytesIO()
    pq.write_table(pa.table({"plan": ["basic", "gold"]}), file, compression="none", write_page_checksum=True)
    with pytest.raises(InputError, match="damaged"):
        load(file.getvalue().replace(b"gold", b"bold", 1))
