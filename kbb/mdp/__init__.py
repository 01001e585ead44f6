"""MDP specs: building them, solving them exactly, and sampling them.

The names below load on first use. The solvers for datasets import `kbb.core.chain`, and `solve` imports them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kbb.mdp.base import Mdp
    from kbb.mdp.building import build, load
    from kbb.mdp.importing import import_file
    from kbb.mdp.logs import sample_table
    from kbb.mdp.solving import check, solve

__all__ = ["Mdp", "build", "check", "import_file", "load", "sample_table", "solve"]

_MODULES = {
    "Mdp": "base",
    "build": "building",
    "check": "solving",
    "import_file": "importing",
    "load": "building",
    "sample_table": "logs",
    "solve": "solving",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
