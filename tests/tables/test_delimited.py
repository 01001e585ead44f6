import csv
import gzip
import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kbb.errors import InputError
from kbb.tables import ReadOptions, read
from tests.tables.values import contents, values

CLEAN = """id,city,offer,revenue,churned
007,Zürich,none,1234.5,false
007,"Paris, Île",email,-20.25,true
12,NA,None,3,false
"""
EXPECTED = {
    "id": ["007", "007", "12"],
    "city": ["Zürich", "Paris, Île", "NA"],
    "offer": ["none", "email", "None"],
    "revenue": [1234.5, -20.25, 3],
    "churned": [0, 1, 0],
}
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = "id;city;offer;revenue;churned\n007;Zürich;none;1.234,5;no\n007;Paris, Île;email;-20,25;YES\n12;NA;None;3;no\n"


def zipped(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../log.csv", text)
        archive.writestr("__MACOSX/._log.csv", "x")
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "zip": zipped(CLEAN),
    "semicolons and decimal commas": GERMAN.encode("cp1252"),
    "tabs": GERMAN.replace(";", "\t").encode("utf-16"),
    "excel's sep line": "sep=;\n" + GERMAN,
    "title": "Churn report\n\n" + CLEAN,
    "title after a bom": ("Churn report\r\n\r\n" + CLEAN).encode("utf-8-sig"),
    "padded title": "Churn report,,,,\nRows,3,,,\n,,,,\n" + CLEAN,
    "blank rows": "\n".join(["", HEADER, "", ROWS[0], "   ", ",,,,", ROWS[1], ",,", ROWS[2], "", ""]),
    "header in capitals": CLEAN.replace(HEADER, HEADER.upper().replace(",", " ,")),
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  ", ", ").replace(' "', '"'),
    "separator after each line": CLEAN.replace("\n", ",\n"),
    "separator after each row": "\n".join([HEADER, *(f"{row}," for row in ROWS)]),
    "separator after the header": CLEAN.replace(HEADER, f"{HEADER},"),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-20.25", "-$20.25"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(load, form):
    assert contents(load(SAVED[form])) == EXPECTED


def test_parsing_and_preview_show_what_was_read(load):
    info = load(("Report\n" + GERMAN).encode("cp1252")).info
    parsing = info.parsing
    assert (parsing.encoding, parsing.delimiter, parsing.decimal, parsing.header_row) == ("cp1252", ";", ",", 2)
    assert "Report" in parsing.notes[0]
    assert info.preview[0] == {"id": "007", "city": "Zürich", "offer": "none", "revenue": 1234.5, "churned": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "13,Bern,none\n14,Bern,none,1,false\n", "line 5 has 3 fields"),
        (CLEAN + "\n\n13,Bern,none,1,5,false\n", "line 7 has 6 fields"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "line 2 has 3 fields"),
        ("a,b,c\n1,2\n4,5\n7,8\n", "line 2 has 2 fields"),
        (CLEAN + "Total,,,1217.25,\n", "footer_rows"),
        (CLEAN + "Total,,,1217.25,\nChecked,,,,\n", "`footer_rows` to 2"),
        (CLEAN + "Source: the billing system,,,,\n", "footer_rows"),
        (CLEAN + "Exported on Monday\n", "footer_rows"),
        ("a,b,a\n1,2,3\n", "named 'a'"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "line 3"),
        ("1,2\n3,4\n", "header_row"),
        (HEADER, "no data rows"),
        (CLEAN.replace(',"', ', "'), "no space before them"),
        (HEADER + "\n", "no data rows"),
        ("\n\n", "no rows"),
        ("", "empty"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        (b"\x80\x04\x95 a pickle", "pickle"),
    ],
)
def test_a_faulty_file_is_refused_by_name_and_leaves_nothing(load, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
    assert [path.name for path in tmp_path.iterdir()] == ["upload"]


def test_upload_fields_settle_what_the_file_leaves_open(load):
    assert contents(load(CLEAN + "Total,,,1217.25,\n\nExported on Monday\n", footer_rows=2)) == EXPECTED
    assert load(CLEAN + "Total,,,1217.25,\n", footer_rows=0).rows == 4
    assert contents(load("1 2\n3 4\n", header_row=0, delimiter="space")) == {"column_1": [1, 3], "column_2": [2, 4]}
    assert contents(load("x,y\na,b\n1,2\n", header_row=2)) == {"a": [1], "b": [2]}
    assert values(load("city,x\nŁódź,1\n".encode("cp1250"), encoding="cp1250"), "city") == ["Łódź"]


@pytest.mark.parametrize("options", [{"encoding": "klingon"}, {"encoding": "base64"}, {"delimiter": "::"}])
def test_a_bad_field_is_named(load, options):
    with pytest.raises(InputError, match=next(iter(options))):
        load(CLEAN, **options)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("state\nA\nB\n", ["state"]),
        ("state,0,1\nA,0.2,0.8\nB,0.5,0.5\n", ["state", "0", "1"]),
        (",state,reward\n0,A,1\n1,B,2\n", ["column_1", "state", "reward"]),
        ("state,,reward\nA,x,NA\nB,y,2\n", ["state", "column_2", "reward"]),
        ("# Exported, by hand\nstate,reward\nA,1\nB,2\n", ["state", "reward"]),
        ('reward,note\n1,a\n2,"one, two\nthree, four"\r\n', ["reward", "note"]),
        ("state,,next\nA,x,B\nB,y,A\n", ["state", "column_2", "next"]),
        ("State,,Outcome,\nx,y,reward,done\n1,2,3,0\n4,5,6,1\n", ["x", "y", "reward", "done"]),
        ('state,"next\nstate",reward\nA,B,1\nB,A,2\n', ["state", "next state", "reward"]),
        ("state,action,reward\nA,go,1\nB,,\n", ["state", "action", "reward"]),
        ("state,reward\nminor,1\ntotal loss,-5\n", ["state", "reward"]),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(load, text, names):
    table = load(text)
    assert (table.names, table.rows) == (names, 2)


def test_late_cells_count_as_much_as_early_ones(load, monkeypatch):
    monkeypatch.setattr("kbb.tables.readers.source.BATCH_BYTES", 1)
    rows = 120_000
    table = load("id,size,reward\n" + "1234567,7,1.5\n" * rows + "\n \n007,7.6,oops\n")
    assert (table.kind("id"), table.numbers("size")[-1], table.kind("reward")) == ("text", 7.6, "number")
    with pytest.raises(InputError, match=rf"row {rows + 1} \(line {rows + 4}\): 'oops'"):
        table.numbers("reward")


def test_a_late_accent_is_read_or_asks_for_the_encoding(load):
    plain = "city,x\n" + "Bern,1\n" * 160_000
    assert load(plain + "Zürich,1\n").labels("city")[-1].as_py() == "Zürich"
    windows = (plain + "Zürich,1\n").encode("cp1252")
    with pytest.raises(InputError, match="`encoding`"):
        load(windows)
    assert load(windows, encoding="cp1252").labels("city")[-1].as_py() == "Zürich"


# A backslash before a delimiter or a quote is left out, since it may as well be an escape.
WORDS = st.lists(st.sampled_from([*"abcü ,;|\"'\n", "\\t"]), max_size=6).map(lambda parts: f"w{''.join(parts)}w")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(st.integers(-999, 999), WORDS, st.floats(-1e6, 1e6), WORDS), min_size=1, max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter, encoding, quoting):
    rows, names = [*rows, (0, "x", 0.5, "y")], ["count", "word", "value", "remark"]
    path = tmp_path_factory.mktemp("csv") / "log.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([names, *rows])
    try:
        table = read(path)
    except InputError as error:
        assert error.code == "unknown_delimiter"
        table = read(path, ReadOptions(delimiter=delimiter))
    assert contents(table) == {name: [row[index] for row in rows] for index, name in enumerate(names)}


