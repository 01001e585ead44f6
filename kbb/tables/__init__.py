"""Users' files as tables: reading every format into one form, interpreting cells, and writing results."""

from kbb.tables.agreement import appended
from kbb.tables.cells import label, number
from kbb.tables.derived import Derived
from kbb.tables.info import ColumnInfo, Kind, Parsing, TableInfo, name_key
from kbb.tables.loading import ingest, read, store
from kbb.tables.nesting import flatten
from kbb.tables.options import ReadLimits, ReadOptions
from kbb.tables.output import write_table
from kbb.tables.readers.archives import read_npz
from kbb.tables.readers.json_text import check_nesting, read_json
from kbb.tables.table import Table

__all__ = [
    "ColumnInfo",
    "Derived",
    "Kind",
    "Parsing",
    "ReadLimits",
    "ReadOptions",
    "Table",
    "TableInfo",
    "appended",
    "check_nesting",
    "flatten",
    "ingest",
    "label",
    "name_key",
    "number",
    "read",
    "read_json",
    "read_npz",
    "store",
    "write_table",
]
