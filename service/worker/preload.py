"""The worker's fork server imports this module, and with it all that a job will need."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import suppress

import kbb
from kbb import threads
from service.processes.importing import for_good

UNNEEDED = {"kbb.models.plots"}  # no job draws, and matplotlib is slow to import


def _names() -> Iterator[str]:
    yield "xgboost"
    yield "pandas"  # Arrow imports it, if it is installed, on first making a NumPy array
    # Solvers are imported on first use. Walking a package imports it, which may fail as the others may.
    found = pkgutil.walk_packages(kbb.__path__, "kbb.", onerror=lambda name: None)
    yield from (module.name for module in found if module.name not in UNNEEDED)
    yield "service.jobs.tasks"


with for_good():
    for name in _names():
        with suppress(Exception):  # it fails again where it is needed, and is reported from there
            importlib.import_module(name)
threads.budget()  # finds the libraries' thread pools, once
