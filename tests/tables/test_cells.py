import math
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kbb.errors import InputError
from kbb.tables import ReadOptions, label, number, read
from tests.tables.values import values


def column(*cells, **options):
    return read({"x": list(cells)}, ReadOptions(**options))


def stamp(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1", "NA", "n/a", "", "NaN", "None", "2.5"], "number", [1, None, None, None, None, None, 2.5]),
        (["1e3", "+2", "\N{MINUS SIGN}3", "inf", "-Infinity"], "number", [1000, 2, -3, math.inf, -math.inf]),
        (["1,234.5", "12", "1\xa0000"], "number", [1234.5, 12, 1000]),
        (["1.234", "2.500"], "number", [1.234, 2.5]),
        (["EU", "NA", "None", "null"], "text", ["EU", "NA", "None", "null"]),
        (["NA", "NA"], "text", ["NA", "NA"]),
        (["007", "7"], "text", ["007", "7"]),
        (["12345678901234567890", "12345678901234567891"], "text", ["12345678901234567890", "12345678901234567891"]),
        (["0,1", "1,10", "1,1"], "text", ["0,1", "1,10", "1,1"]),
        (["3 months", "6 months"], "text", ["3 months", "6 months"]),
        (["1.2.10", "1.10.2"], "text", ["1.2.10", "1.10.2"]),
        (["T", "F"], "text", ["T", "F"]),
        (["Yes", "no", "TRUE", "NA"], "flag", [1, 0, 1, None]),
    ],
)
def test_a_column_is_typed_from_all_its_cells(cells, kind, expected):
    table = column(*cells)
    assert (table.kind("x"), values(table, "x")) == (kind, expected)
    assert table.info.columns[0].missing == expected.count(None)


@pytest.mark.parametrize("stray", ["oops", "#DIV/0!", "12.5 kg", "20.25-", "1,5", "0x10"])
def test_a_stray_cell_is_named_and_does_not_make_categories(stray):
    table = column("1.5", stray, "3")
    assert table.kind("x") == "number"
    with pytest.raises(InputError, match="'x', row 2:"):
        table.numbers("x")


def test_numbers_that_kept_their_quotes_are_not_categories(load):
    with pytest.raises(InputError, match="'x', row 1"):
        load('id, x\n1, "1.5"\n2, "2.5"\n').numbers("x")
    assert column('"1.5"', '"2"').kind("x") == "number"


def test_measurements_with_units_are_not_categories():
    with pytest.raises(InputError, match="row 1: '0 kg'"):
        values(column(*(f"{weight} kg" for weight in range(50))), "x")


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [("x;y\n1.234;a\n5;b\n", ".", 1.234), ("x;y\n1.234;a\n5;b\n", ",", 1234), ('x,y\n"1,234",a\n5,b\n', ".", 1234)],
)
def test_an_ambiguous_number_needs_the_decimal_field(load, text, decimal, expected):
    with pytest.raises(InputError, match="`decimal`"):
        load(text).numbers("x")
    assert load(text, decimal=decimal).numbers("x")[0] == expected


def test_other_cells_and_columns_settle_the_decimal_mark(load):
    assert load("x;y\n1.234;0,5\n").numbers("x")[0] == 1234
    assert load("x;y\n1.234;0.5\n").numbers("x")[0] == 1.234
    assert load("x;y\n1,234;a\n0,5;b\n").numbers("x")[0] == 1.234
    assert load('x,y\n"0,5",1\n"2,0",2\n').labels("x").to_pylist() == ["0.5", "2"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-31T10:30:00+02:00", stamp(2024, 1, 31, 8, 30)),
        ("2024-01-31 10:30:00.5 UTC", stamp(2024, 1, 31, 10, 30) + 0.5),
        ("31/01/2024 10:30 -0130", stamp(2024, 1, 31, 12)),
        ("1/31/24 12:05 AM", stamp(2024, 1, 31, 0, 5)),
        ("31-Jan-24", stamp(2024, 1, 31)),
        ("January 31, 2024", stamp(2024, 1, 31)),
        ("2024-02", stamp(2024, 2, 1)),
        ("Feb 2024", stamp(2024, 2, 1)),
        ("2024Q3", stamp(2024, 7, 1)),
        ("2021-W05", stamp(*date.fromisocalendar(2021, 5, 1).timetuple()[:3])),
        ("1:30 pm", 13.5 * 3600),
    ],
)
def test_times_as_people_write_them(cell, expected):
    assert values(column(cell), "x") == [expected]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 2 * 10**9), max_size=5),
    st.sampled_from(["%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y/%m/%d %H:%M:%S", "%d %b %Y %H:%M:%S"]),
)
def test_times_agree_with_strftime(seconds, form):
    seconds = [20 * 86400, *seconds]
    cells = [(datetime(1970, 1, 1) + timedelta(seconds=second)).strftime(form) for second in seconds]
    assert values(column(*cells), "x") == seconds


