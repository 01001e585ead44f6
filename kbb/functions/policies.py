"""Policies as a model keeps them. The same object fills in a fit's target and weights Q in a prediction."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Chooser, Decision, ValueFunction
from kbb.errors import InputError
from kbb.functions.choosers import greedy
from kbb.functions.lookup import RowIndex
from kbb.functions.parts import part
from kbb.functions.sources import Source, refuse_any
from kbb.question import PROBABILITY_SLACK
from kbb.tables import label

if TYPE_CHECKING:
    from kbb.functions.encoding import Encoding


class Rule(Protocol):
    """A policy over labelled actions."""

    @property
    def inputs(self) -> list[str]:
        """The columns that it reads beside the state."""

    def probabilities(self, source: Source, states: Floats) -> Floats:
        """(k, n_actions) at the states of `source`, which `states` holds encoded."""


class PolicyError(InputError):
    """A policy that cannot be evaluated on this log."""


def never_logged(action: str | None, logged: list[str]) -> PolicyError:
    shown = ", ".join(map(repr, logged[:20])) + (" and others" if len(logged) > 20 else "")
    return PolicyError(
        "action_never_logged",
        f"The policy takes action {action!r}, which the log never shows, so the log cannot tell what it earns. "
        f"Keep to the logged actions: {shown}.",
    )


@part("permissions")
@dataclass(frozen=True)
class Permissions:
    """For each action, the column that says where it is allowed, or None if it always is."""

    columns: list[str | None]

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.columns if name]

    def read(self, source: Source) -> Flags | None:
        """(k, n_actions), or None where nothing is ever forbidden."""
        if not self.inputs:
            return None
        always = np.ones(len(source), bool)
        allowed = np.column_stack([source.flags(name) if name else always for name in self.columns])
        refuse_any(~np.any(allowed, axis=1), source, "nothing_allowed", "allows no logged action. Allow at least one.")
        return allowed


@part("policy.fixed")
@dataclass(frozen=True)
class Fixed:
    """The same probabilities everywhere, shared out among the allowed actions."""

    weights: Floats  # (n_actions,)
    permissions: Permissions | None = None

    @property
    def inputs(self) -> list[str]:
        return self.permissions.inputs if self.permissions else []

    def probabilities(self, source: Source, states: Floats) -> Floats:
        allowed = self.permissions.read(source) if self.permissions else None
        weights = np.tile(self.weights, (len(states), 1)) if allowed is None else allowed * self.weights
        return weights / weights.sum(axis=1, keepdims=True)


@part("policy.probability_columns")
@dataclass(frozen=True)
class ProbabilityColumns:
    """Each action's probability is in a column. An action without one is never taken."""

    columns: dict[str, str]
    actions: list[str]

    @property
    def inputs(self) -> list[str]:
        return list(self.columns.values())

    def probabilities(self, source: Source, states: Floats) -> Floats:
        given = source.numbers(self.inputs)
        totals = given @ np.ones(len(self.columns))
        if not (np.abs(totals - 1) <= PROBABILITY_SLACK).all() or (given < 0).any():
            self._explain(source, given, totals)
        probabilities = np.zeros((len(given), len(self.actions)))
        for action, column in zip(self.columns, given.T, strict=True):
            if action in self.actions:
                probabilities[:, self.actions.index(action)] = column / totals
            elif column.any():
                raise never_logged(action, self.actions)
        return probabilities

    def _explain(self, source: Source, given: Floats, totals: Floats) -> None:
        for name, column in zip(self.inputs, given.T, strict=True):
            problem = f"has an empty or negative {name!r}. Give the policy's probability there, from 0 to 1."
            refuse_any(~(column >= 0), source, "bad_probability", problem)
        off = np.abs(totals - 1) > PROBABILITY_SLACK
        problem = f"has probabilities {self.inputs} that sum to {totals[off][0]:g}. They must sum to 1."
        refuse_any(off, source, "bad_probability", problem)


@part("policy.action_column")
@dataclass(frozen=True)
class ActionColumn:
    """The action to take is in a column."""

    column: str
    actions: list[str]

    @property
    def inputs(self) -> list[str]:
        return [self.column]

    def probabilities(self, source: Source, states: Floats) -> Floats:
        distinct, indices = source.labels(self.column)
        if None in distinct:
            problem = f"has no {self.column!r}. Give the action that the policy would take there."
            refuse_any(indices == distinct.index(None), source, "missing_action", problem)
        return _one_hot(distinct, indices, self.actions)


