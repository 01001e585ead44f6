"""A saved model's file: an uncompressed zip of `model.json` and the raw arrays that it refers to.

Files may come from anyone. Nothing in one is run or imported, only registered parts are built, and no array is
larger than the bytes that hold it.
"""

from __future__ import annotations

import dataclasses
import importlib
import io
import json
import pkgutil
import zipfile
from typing import Any

import numpy as np

from kbb import functions
from kbb.errors import InputError
from kbb.functions.parts import PARTS

FORMAT = "kbb-model"
VERSION = 1
MANIFEST = "model.json"
DTYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"}


def not_a_model(reason: object) -> InputError:
    return InputError("bad_model", f"This is not a kbb model, or it is damaged ({reason!s:.200}). Save it again.")


def pack(contents: dict[str, Any]) -> bytes:
    """The file for a dict of parts, arrays and JSON values. Equal contents give equal bytes."""
    arrays: dict[bytes, str] = {}
    body = {name: _flatten(value, arrays) for name, value in contents.items()}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps({"format": FORMAT, "version": VERSION, **body}))
        for raw, name in arrays.items():
            archive.writestr(zipfile.ZipInfo(name), raw)
    return file.getvalue()


def unpack(data: bytes) -> dict[str, Any]:
    """What `pack` was given. Malformed contents raise whatever their reader raises."""
    members = _members(data)
    manifest = json.loads(members[MANIFEST])
    json.dumps(manifest, ensure_ascii=False).encode()  # refuses a lone surrogate, which no answer could show
    if manifest.pop("format") != FORMAT:
        raise not_a_model("its format has another name")
    if (version := manifest.pop("version")) > VERSION:
        raise InputError(
            "newer_model",
            f"The model is in format version {version}, and this kbb reads up to version {VERSION}. Upgrade kbb.",
        )
    for module in pkgutil.iter_modules(functions.__path__):  # importing a module registers its parts
        importlib.import_module(f"{functions.__name__}.{module.name}")
    return {name: _build(node, members) for name, node in manifest.items()}


def _members(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise not_a_model("it is compressed")
        if sum(entry.file_size for entry in entries) > len(data):
            raise not_a_model("it declares more bytes than it has")
        return {entry.filename: archive.read(entry) for entry in entries}


def _flatten(value: Any, arrays: dict[bytes, str]) -> Any:
    """JSON for a value. Each object in it is tagged as an array, a part or a dict."""
    if isinstance(value, np.ndarray):
        dtype = value.dtype.newbyteorder("<")
        name = arrays.setdefault(value.astype(dtype, copy=False).tobytes(), f"arrays/{len(arrays)}")
        return {"array": name, "dtype": dtype.str, "shape": value.shape}
    if dataclasses.is_dataclass(value):
        name = {cls: name for name, cls in PARTS.items()}[type(value)]
        fields = (field.name for field in dataclasses.fields(value) if field.init)
        return {"part": name, "fields": {field: _flatten(getattr(value, field), arrays) for field in fields}}
    if isinstance(value, dict):
        return {"dict": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [item if isinstance(item, str) else _flatten(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _build(node: Any, members: dict[str, bytes]) -> Any:
    if isinstance(node, list):
        return [item if isinstance(item, str) else _build(item, members) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        if node["dtype"] not in DTYPES:
            raise not_a_model(f"an array has type {node['dtype']!r}")
        array = np.frombuffer(members[node["array"]], node["dtype"]).reshape(node["shape"])
        if not array.size and max(array.shape) > sum(map(len, members.values())):
            raise not_a_model(f"an empty array has shape {array.shape}")
        return array
    if "dict" in node:
        return {key: _build(item, members) for key, item in node["dict"].items()}
    if node["part"] not in PARTS:
        raise InputError("newer_model", f"The model has a part {node['part']!r:.80} that this kbb lacks. Upgrade kbb.")
    return PARTS[node["part"]](**{name: _build(item, members) for name, item in node["fields"].items()})
