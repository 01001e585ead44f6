"""Where shards are kept, and where functions of them run: on this process's threads, or on a Dask cluster."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal, TypeVar

from pyarrow import fs

from kbb.errors import InputError
from kbb.report import Headway, OnHeadway
from kbb.threads import budget

R = TypeVar("R")

SHARD_ROWS = 250_000
AT_ONCE = 2  # shards in this process's memory: one is read while the other's sums use every core
CONNECT_SECONDS = 30


@dataclass(frozen=True)
class Workplace:
    scheduler: Any = None  # a Dask scheduler's address, or a `distributed.Client`
    scratch: str | PathLike[str] | None = None  # a folder or a URI, which a cluster's workers must also reach
    shard_rows: int = SHARD_ROWS
    on_headway: OnHeadway | None = None

    def __post_init__(self) -> None:
        if self.shard_rows < 1000:
            raise InputError("invalid_request", f"`shard_rows` is {self.shard_rows}. Give 1,000 or more.")

    @contextmanager
    def folder(self) -> Iterator[tuple[fs.FileSystem, str]]:
        """A new folder that is removed afterwards."""
        location = str(self.scratch or gettempdir())
        files, root = fs.FileSystem.from_uri(location if "://" in location else Path(location).resolve())
        path = f"{root.rstrip('/')}/kbb-shards-{secrets.token_hex(8)}"
        if self.scratch is None:  # other users can list the system's temporary folder
            Path(path).mkdir(mode=0o700)
        files.create_dir(path)
        try:
            yield files, path
        finally:
            with suppress(FileNotFoundError):
                files.delete_dir(path)

    def map(
        self, work: Callable[[int], R], shards: range, total: int, stage: Literal["checking", "fitting"]
    ) -> Iterator[R]:
        """`work` on each of the `shards`, of a `total`. On a cluster, results come in any order."""
        self.report(Headway(stage=stage, done=shards.start, total=total))
        results = _here(work, shards) if self.scheduler is None else _on_cluster(work, shards, self.scheduler)
        with closing(results):  # type: ignore[type-var]
            for done, result in enumerate(results, shards.start + 1):
                self.report(Headway(stage=stage, done=done, total=total))
                yield result

    def report(self, headway: Headway) -> None:
        if self.on_headway:
            self.on_headway(headway)


def _here(work: Callable[[int], R], shards: range) -> Iterator[R]:
    with ThreadPoolExecutor(min(AT_ONCE, budget())) as pool:
        yield from pool.map(work, shards)


def _on_cluster(work: Callable[[int], R], shards: range, scheduler: Any) -> Iterator[R]:
    """Dask runs a lost worker's tasks again, and drops those of a client that has gone."""
    with _client(scheduler) as client:
        from distributed import as_completed

        shared = client.submit(_itself, work, pure=False)  # sent once, and unlike scattered data it survives a loss
        waiting = {client.submit(_apply, shared, shard, pure=False) for shard in shards}
        try:
            for future in as_completed(waiting, loop=client.loop):
                yield future.result()
                waiting.remove(future)
                future.release()
        finally:
            client.cancel([*waiting, shared])


def _itself(work: Callable[[int], R]) -> Callable[[int], R]:
    return work


def _apply(work: Callable[[int], R], shard: int) -> R:
    return work(shard)


@contextmanager
def _client(scheduler: Any) -> Iterator[Any]:
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except ImportError:
        raise InputError("no_dask", "A scheduler needs Dask. In a clone of kbb, run `pip install '.[dask]'`.") from None
    except (OSError, ValueError) as error:
        detail = f"No Dask scheduler answers at {scheduler!r} ({error}). Start one, or leave the scheduler out."
        raise InputError("no_scheduler", detail) from error
    with client:
        yield client