@part("policy.state_table")
@dataclass(frozen=True)
class StateTable:
    """Probabilities by state. A state that is not listed, and so is out of support, takes each action equally."""

    states: Floats  # (s, d) encoded
    table: Floats  # (s, n_actions)

    @property
    def inputs(self) -> list[str]:
        return []

    @cached_property
    def index(self) -> RowIndex:
        return RowIndex(self.states)

    def probabilities(self, source: Source, states: Floats) -> Floats:
        at = self.index.find(states)
        return np.where(at[:, None] < 0, 1 / self.table.shape[1], self.table[at])


@part("policy.learned")
@dataclass(frozen=True)
class Learned:
    """The policy that a search for the best one found."""

    chooser: Chooser
    n_actions: int
    permissions: Permissions | None = None

    @property
    def inputs(self) -> list[str]:
        return self.permissions.inputs if self.permissions else []

    def decide(self, source: Source, states: Floats) -> Decision:
        decision = self.chooser.decide(states, self.permissions.read(source) if self.permissions else None)
        untaken = self.n_actions - decision.probabilities.shape[1]
        return (
            decision._replace(probabilities=np.pad(decision.probabilities, ((0, 0), (0, untaken))))
            if untaken
            else decision
        )

    def probabilities(self, source: Source, states: Floats) -> Floats:
        return self.decide(source, states).probabilities


@part("chooser.largest_q")
@dataclass(frozen=True)
class LargestQ:
    """Takes the allowed action with the largest Q."""

    value: ValueFunction

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        q = self.value.q(states)
        return greedy(np.where(np.isfinite(q), q, -np.inf), allowed)


@part("policy.borrowed")
@dataclass(frozen=True)
class Borrowed:
    """An earlier model's choices. It carries that model's encoding and chooser, so it outlives the model."""

    encoding: Encoding
    chooser: Chooser
    permissions: Permissions  # by the earlier model's actions
    actions: list[str]

    @property
    def inputs(self) -> list[str]:
        return self.encoding.names + self.permissions.inputs

    def probabilities(self, source: Source, states: Floats) -> Floats:
        earlier = self.chooser.decide(self.encoding.encode(source), self.permissions.read(source)).probabilities
        taken = np.flatnonzero(earlier.any(axis=0))
        return earlier[:, taken] @ _one_hot(list(self.encoding.actions), taken, self.actions)


@part("policy.control")
@dataclass(frozen=True)
class Control:
    """A policy over continuous actions: the columns that hold them, or else one constant vector."""

    inputs: list[str]
    constant: list[float]

    def controls(self, source: Source) -> Floats:
        """(k, c) the action at each state."""
        if not self.inputs:
            return np.tile(self.constant, (len(source), 1))
        given = source.numbers(self.inputs)
        problem = f"has an empty cell in {self.inputs}. Give the action that the policy would take there."
        refuse_any(np.any(np.isnan(given), axis=1), source, "missing_action", problem)
        return given


def probability_table(
    rows: Sequence[Mapping[str, float]], actions: list[str], lacking: Callable[[str], Exception]
) -> Floats:
    """(len(rows), n_actions) from a `table` policy's rows. `lacking` makes the error for an unknown action."""
    table, code_of = np.zeros((len(rows), len(actions))), {action: code for code, action in enumerate(actions)}
    for at, action, share in (
        (at, label(key), share) for at, row in enumerate(rows) for key, share in row.items() if share
    ):
        if action not in code_of:
            raise lacking(action)
        table[at, code_of[action]] += share
    return table


def _one_hot(labels: list[str | None], indices: Ints, actions: list[str]) -> Floats:
    code_of = {action: code for code, action in enumerate(actions)}
    codes = np.array([code_of.get(text or "", -1) for text in labels], np.intp)[indices]
    if (codes < 0).any():
        raise never_logged(labels[indices[codes.argmin()]], actions)
    return (codes[:, None] == np.arange(len(actions))).astype(float)