def test_an_ambiguous_date_needs_the_order_and_spoils_no_other_column():
    table = read({"x": ["01/02/2024", "02/01/2024"], "y": [1, 2]})
    assert list(table.numbers("y")) == [1, 2]
    with pytest.raises(InputError, match="`date_order`"):
        table.times("x")
    assert column("01/02/2024", date_order="day_first").times("x")[0] == stamp(2024, 2, 1)
    assert column("01/02/2024", "01/13/2024").times("x")[0] == stamp(2024, 1, 2)


@pytest.mark.parametrize(
    "cells", [["2024-01-01", "2024-02-30", "2024-03-01"], ["13/01/2024", "01/13/2024"], ["1", "May"]]
)
def test_a_time_that_does_not_fit_is_named(cells):
    with pytest.raises(InputError, match="row 2"):
        column(*cells).times("x")


@pytest.mark.parametrize("convert", [int, str])
def test_nanoseconds_keep_their_order(convert):
    ticks = [convert(1_700_000_000_000_000_000 + step) for step in (2, 0, 1)]
    assert list(np.argsort(column(*ticks).times("x"))) == [1, 2, 0]


def test_flags():
    assert list(column("Y", "n", "1.0", "0", None, "WAHR").flags("x")) == [True, False, True, False, False, True]
    for cells in (["yes", "maybe"], [0, 2]):
        with pytest.raises(InputError, match=r"row 2.*not a flag"):
            column(*cells).flags("x")


def test_one_label_for_every_spelling_of_a_value():
    assert {label(value) for value in (2, 2.0, "2", " 2.00", np.float32(2), "2.000e+00")} == {"2"}
    assert {label(value) for value in (True, "TRUE", np.True_)} == {"true"}
    assert [label(value) for value in ("007", "1.10", "12e3", np.float32(0.1))] == ["007", "1.10", "12e3", "0.1"]


@pytest.mark.parametrize(
    "cells", [["2.0", "a", "TRUE", "1e+02", "e\u0301", "-0.0"], [2.0, 0.1, 1e20], [2**63 - 1, -1], [True, False]]
)
def test_a_column_is_labelled_like_its_single_values(cells):
    assert column(*cells, None).labels("x").to_pylist() == [*map(label, cells), None]


def test_none_among_numeric_actions_is_a_label_and_na_is_not():
    assert column("10", "none", "20", "NA").labels("x").to_pylist() == ["10", "none", "20", None]


def test_labels_that_differ_in_case_stay_apart_with_a_warning():
    table = column("email", "EMAIL")
    assert values(table, "x") == ["email", "EMAIL"]
    assert "'EMAIL' and 'email'" in table.info.columns[0].warning


def test_single_numbers():
    assert [number(value) for value in (2, "2.5", True, "no")] == [2, 2.5, 1, 0]
    assert math.isnan(number(None)) and math.isnan(number("NA"))
    for value in ("oops", [1], 10**400):
        with pytest.raises(ValueError):
            number(value)


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda index: f"{index}.5", "number"),
        (lambda index: str(-index), "number"),
        (lambda index: f"user_{index}", "text"),
        (lambda index: f"{datetime(2024, 1, 1) + timedelta(hours=index):%m/%d/%Y %H:%M}", "time"),
    ],
)
def test_a_long_column_is_typed_quickly_and_still_read_cell_by_cell(write, kind):
    cells = [write(index) for index in range(3000)]
    assert values(column(*cells), "x")[2999] == values(column(cells[2999], cells[2000]), "x")[0]
    cells[2501] = "1.2.3"
    table = column(*cells)
    assert table.kind("x") == kind
    if kind != "text":
        with pytest.raises(InputError, match="row 2502"):
            values(table, "x")
