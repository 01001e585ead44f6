"""RLlib's offline data: JSON lines that each hold a batch of parallel lists, or Parquet with the same names."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kbb.errors import InputError
from kbb.tables.info import Parsing
from kbb.tables.readers import steps
from kbb.tables.readers.source import Source

# Each column's names in RLlib, the newer first.
_COLUMNS = {
    "episode": ("eps_id",),
    "step": ("t",),
    "obs": ("obs",),
    "action": ("actions",),
    "reward": ("rewards",),
    "terminal": ("terminateds", "dones"),
    "truncated": ("truncateds",),
    "next_obs": ("new_obs",),
    steps.PROBABILITY: ("action_prob",),
}
_AGENT_COLUMNS = ("agent_index", "agent_id")
_JSON_BATCH = re.compile(r'"type"\s*:\s*"(Sample|MultiAgent)Batch"')
# The start of an LZ4 frame, as it is and in base64.
_PACKED = (b"\x04\x22\x4d\x18", b"BCJNG")


def is_json_batch(text: str) -> bool:
    return bool(_JSON_BATCH.search(text))


def is_parquet_log(schema: pa.Schema) -> bool:
    if schema.names == ["item"] and schema.types[0] in (pa.binary(), pa.large_binary()):
        raise InputError(
            "unsupported_format",
            "The file holds RLlib episodes as msgpack in its one column, 'item', which is not read. Record them "
            "again with output_write_episodes=False and output_compress_columns=[].",
        )
    return set(schema.names) >= {"obs", "new_obs", "actions", "rewards", "eps_id"}


def read_lines(lines: Iterable[dict[str, Any]], parsing: Parsing) -> Source:
    parsing.format = "rllib"
    return steps.as_source(_line_tables(lines), parsing)


def read_columns(batches: Iterable[pa.Table]) -> Source:
    tables = (_steps(dict(zip(batch.column_names, batch.columns, strict=True))) for batch in batches)
    return steps.as_source(tables, Parsing(format="rllib"))


def _line_tables(lines: Iterable[dict[str, Any]]) -> Iterator[pa.Table]:
    policies: set[str] = set()
    for line in lines:
        batches = line.get("policy_batches", {"default_policy": line})
        policies |= batches.keys()
        if len(policies) > 1:
            raise InputError(
                "several_policies",
                f"The log mixes the policies {sorted(policies)}, which have no value in common. "
                "Write each policy's batches to a file of its own.",
            )
        yield from map(_steps, batches.values())


def _steps(batch: Mapping[str, Any]) -> pa.Table:
    columns = {}
    for column, names in _COLUMNS.items():
        if name := next((name for name in names if name in batch), None):
            _refuse_pickle(name, batch[name])
            columns[column] = _column(batch[name])
    if steps.PROBABILITY not in columns and "action_logp" in batch:
        columns[steps.PROBABILITY] = pc.exp(_column(batch["action_logp"]).cast(pa.float64()))
    if "episode" in columns:
        # Agents share an episode's id, but each has its own path through it.
        ids = [columns["episode"], *(_column(batch[name]) for name in _AGENT_COLUMNS if name in batch)]
        texts = [part.cast(pa.string()) for part in ids]
        columns["episode"] = pc.binary_join_element_wise(*texts, "/", null_handling="skip")
    steps.check_aligned("a batch", columns)
    return pa.table(columns)


def _column(values: Sequence[Any] | pa.ChunkedArray) -> pa.ChunkedArray:
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _refuse_pickle(name: str, values: Any) -> None:
    first = values if isinstance(values, str) or not len(values) else _column(values[:1])[0].as_py()
    if isinstance(first, str | bytes) and (first.encode() if isinstance(first, str) else first).startswith(_PACKED):
        raise InputError(
            "pickle_refused",
            f"RLlib stored {name!r} as a compressed pickle, which could run code and is never opened. "
            "Record the data again with output_compress_columns=[].",
        )
