"""Programs that some tests need, and that a machine with only Python may lack."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def tool(*names):
    """The path of the first of these programs that is installed. Without any, the test skips."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def environment(**variables):
    """For a child process: this virtual environment first on the PATH, and none of the caller's kbb settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("KBB_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return inherited | {"PATH": path, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} | variables
