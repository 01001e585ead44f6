"""Minari datasets: HDF5 alone or zipped, and zipped folders of Arrow or Parquet episodes."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kbb.errors import InputError
from kbb.tables.info import Parsing
from kbb.tables.nesting import member_name
from kbb.tables.options import ReadLimits
from kbb.tables.readers import archives, columnar, json_text, steps
from kbb.tables.readers.source import Source, Upload

_EPISODE_GROUP = re.compile(r"episode_(\d+)")
_HDF5_MEMBER = re.compile(r"(.*/)?main_data\.hdf5")
_EPISODE_MEMBER = re.compile(r"(.*/)?(\d+)/[^/]+\.(arrow|parquet)")
_ARRAYS = ("observations", "actions", "rewards", "terminations", "truncations")


def is_hdf5_log(names: Iterable[str]) -> bool:
    return any(map(_EPISODE_GROUP.fullmatch, names))


def is_zipped_log(archive: zipfile.ZipFile, names: list[str]) -> bool:
    """A warehouse's parts may lie in numbered folders too, such as 2024/01, but have other columns."""
    if not (episode := next(filter(_EPISODE_MEMBER.fullmatch, names), None)):
        return any(map(_HDF5_MEMBER.fullmatch, names))
    with archive.open(episode) as file:
        if episode.endswith(".parquet"):
            return set(_ARRAYS) <= set(pq.read_schema(file).names)
        return b"truncations" in file.read(2**20)  # an Arrow file begins with its schema


def hdf5_episodes(file: Mapping[str, Any], limits: ReadLimits) -> Iterator[pa.Table]:
    numbered = sorted((int(found[1]), name) for name in file if (found := _EPISODE_GROUP.fullmatch(name)))
    for number, name in numbered:
        group = file[name]
        yield _episode(number, *(steps.load(group[array], limits) for array in _ARRAYS))


def read_zipped(upload: Upload, names: list[str]) -> Source:
    matched = [found for name in names if (found := _HDF5_MEMBER.fullmatch(name) or _EPISODE_MEMBER.fullmatch(name))]
    folders = sorted({found[1] or "" for found in matched})
    if len(folders) > 1:
        raise InputError(
            "not_a_table", f"The archive holds several Minari datasets, {folders[:10]}. Zip one by itself."
        )
    labels: list[str] = []
    with zipfile.ZipFile(upload.path) as archive:
        if (name := f"{folders[0]}metadata.json") in names:
            metadata = json_text.read_json(archives.unpack(archive.open(name), upload), upload.limits)
            labels += _discrete("obs", json.loads(metadata.get("observation_space", "{}")))
    return steps.as_source(_zipped_episodes(upload, matched), Parsing(format="minari"), labels)


def _discrete(name: str, space: dict[str, Any]) -> Iterator[str]:
    """The columns of a Gymnasium space whose integers are labels."""
    if space.get("type") in ("Discrete", "MultiDiscrete", "MultiBinary"):
        yield name
    parts = space.get("subspaces", ())
    for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
        yield from _discrete(member_name(name, key), part)


def _zipped_episodes(upload: Upload, members: list[re.Match[str]]) -> Iterator[pa.Table]:
    from kbb.tables.readers import hdf5  # slow to import, and few tables need it

    files = defaultdict(list)
    with zipfile.ZipFile(upload.path) as archive:
        for member in members:
            if member.re is _HDF5_MEMBER:
                with hdf5.open_checked(archives.unpack(archive.open(member[0]), upload), upload.limits) as file:
                    yield from hdf5_episodes(file, upload.limits)
            else:
                files[int(member[2])].append(member[0])
        for number, names in sorted(files.items()):
            # Parts are numbered without padding, so a shorter name comes first.
            parts = sorted(names, key=lambda name: (len(name), name))
            rows = pa.concat_tables(batch for name in parts for batch in _batches(archive, name, upload.limits))
            observations, *others = (rows[array].combine_chunks() for array in _ARRAYS)
            # The last row is padding that carries only the final observation.
            yield _episode(number, observations, *(column[:-1] for column in others))


def _batches(archive: zipfile.ZipFile, name: str, limits: ReadLimits) -> Iterator[pa.Table]:
    limits.check("memory_bytes", archive.getinfo(name).file_size, "The size in bytes of one episode")
    read = columnar.parquet_batches if name.endswith(".parquet") else columnar.arrow_batches
    return read(pa.BufferReader(archive.read(name)), limits)


def _episode(
    number: int, observations: pa.Array, actions: pa.Array, rewards: pa.Array, ends: pa.Array, cuts: pa.Array
) -> pa.Table:
    """N + 1 observations and N of the rest, as N pairs."""
    return steps.episode(
        number,
        obs=observations[:-1],
        action=steps.single(actions),
        reward=steps.single(rewards).cast(pa.float64(), safe=False),
        terminal=steps.single(ends),
        truncated=steps.single(cuts),
        next_obs=observations[1:],
    )
