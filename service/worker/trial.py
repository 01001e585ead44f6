"""Finding out, before a worker takes any job, whether its processes could run one."""

from __future__ import annotations

import importlib
from contextlib import closing

from kbb.errors import InputError
from service.processes.child import Child

REMEDY = "It needs the OpenMP runtime: on macOS, run `brew install libomp`. If that is there, install XGBoost again."


def try_out() -> None:
    """Return once a job would start without delay, or else say what it lacks."""
    with closing(Child(threads=1)) as child:
        child.run(_load_xgboost)
        child.receive(None).result()


def _load_xgboost(report: object) -> None:
    try:
        importlib.import_module("xgboost")
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError("no_xgboost", f"No job can run, as XGBoost does not load. {REMEDY} ({cause:.1000})") from None
