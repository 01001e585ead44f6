"""From states as the user has them to values, actions and standard errors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Chooser, Decision, ValueFunction
from kbb.errors import InputError
from kbb.functions.blocks import BLOCK_CELLS, blocks
from kbb.functions.costs import Negated, Priced
from kbb.functions.history import History
from kbb.functions.lookup import fingerprints
from kbb.functions.parts import part
from kbb.functions.policies import Borrowed, Control, LargestQ, Learned, Rule, StateTable
from kbb.functions.sources import Source
from kbb.functions.stages import Stages
from kbb.functions.support import Support
from kbb.functions.trees import Trees

if TYPE_CHECKING:
    from kbb.functions.advantage import Advantage
    from kbb.functions.encoding import Encoding

EXTRAS = frozenset({"actions", "probabilities", "q", "std_errors"})


@dataclass(frozen=True)
class Prediction:
    """Answers for k states, in their order."""

    values: Floats | None  # (k,); None only if `q` was asked for without the columns that the policy reads
    in_support: Flags  # (k,) false for a state unlike the data, whose value is a guess
    actions: list[str] | None = None  # the policy's choice where it was learned, and otherwise the best Q's
    q: Floats | None = None  # (k, n_actions) in the order of the model's actions
    std_errors: Floats | None = None  # (k,)
    keeps_to_log: Flags | None = None  # (k,) where a learned policy does as the log did, for lack of evidence
    probabilities: Floats | None = None  # (k, n_actions) the policy's, from which a learned one's `actions` are drawn

    @classmethod
    def joined(cls, parts: list[Prediction]) -> Prediction:
        def join(cells: list[Any]) -> Any:
            if cells[0] is None:
                return None
            return list(chain(*cells)) if isinstance(cells[0], list) else np.concatenate(cells)

        return cls(**{name: join([getattr(each, name) for each in parts]) for name in vars(parts[0])})

    def columns(self, actions: list[str]) -> dict[str, pa.Array]:
        """The answers as columns of a table. `actions` names those of `q`."""
        named = {"value": self.values, "in_support": self.in_support, "std_error": self.std_errors}
        columns = {name: pa.array(cells) for name, cells in named.items() if cells is not None}
        if self.actions is not None:
            columns["action"] = pa.array(self.actions, pa.string())
        if self.keeps_to_log is not None:
            columns["keeps_to_log"] = pa.array(self.keeps_to_log)
        for prefix, table in (("q", self.q), ("probability", self.probabilities)):
            if table is not None:
                columns |= {f"{prefix}_{name}": pa.array(cells) for name, cells in zip(actions, table.T, strict=True)}
        return columns


@part("predictor")
@dataclass(frozen=True)
class Predictor:
    """All that a prediction needs. Without a policy, the value function is V, as Q of a single action."""

    encoding: Encoding
    value: ValueFunction
    policy: Rule | Control | None = None
    support: Support | None = None
    endings: list[str] = field(default_factory=list)  # with one state column: the states that are worth 0
    advantage: Advantage | None = None  # for the logged policy: what turns its V into Q
    stages: Stages | None = None  # with a horizon
    history: History | None = None  # where it matters; `value` is then the mean over histories
    onward: Trees | None = None  # how V changes over a step that is no ending, from its `onward_inputs`
    minimises: bool = False  # whether values are costs
    learned_from: str = ""  # the digest of the rows

    @property
    def chooser(self) -> Chooser:
        if isinstance(self.policy, Learned):
            return self.policy.chooser
        if self.advantage:
            return replace(self.advantage, least=self.minimises)
        return LargestQ(Negated(self.value) if self.minimises else self.value)

    def predict(self, source: Source, include: Collection[str] = ()) -> Prediction:
        if include:
            self.check_extras(include)
        n_actions = max(1, len(self.encoding.actions))
        if len(source) * n_actions > BLOCK_CELLS:
            return Prediction.joined([self.predict_at_once(block, include) for block in blocks(source, n_actions)])
        return self.predict_at_once(source, include)

    def predict_at_once(self, source: Source, include: Collection[str]) -> Prediction:
        states = self.encoding.encode(source)
        if isinstance(self.policy, Control):
            states = self.encoding.with_controls(states, self.policy.controls(source))
        q, in_support = self.value.q(states), self._in_support(states)
        decision = self.policy.decide(source, states) if isinstance(self.policy, Learned) else None
        optional = "q" in include and "std_errors" not in include
        weights = decision.probabilities if decision else self._weights(source, states, optional)
        values = None if weights is None else expected(q, weights)
        errors = None if weights is None or "std_errors" not in include else self.value.std_errors(states, weights)
        if self.advantage and "q" in include:
            q = q + self.advantage(states)
        if self.endings:
            distinct, indices = source.labels(self.encoding.features[0].name)
            over = np.array([text in self.endings for text in distinct], bool)[indices]
            q, in_support = np.where(over[:, None], 0.0, q), in_support | over
            values, errors = (None if cells is None else np.where(over, 0.0, cells) for cells in (values, errors))
        chosen = decision or (self.chooser.decide(states, None) if "actions" in include else None)
        if isinstance(self.policy, Learned) and isinstance(priced := self.policy.chooser, Priced) and priced.mix:
            chosen = replace(self.policy, chooser=replace(priced, mix=0.0)).decide(source, states)
        return Prediction(
            values,
            in_support,
            actions=list(map(self.encoding.actions.__getitem__, drawn(chosen, states).tolist())) if chosen else None,
            q=q if "q" in include else None,
            std_errors=errors,
            keeps_to_log=decision.keeps_to_log if decision else None,
            probabilities=weights if "probabilities" in include and self.policy else None,
        )

    def with_steps_left(self, steps: int | None) -> Predictor:
        """The predictor for when only `steps` of the horizon remain, or with None all of it."""
        if steps is None:
            return self
        if not self.stages:
            raise InputError(
                "no_horizon", "This model keeps no values by `steps_left`. Fit one with that many steps as its horizon."
            )
        value, chooser = self.stages.at(steps)
        policy = replace(self.policy, chooser=chooser) if chooser and isinstance(self.policy, Learned) else self.policy
        return replace(self, value=value, policy=policy)

    def check_extras(self, include: Collection[str]) -> None:
        if unknown := sorted(set(include) - EXTRAS):
            raise InputError("bad_include", f"`include` has {unknown[0]!r}. Choose among {sorted(EXTRAS)}.")
        if not self.encoding.actions and {"q", "actions", "probabilities"} & set(include):
            raise InputError(
                "no_q",
                "This model has values of states but none of labelled actions, so `include` cannot have `q`, "
                "`actions` or `probabilities`. To get them, fit it again with `columns.action` set to a column that "
                "labels every step.",
            )

    def _weights(self, source: Source, states: Floats, optional: bool) -> Floats | None:
        """(k, n_actions) the policy's probabilities, unless they are `optional` and its columns are not given."""
        if self.policy is None or isinstance(self.policy, Control):
            return np.ones((len(states), 1))
        reads_table = self.policy.inputs and not isinstance(self.policy, Learned | Borrowed)
        if optional and reads_table and len(source) and not any(map(source.has, self.policy.inputs)):
            return None
        return self.policy.probabilities(source, states)

    def _in_support(self, states: Floats) -> Flags:
        inside = self.support.contains(states) if self.support else ~np.any(np.isnan(states), axis=1)
        return inside & (self.policy.index.find(states) >= 0) if isinstance(self.policy, StateTable) else inside


def drawn(decision: Decision, states: Floats) -> Ints:
    """An action for each state. The state itself is the random number, so asking again gives the same answer."""
    probabilities = decision.probabilities
    if probabilities.max(axis=1).min(initial=1) == 1:
        return probabilities.argmax(axis=1)
    cumulative, chance = probabilities.cumsum(axis=1), (fingerprints(states) % 2**24 + 0.5) / 2**24
    return (cumulative > chance[:, None] * cumulative[:, -1:]).argmax(axis=1)


def expected(q: Floats, weights: Floats) -> Floats:
    """(k,) Q averaged under the weights. A forbidden action's Q need not be finite."""
    return np.einsum("ka,ka->k", np.where(weights > 0, q, 0.0), weights)
