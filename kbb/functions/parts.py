"""The registry of what a saved model may be built from.

A part is a dataclass whose fields are arrays, JSON values, other parts, or lists of those. A file names its parts,
and only these names resolve, so loading a model never imports or runs anything that the file chooses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PARTS: dict[str, type] = {}


def part(name: str) -> Callable[[type[T]], type[T]]:
    """Register a dataclass under the name that it has in saved models. Its fields are part of the file format."""

    def register(cls: type[T]) -> type[T]:
        PARTS[name] = cls
        return cls

    return register
