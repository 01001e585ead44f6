"""Policies that people write: a list of rules, or a Python function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Decision
from kbb.errors import InputError
from kbb.functions.choosers import certain, greedy
from kbb.functions.encoding import Feature
from kbb.functions.parts import part
from kbb.functions.policies import ActionColumn, Permissions, ProbabilityColumns, Rule
from kbb.functions.sources import Rows, Source
from kbb.functions.trees import Trees
from kbb.question import RulesPolicy
from kbb.tables import label, number, read


@part("condition")
@dataclass(frozen=True)
class Condition:
    """A test of one column of a matrix. NaN fails it."""

    column: int
    at_least: float | None = None
    below: float | None = None
    among: list[int] | None = None  # a category's codes

    def holds(self, x: Floats) -> Flags:
        cells = x[:, self.column]
        if self.among is not None:
            return np.isin(cells, self.among)
        low, high = -np.inf if self.at_least is None else self.at_least, np.inf if self.below is None else self.below
        return (cells >= low) & (cells < high)


@part("chooser.rules")
@dataclass(frozen=True)
class RuleList:
    """The first rule whose conditions hold, and whose action is allowed, decides. The last has no conditions.

    Where no rule's action is allowed, the allowed ones are taken equally.
    """

    conditions: list[list[Condition]]
    choices: Flags  # (rules, n_actions) each rule's action

    @classmethod
    def of(cls, conditions: list[list[Condition]], actions: list[int], n_actions: int) -> RuleList:
        return cls(conditions, np.array(actions)[:, None] == np.arange(n_actions))

    def first(self, x: Floats, allowed: Flags | None = None) -> Ints:
        """(k,) the rule that decides, or -1."""
        deciding = np.full(len(x), -1)
        for at, (conditions, action) in enumerate(zip(self.conditions, self.choices.argmax(axis=1), strict=True)):
            applies = (deciding < 0) if allowed is None else (deciding < 0) & allowed[:, action]
            for condition in conditions:
                applies &= condition.holds(x)
            deciding[applies] = at
        return deciding

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        deciding = self.first(states, allowed)
        decision = certain(self.choices.argmax(axis=1)[deciding], self.choices.shape[1])
        if allowed is not None:
            free = allowed[deciding < 0]
            decision.probabilities[deciding < 0] = free / free.sum(axis=1, keepdims=True)
        return decision


@part("policy.rules")
@dataclass(frozen=True)
class Written:
    """Rules that test a table's own cells, so that a threshold is exact and a column need not be in the state."""

    columns: list[Feature]  # what each condition reads, with the labels that it lists
    rules: RuleList
    permissions: Permissions

    @classmethod
    def of(
        cls, policy: RulesPolicy, actions: list[str], permissions: Permissions, lacking: Callable[[str], Exception]
    ) -> Written:
        """`lacking` makes the error for an action that is not among `actions`."""
        columns: list[Feature] = []

        def condition(name: str, test: Any) -> Condition:
            listed = [None if cell is None else label(cell) for cell in test] if isinstance(test, list) else None
            if (column := Feature(name, listed)) not in columns:
                columns.append(column)
            tests = test if listed is None else {"among": list(range(len(listed)))}
            return Condition(columns.index(column), **tests)

        conditions = [[condition(*each) for each in rule.when.items()] for rule in policy.rules]
        taken = [label(action) for action in (*(rule.action for rule in policy.rules), policy.otherwise)]
        if strays := [action for action in taken if action not in actions]:
            raise lacking(strays[0])
        return cls(columns, RuleList.of([*conditions, []], list(map(actions.index, taken)), len(actions)), permissions)

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys([*(column.name for column in self.columns), *self.permissions.inputs]))

    def probabilities(self, source: Source, states: Floats) -> Floats:
        return self.rules.decide(self.cells(source), self.permissions.read(source)).probabilities

    def cells(self, source: Source) -> Floats:
        """(k, len(columns)) numbers, and the codes of listed labels."""
        cells = np.empty((len(source), len(self.columns)))
        for column, out in zip(self.columns, cells.T, strict=True):
            if column.labels is None:
                out[:] = source.numbers([column.name])[:, 0]
            else:
                distinct, indices = source.labels(column.name)
                out[:] = column.codes(distinct)[indices]
        return cells


@part("policy.imitation")
@dataclass(frozen=True)
class Imitation:
    """Trees that were fitted to a policy's probabilities."""

    trees: Trees  # one output for each action
    certain: bool  # whether that policy never mixed actions

    @property
    def inputs(self) -> list[str]:
        return []

    def probabilities(self, source: Source, states: Floats) -> Floats:
        shares = np.maximum(self.trees(states), 1e-9).astype(float)
        return greedy(shares, None).probabilities if self.certain else shares / shares.sum(axis=1, keepdims=True)


@part("policy.function")
@dataclass
class Called:
    """A Python function of a table of states. A file holds no code, so a loaded model has only the `stand_in`."""

    features: list[Feature]
    kinds: list[str]  # of each column's cells in the table: a category may hold numbers or flags
    actions: list[str]
    stand_in: Rule | None = None
    call: Callable[[pa.Table], Any] | None = field(default=None, init=False)

    @property
    def inputs(self) -> list[str]:
        return []

    def probabilities(self, source: Source, states: Floats) -> Floats:
        if self.call is None:
            assert self.stand_in is not None
            return self.stand_in.probabilities(source, states)
        columns = zip(self.features, self.kinds, strict=True)
        answer = self.call(pa.table({feature.name: _cells(source, feature, kind) for feature, kind in columns}))
        return probabilities_in(answer, self.actions, states)


def _cells(source: Source, feature: Feature, kind: str) -> pa.Array:
    if feature.labels is None:
        return pa.array(source.numbers([feature.name])[:, 0])
    distinct, indices = source.labels(feature.name)
    typed: Any = {"number": lambda text: int(text) if text.isdecimal() else number(text), "flag": number}.get(kind, str)
    cells = pa.array([None if text is None else typed(text) for text in distinct])
    return (cells.cast(pa.bool_()) if kind == "flag" else cells).take(indices)


def probabilities_in(answer: Any, actions: list[str], states: Floats) -> Floats:
    """(k, n_actions) from a function's actions, (k,), its probabilities, (k, n_actions), or those by action."""
    rule: Rule
    if isinstance(answer, pa.Table | Mapping) or hasattr(answer, "columns"):
        names = answer.column_names if isinstance(answer, pa.Table) else getattr(answer, "columns", answer)
        columns = {label(name): np.asarray(answer[name]) for name in names}
    else:
        cells = np.asarray(answer)
        by_action = cells.ndim == 2 and cells.shape[1] == len(actions)
        columns = dict(zip(actions, cells.T, strict=True)) if by_action else {"": cells}
    if not columns or any(cells.shape != (len(states),) for cells in columns.values()):
        raise InputError(
            "bad_policy",
            f"The policy's function must give an action for each of the {len(states):,} states of its table, or a "
            f"column of probabilities for each of {actions[:20]}.",
        )
    if "" in columns:
        columns, rule = {"action": columns[""]}, ActionColumn("action", actions)
    else:
        rule = ProbabilityColumns({action: f"p{at}" for at, action in enumerate(columns)}, actions)
        columns = dict(zip(rule.inputs, columns.values(), strict=True))
    try:
        return rule.probabilities(Rows.of(read(columns)), states) if len(states) else np.zeros((0, len(actions)))
    except InputError as error:
        raise InputError(error.code, f"In what the policy's function gave: {error.detail}") from None
