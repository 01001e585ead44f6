"""Parsing JSON within bounds on its size and depth."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from kbb.arrays import Ints
from kbb.errors import InputError
from kbb.tables.options import ReadLimits
from kbb.tables.readers.source import naming_damage

# Parsed JSON takes about this many times the memory of its text.
_GROWTH = 10
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def check_nesting(text: bytes, limits: ReadLimits) -> None:
    """Refuse UTF-8 JSON that nests too deeply, without parsing it."""
    if text.count(b"[") + text.count(b"{") > limits.nesting:
        limits.check("nesting", int(depths(text).max(initial=0)), "The depth of the JSON's nesting")


def depths(text: bytes) -> Ints:
    """How many lists and objects are open after each bracket."""
    steps = _STRING.sub(b"", text).translate(_STEPS, _NOT_BRACKETS)
    return np.frombuffer(steps, np.int8).cumsum(dtype=np.int32)


def longest_text(limits: ReadLimits) -> int:
    return limits.memory_bytes // _GROWTH


def check_size(length: int, limits: ReadLimits) -> None:
    limits.check("memory_bytes", length * _GROWTH, "The memory in bytes for one JSON document (JSON Lines needs less)")


def parse(text: str, decoder: json.JSONDecoder, limits: ReadLimits, first_line: int = 1) -> Any:
    check_size(len(text), limits)
    check_nesting(text.encode(), limits)
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError("bad_json", f"The JSON is not valid at {place}: {error.msg}. Correct it there.") from error


def read_json(path: Path, limits: ReadLimits | None = None) -> Any:
    """One JSON document in UTF-8, 16 or 32. NaN and Infinity are taken as Python writes them."""
    limits = limits or ReadLimits()
    check_size(path.stat().st_size, limits)
    raw = path.read_bytes()
    with naming_damage("The JSON file"):
        return parse(raw.decode(json.detect_encoding(raw)), json.JSONDecoder(), limits)
