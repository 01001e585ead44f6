"""Local folders for unfinished files. What a killed process leaves in them is cleared by the next."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def folder_in(parent: Path, prefix: str = "") -> Iterator[Path]:
    """A private folder that is removed afterwards. Its lock tells `sweep` that the owner is alive."""
    folder = parent / f"{prefix}{secrets.token_hex(8)}"
    with _owning(folder):
        folder.mkdir(0o700)
        yield folder


def sweep(parent: Path, prefix: str = "") -> None:
    """Remove the folders of processes that were killed."""
    for folder in parent.glob(f"{prefix}*/"):
        with suppress(Timeout), _owning(folder):
            pass


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    lock = folder.with_name(f"{folder.name}.lock")
    with FileLock(lock, timeout=0, thread_local=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)


def move_durably(source: Path, destination: Path) -> None:
    """On return the file is whole at its new place, and would survive a power cut."""
    _sync(source)
    shutil.move(source, destination)
    _sync(destination)  # in case it was copied to another disk
    _sync(destination.parent)


def make_folder_durably(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
