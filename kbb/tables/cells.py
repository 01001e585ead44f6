"""What a cell's text means: a number, a flag, a label, or nothing."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Flags, Floats
from kbb.tables.options import DecimalMark

# These mean "no value" among numbers, flags and times. Among words they are labels like any other.
MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "\\n")
# "none" is no number either, but beside 10 and 20 it may well name an action, so it stays a label.
NO_VALUE = (*MISSING, "none")

FLAG_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
# These make a column of flags only where one is asked for: by themselves, T and F could name two states.
_TRUE = ("true", "yes", "t", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí")
_FALSE = ("false", "no", "f", "n", "falsch", "nein", "faux", "non", "falso")

_PADDING = " \t\r\n\v\f\0\xa0\u2002\u2003\u2009\u200b\u202f\u3000\ufeff"
_CURRENCY = "[$€£¥₹]"
_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,3}")
_MAY_CHANGE_AS_LABEL = r"[^!-~ ]|\.0+$|[eE][-+]|^(?i:true|false)$"


def label(value: object) -> str:
    """The text by which a state, action or id is matched: 2, 2.0 and "2" are one label, and "007" is another."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else repr(float(str(value)))
    text = unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip(_PADDING)
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if _SCIENTIFIC.fullmatch(text):
        return label(float(text))
    return text.lower() if text.lower() in ("true", "false") else text


def number(value: Any) -> float:
    """One Python value as a number: NaN if it is missing, 1 or 0 for a flag. Raises ValueError for anything else."""
    if value is None:
        return math.nan
    if isinstance(value, str):
        word = value.strip().lower()
        if not word or word in NO_VALUE:
            return math.nan
        value = FLAG_WORDS.get(word, word)
    try:
        return float(value)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"{value!r} is not a number") from error


def tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces around it, and null where nothing is left."""
    if not made_of(cells, "!", "~"):
        cells = pc.utf8_trim(cells, _PADDING)
    if pc.min(pc.binary_length(cells)).as_py() == 0:
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    return cells


def made_of(cells: pa.ChunkedArray, lowest: str, highest: str) -> bool:
    """Whether all the text lies in this range of ASCII. A scan of the raw bytes costs next to nothing."""
    buffers = (np.frombuffer(data, np.uint8) for chunk in cells.chunks if (data := chunk.buffers()[2]))
    return all(ord(lowest) <= raw.min() and raw.max() <= ord(highest) for raw in buffers)


def matches(cells: pa.Array, pattern: str) -> Flags:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def is_among(cells: pa.Array, words: Iterable[str]) -> Flags:
    return pc.is_in(pc.utf8_lower(cells), pa.array(list(words))).to_numpy(zero_copy_only=False)


def blank_out(cells: pa.Array, where: Flags) -> pa.Array:
    return pc.if_else(where, None, cells)


def number_pattern(mark: DecimalMark) -> str:
    """Numbers as people write them with this decimal mark: grouped, with a currency sign, or owed in brackets."""
    point, comma = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({comma}\d{{3}})+|([ '\x{{a0}}\x{{202f}}\x{{2019}}]\d{{3}})+))"
    digits = rf"({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
    sign, space = r"[-+\x{2212}]", r"[ \x{a0}]?"
    before = rf"({sign}?({_CURRENCY}{space})?|{_CURRENCY}{space}{sign})"
    after = rf"({space}{_CURRENCY})?"
    owed = rf"({_CURRENCY}{space})?\(({_CURRENCY}{space})?{digits}{after}\){after}"
    return rf"^({before}{digits}{after}|{owed}|{sign}?(?i:inf|infinity))$"


def cast_or_none(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    """Arrow's own conversion, which is fast where every cell fits. It is slow to fail, so a few cells go first."""
    try:
        cells.slice(0, 64).cast(to)
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def plain_numbers(cells: pa.Array, mark: DecimalMark) -> pa.Array | None:
    """The cells as float64, if all are numbers with no grouping or other ornament."""
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    return cast_or_none(cells, pa.float64())


def to_numbers(cells: pa.Array, mark: DecimalMark) -> Floats:
    """NaN where a cell is not a number."""
    numbers = plain_numbers(cells, mark)
    if numbers is None:
        cells = blank_out(cells, ~matches(cells, number_pattern(mark)))
        cells = pc.replace_substring_regex(cells, "[(\N{MINUS SIGN}]", "-")
        cells = pc.replace_substring_regex(cells, rf"[^-+0-9a-zA-Z{mark}]", "")
        numbers = pc.replace_substring(cells, ",", ".").cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def to_flags(cells: pa.Array, mark: DecimalMark) -> Floats:
    """1 or 0 for a flag's word, a number as it is, and NaN for any other cell."""
    return np.select([is_among(cells, _TRUE), is_among(cells, _FALSE)], [1.0, 0.0], to_numbers(cells, mark))


def to_labels(cells: pa.Array) -> pa.Array:
    """`label` of every text cell. Few need more than a glance, and only those pass through Python."""
    changing = matches(cells, _MAY_CHANGE_AS_LABEL)
    changed = [label(text) for text in cells.filter(changing).to_pylist()]
    return pc.replace_with_mask(cells, pa.array(changing), pa.array(changed, pa.string()))


def by_distinct(cells: pa.ChunkedArray, convert: Callable[[pa.Array], Any]) -> pa.Array:
    """Convert each distinct cell once."""
    encoded = cells.dictionary_encode().combine_chunks()
    return pa.array(convert(encoded.dictionary)).take(encoded.indices)
