"""Values that are costs, and policies that pay for their actions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.core.results import Decision, ValueFunction
from kbb.functions.choosers import Behaviour, best_allowed, certain, is_rare
from kbb.functions.finite import StateIndex
from kbb.functions.parts import part


@part("negated")
@dataclass(frozen=True)
class Negated:
    value: ValueFunction

    def q(self, states: Floats) -> Floats:
        return 0 - self.value.q(states)

    def std_errors(self, states: Floats, probabilities: Floats) -> Floats:
        return self.value.std_errors(states, probabilities)


@part("tried")
@dataclass(frozen=True)
class Tried:
    """Which actions the log tries often enough to be judged. Finite states have a table, and others an estimate."""

    behaviour: Behaviour | None = None
    index: StateIndex | None = None
    table: Flags | None = None  # (k + 1, n_actions)

    def __call__(self, states: Floats) -> Flags:
        """(k, n_actions)."""
        if self.behaviour:
            return ~is_rare(self.behaviour(states))
        assert self.index is not None and self.table is not None
        return self.table[self.index.find(states)]


@part("scores")
@dataclass(frozen=True)
class Scores:
    """What each action is worth: the mean of some Qs. An action that was hardly tried loses `forfeit`."""

    values: list[ValueFunction]
    offsets: Floats  # (n_actions,)
    tried: Tried | None
    forfeit: float

    def __call__(self, states: Floats) -> Floats:
        """(k, n_actions)."""
        scores = np.mean([value.q(states) for value in self.values], axis=0, dtype=float) + self.offsets
        return scores - self.forfeit * ~self.tried(states) if self.tried else scores


@part("chooser.priced")
@dataclass(frozen=True)
class Priced:
    """Takes the action whose score exceeds its price by most.

    Where one state holds more steps than a budget has left, it acts by `lower_prices` with the chance `mix`. The one
    action that a prediction names is that of `prices`, so that always taking it keeps within the budget.
    """

    scores: Scores
    prices: Floats  # (n_actions,)
    lower_prices: Floats
    mix: float = 0.0

    def decide(self, states: Floats, allowed: Flags | None) -> Decision:
        scores = self.scores(states)
        within, beyond = (best_allowed(scores - prices, allowed) for prices in (self.prices, self.lower_prices))
        decision, other = certain(within, len(self.prices)), certain(beyond, len(self.prices)).probabilities
        mixed = decision.probabilities + self.mix * (other - decision.probabilities)
        return decision._replace(probabilities=mixed)
