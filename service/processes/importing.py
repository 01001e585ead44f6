"""Importing without the garbage collector, which would spend a fifth of a process's start on what is never freed."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def for_good() -> Iterator[None]:
    """No collection runs during the block, and no later one looks at what it made."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
