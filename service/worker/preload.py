"""The worker's fork server imports this module, and with it all that a job will need."""

import importlib
import pkgutil
from contextlib import suppress

import kbb
from kbb import threads

PRELOADED = [
    "xgboost",
    "pandas",  # Arrow imports it, if it is installed, on first making a NumPy array
    # Solvers are imported on first use. Walking a package imports it, which may fail as the others may.
    *(module.name for module in pkgutil.walk_packages(kbb.__path__, "kbb.", onerror=lambda name: None)),
    "service.jobs.tasks",
]

for name in PRELOADED:
    with suppress(Exception):  # it fails again where it is needed, and is reported from there
        importlib.import_module(name)
threads.budget()  # finds the libraries' thread pools, once
