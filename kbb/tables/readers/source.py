"""What every reader takes and gives."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from kbb.errors import InputError
from kbb.tables.info import Hints, Parsing
from kbb.tables.options import ReadLimits, ReadOptions

BATCH_BYTES = 16 * 2**20
# For readers that hold a batch as Python objects first.
BATCH_CELLS = 400_000


@dataclass(frozen=True)
class Upload:
    """A file to read. `name` is what its owner called it, and `scratch` a folder that lasts until it is read."""

    path: Path
    name: str
    options: ReadOptions
    limits: ReadLimits
    scratch: Path


@dataclass
class Source:
    """A file's rows, a batch at a time. The other fields are complete once the batches have been read."""

    batches: Iterable[pa.Table]
    parsing: Parsing
    hints: Hints = field(default_factory=dict)
    # Names that the reader made up for columns that had none.
    unnamed: set[str] = field(default_factory=set)


def gathered(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[pa.Table]:
    """Small batches joined, so that the work per batch is spread over many rows."""
    held, size = [], 0
    for batch in batches:
        held.append(pa.table(batch) if isinstance(batch, pa.RecordBatch) else batch)
        size += batch.nbytes
        if size >= BATCH_BYTES:
            yield pa.concat_tables(held, promote_options="permissive")
            held, size = [], 0
    if held:
        yield pa.concat_tables(held, promote_options="permissive")


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    """Report a parser's failure as the file's fault.

    The parsers raise nearly every type of error on a damaged file, so it is the machine's own
    faults that are listed and let through.
    """
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        detail = f"{name!r} is damaged, cut short or not in a known format ({str(error)[:200]}). Export it again."
        raise InputError("unreadable_file", detail) from error
