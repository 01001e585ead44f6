"""Adding a constant to a value function of any kind."""

from __future__ import annotations

from dataclasses import replace

from kbb.core.results import ValueFunction
from kbb.functions.finite import TableValues
from kbb.functions.values import LinearValue, TreeValue


def raised(value: ValueFunction, amount: float) -> ValueFunction:
    """A fitted value function plus a constant."""
    if isinstance(value, TableValues):
        return replace(value, table=value.table + amount)
    if isinstance(value, TreeValue):
        leaves = value.trees.leaves + amount / len(value.trees.leaves)
        return replace(value, trees=replace(value.trees, leaves=leaves))
    assert isinstance(value, LinearValue)
    weights = value.mean.smooth_weights.copy()
    weights[0] += amount  # the constant's
    return replace(value, mean=replace(value.mean, smooth_weights=weights))
