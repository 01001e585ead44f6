"""Slow results kept on disk, in the folder that BENCHMARK_CACHE names, or else in .benchmarks."""

import hashlib
import inspect
import os
import pickle
from functools import wraps
from pathlib import Path

from filelock import FileLock


def cached(work):
    """Keep what `work(problem, ...)` returns, until the source of `work`'s module or of the problem's family changes.

    After a change to other code that a result depends on, delete the folder.
    """

    @wraps(work)
    def recall(problem, *arguments):
        sources = map(inspect.getsource, (inspect.getmodule(work), *type(problem).__mro__[:-1]))
        digest = hashlib.sha256("".join(sources).encode()).hexdigest()[:12]
        folder = Path(os.environ.get("BENCHMARK_CACHE", Path(__file__).parents[1] / ".benchmarks"))
        file = folder / "-".join(map(str, (work.__name__, problem, *arguments, digest)))
        with FileLock(f"{file}.lock"):
            if not file.exists():
                (draft := file.with_suffix(".draft")).write_bytes(pickle.dumps(work(problem, *arguments)))
                draft.replace(file)
            return pickle.loads(file.read_bytes())

    return recall
