"""Finite MDPs from files: a table of entries, or the arrays of Gymnasium, pymdptoolbox or QuantEcon."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Ints
from kbb.errors import InputError
from kbb.mdp.base import Mdp, check_size
from kbb.mdp.building import build
from kbb.mdp.entries import Entries, assemble, number_labels
from kbb.mdp.matrices import as_array, from_mdptoolbox, from_quantecon
from kbb.mdp.specs import SpecLimits
from kbb.mdp.square import as_matrix
from kbb.tables import ReadLimits, ReadOptions, Table, ingest, read, read_json, read_npz

COLUMNS = {
    "state": ("state", "s"),
    "next_state": ("next_state", "s_next"),
    "probability": ("probability", "prob", "p"),
    "reward": ("reward", "r"),
    "action": ("action", "a"),
    "terminal": ("terminal", "terminated", "done"),
}
OPTIONAL = ("action", "terminal")


def import_file(
    path: str | os.PathLike[str],
    name: str | None = None,
    options: ReadOptions | None = None,
    limits: SpecLimits | None = None,
    read_limits: ReadLimits | None = None,
    scratch: Path | None = None,
) -> Mdp:
    """Read the file that its owner called `name`. A table is unpacked in `scratch`, or in the temporary folder."""
    path, limits = Path(path), limits or SpecLimits()
    name = name or path.name
    if _is_npz(path):
        return _from_arrays(read_npz(path, read_limits), limits, read_limits)
    if _is_json_object(path, name) and (mdp := _from_document(read_json(path, read_limits), limits)):
        return mdp
    with TemporaryDirectory(dir=scratch) as folder:
        stored = Path(folder) / "entries"

        def opened(**fields: Any) -> Table:
            asked = (options or ReadOptions()).model_copy(update=fields)
            return Table.open(stored, ingest(path, stored, name=name, options=asked, limits=read_limits))

        try:
            table = opened()
        except InputError as error:  # a matrix may have no header, or one of numbers
            if error.code != "no_header" or (options and options.header_row is not None):
                raise
            table = opened(header_row=0)
            if not (bare := as_matrix(table)) or not table.labels(table.names[0])[0].is_valid:
                bare = as_matrix(opened(header_row=1))
            if not bare:
                raise
            return build(bare, limits)
        return _from_table(table, limits)


def _is_npz(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(member.endswith(".npy") for member in archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def _is_json_object(path: Path, name: str) -> bool:
    suffix = Path(name).suffix.lower()
    with path.open("rb") as file:
        return suffix == ".json" or (file.read(1) == b"{" and suffix not in (".jsonl", ".ndjson"))


def _from_document(document: Any, limits: SpecLimits) -> Mdp | None:
    """The MDP in a JSON document, or None if that may be a table."""
    if isinstance(document, list) and _is_square(document):
        document = {"P": document}
    if not isinstance(document, dict) or not document:
        return None
    if "kind" in document:
        return build(document, limits)
    if "state" in document and "start" in document:
        return build(document | {"kind": "tabular"}, limits)
    if isinstance(document.get("P"), dict):
        return build(document | {"kind": "gymnasium"}, limits)
    first = next(iter(document.values()))
    if isinstance(first, dict) and isinstance(next(iter(first.values()), []), list):
        return build({"kind": "gymnasium", "P": document}, limits)
    return _from_matrices(document, limits)


def _is_square(cells: Any) -> bool:
    try:
        return as_array("P", cells, ("S", "S")).size > 0
    except InputError:
        return False


def _from_matrices(arrays: Mapping[str, Any], limits: SpecLimits) -> Mdp | None:
    if "P" in arrays and _is_square(arrays["P"]):
        reward = next((np.asarray(arrays[name]).tolist() for name in ("R", "reward") if name in arrays), None)
        return build(
            {"kind": "matrix", "P": np.asarray(arrays["P"]).tolist(), "reward": reward, "start": _start(arrays)}, limits
        )
    if arrays.keys() >= {"P", "R"}:
        kind, entries = "mdptoolbox", from_mdptoolbox(arrays, limits)
    elif arrays.keys() >= {"Q", "R"}:
        kind, entries = "quantecon", from_quantecon(arrays, limits)
    else:
        return None
    gamma = None if arrays.get("beta") is None else float(as_array("beta", arrays["beta"], ()))
    return assemble(entries, kind, limits, _start(arrays), gamma if gamma is not None and 0 <= gamma <= 1 else None)


def _from_arrays(arrays: dict[str, np.ndarray], limits: SpecLimits, read_limits: ReadLimits | None) -> Mdp:
    if mdp := _from_matrices(arrays, limits):
        return mdp
    columns = {name: array for name, array in arrays.items() if any(name in names for names in COLUMNS.values())}
    if "state" not in columns and "s" not in columns:
        raise _not_an_mdp("state", list(arrays))
    return _from_table(read(columns, limits=read_limits), limits, _start(arrays))


def _start(arrays: Mapping[str, Any]) -> list[float] | None:
    name = next((name for name in ("start", "d0") if name in arrays), None)
    return None if name is None else as_array(name, arrays[name], ("S",)).tolist()


def _from_table(table: Table, limits: SpecLimits, start: list[float] | None = None) -> Mdp:
    check_size(limits, entries=table.rows)
    found = {
        role: name for role, names in COLUMNS.items() if (name := next(filter(None, map(table.find, names)), None))
    }
    if missing := [role for role in COLUMNS if role not in found and role not in OPTIONAL]:
        if matrix := as_matrix(table):
            return build(matrix, limits)
        raise _not_an_mdp(missing[0], table.names)
    terminal = table.flags(found["terminal"]) if "terminal" in found else np.zeros(table.rows, bool)
    labels = {role: table.labels(found[role]) for role in ("state", "next_state", "action") if role in found}
    # An ending needs no next state.
    labels["next_state"] = pc.coalesce(labels["next_state"], pc.if_else(terminal, labels["state"], None))
    for role, column in labels.items():
        if column.null_count:
            row = table.row_name(int(np.argmax(column.is_null())))
            raise InputError("missing_label", f"Column {found[role]!r} is empty in {row}. Give its label.")
    states, (state, next_state) = _codes(labels["state"], labels["next_state"])
    actions, (action,) = _codes(labels["action"]) if "action" in labels else ([], [np.zeros_like(state)])
    probability, reward = table.numbers(found["probability"]), table.numbers(found["reward"])
    entries = Entries(states, actions, state, action, next_state, probability, reward, terminal, table.row_name)
    mdp = assemble(entries, "tabular", limits, start)
    if unused := [name for name in table.names if name not in found.values()]:
        mdp.info.warnings.append(f"These columns are not used: {unused[:20]}. The known ones are {list(COLUMNS)}.")
    return mdp


def _codes(*columns: pa.Array) -> tuple[list[str], list[Ints]]:
    """As `number_labels`, with only the distinct labels made into Python strings."""
    encoded = [column.dictionary_encode() for column in columns]
    labels, codes = number_labels(*(column.dictionary.to_pylist() for column in encoded))
    return labels, [code[column.indices.to_numpy()] for code, column in zip(codes, encoded, strict=True)]


def _not_an_mdp(missing: str, names: list[str]) -> InputError:
    return InputError(
        "not_an_mdp",
        f"The file has no {missing!r}; it has {names[:20]}. Give a table with the columns state, next_state, "
        "probability and reward; a square matrix whose rows and columns have the same labels; a Gymnasium `P`; "
        "pymdptoolbox's `P` and `R`; or QuantEcon's `R` and `Q`.",
    )