@pytest.mark.parametrize("row", [0, 3, 99])
@pytest.mark.parametrize("cell", ["x" * 140_000, "Hello, world; " * 50_000 + "bye"], ids=["plain", "quoted"])
def test_a_long_cell_is_read_wherever_it_is(load, row, cell):
    notes = [cell if index == row else "short" for index in range(100)]
    csv.writer(file := io.StringIO()).writerows([("id", "note", "reward"), *((7, note, 1.5) for note in notes)])
    table = load(file.getvalue())
    assert (values(table, "note"), values(table, "reward")) == (notes, [1.5] * 100)


@pytest.mark.parametrize("title", ["", "Orders of 1997\n\n"])
def test_text_that_is_aligned_with_spaces(load, title):
    table = load(
        (title + ' who  date   name amount\r\n 007 19970101  "A B"   11.77\r\n 012 19970212 C  (1.50) \r\n').encode()
    )
    assert (values(table, "who"), values(table, "name")) == (["007", "012"], ["A B", "C"])
    assert table.numbers("amount").tolist() == [11.77, -1.5]
    assert table.times("date")[1] - table.times("date")[0] == 42 * 86_400


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["новый", "активный", "ушёл"]),
        ("koi8_r", ["новый", "активный", "потерян"]),
        ("cp1250", ["nový", "běžný", "odešel", "předplatné"]),
        ("gbk", ["新客户", "活跃", "已流失"]),
        ("shift_jis", ["新規", "アクティブ", "解約済み"]),
        ("cp1252", ["Zürich", "Genève", "São Paulo"]),
        ("cp1252", ["básico", "plus"]),
        ("cp1252", ["from 5 €", "up to £7"]),
    ],
)
def test_labels_in_their_usual_code_page(load, encoding, labels):
    text = "state,reward\n" + "".join(f"{labels[row % len(labels)]},{row}\n" for row in range(60))
    assert values(load(text.encode(encoding)), "state")[: len(labels)] == labels
