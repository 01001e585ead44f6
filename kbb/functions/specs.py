"""Value functions and policies of specs, as saved models hold them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Decision
from kbb.functions.choosers import certain
from kbb.functions.parts import part


def _rows(states: Floats) -> Ints:
    """Each encoded state's row in a table whose last row serves unknown states."""
    return np.where(np.isnan(states[:, 0]), -1, states[:, 0]).astype(np.intp)


@part("spec.values")
@dataclass(frozen=True)
class StateValues:
    """Q by state. An unknown state has the mean value."""

    table: Floats  # (S + 1, A), with -inf for a forbidden action
    errors: Floats  # (S + 1,) the standard errors of V

    @classmethod
    def of(cls, q: Floats, values: Floats, errors: Floats | None = None) -> StateValues:
        """From Q, (S, A), and V and its standard errors, (S,)."""
        errors = np.zeros(len(values)) if errors is None else errors
        return cls(np.vstack([q, np.full(q.shape[1], values.mean())]), np.append(errors, values.std()))

    def q(self, states: Floats) -> Floats:
        return self.table[_rows(states)]

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return self.errors[_rows(states)]


@part("spec.actions")
@dataclass(frozen=True)
class StateActions:
    """An action for each state. The spec has already ruled out the forbidden ones.

    Its decisions reach only as far as the last action that it ever takes.
    """

    actions: Ints  # (S,)

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        return certain(self.actions[_rows(states)], int(self.actions.max()) + 1)


@part("spec.quadratic")
@dataclass(frozen=True)
class QuadraticValue:
    """V(x) = z' form z + offset, where z is x, or `straighten(x)` if the system is `bent`."""

    form: Floats  # (d, d)
    offset: float
    bent: bool

    def q(self, states: Floats) -> Floats:
        states = np.nan_to_num(states.astype(float))
        return quadratic(straighten(states) if self.bent else states, self.form)[:, None] + self.offset

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return np.zeros(len(states))


def quadratic(states: Floats, form: Floats) -> Floats:
    """(k,) x' form x for each row x."""
    return np.einsum("kd,kd->k", states @ form, states)


def straighten(x: Floats) -> Floats:
    """The coordinates, (k, 3), in which the paper's nonlinear system is linear."""
    return np.column_stack([x[:, 0] - x[:, 1] ** 2, x[:, 1], x[:, 2] - x[:, 0] ** 2])


def bend(z: Floats) -> Floats:
    """The inverse of `straighten`."""
    first = z[:, 0] + z[:, 1] ** 2
    return np.column_stack([first, z[:, 1], z[:, 2] + first**2])
