"""Policy evaluation from logged transitions or an MDP spec.

    model = kbb.evaluate(frame, gamma=0.98, state=["engagement", "plan"], reward="revenue", episode="customer")
    model.predict([{"engagement": 0.7, "plan": "plus"}]).values

Names are imported when they are first used, so that `import kbb` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kbb import examples
    from kbb.errors import InputError
    from kbb.functions.predictor import Prediction
    from kbb.interface import check, evaluate, propose
    from kbb.models.model import Model, load

__all__ = ["InputError", "Model", "Prediction", "check", "evaluate", "examples", "load", "propose"]

_HOMES = {
    "InputError": "errors",
    "Model": "models.model",
    "Prediction": "functions.predictor",
    "check": "interface",
    "evaluate": "interface",
    "load": "models.model",
    "propose": "interface",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"kbb.{_HOMES[name]}"), name)
    if name == "examples":
        return import_module(f"kbb.{name}")
    raise AttributeError(f"module 'kbb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
