"""Where a policy goes that the log does not: what that adds to the error, and what the user is told."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kbb.arrays import Floats
from kbb.errors import InputError
from kbb.estimators.tabular.chain import EmpiricalMdp, normalised
from kbb.estimators.tabular.noise import Guesses, Noise
from kbb.functions.encoding import Encoding
from kbb.report import Caveat

NAMED = 5
WORTH_A_WARNING = 0.01
MOSTLY = 0.5
MORE_THAN_CUT_OFFS = 10  # arrivals at a state that is never left


class Gaps:
    """A policy's discounted visits to pairs that were never logged, and to states that were never left."""

    def __init__(self, mdp: EmpiricalMdp, policy: Floats, visits: Floats) -> None:
        self.mdp = mdp
        self.steps = float(visits[mdp.left].sum())
        self.pairs = np.where(mdp.left[:, None] & ~mdp.logged, visits[:, None] * policy, 0)  # (k + 1, n_actions)
        self.departures = visits[:, None] * (normalised(policy * mdp.logged) - mdp.behaviour).clip(min=0)
        self.dead_ends = np.where(mdp.left, 0, visits)[:-1]  # (k,)

    def variance(self, q: Floats, noise: Noise, guesses: Guesses) -> float:
        """What the guesses add to that of the policy's value: errors that cancel between pairs, and one they share."""
        apart = guesses.action * (self.pairs**2).sum()
        shared = self._shared_error(q, noise, guesses) ** 2
        return float(apart + shared + guesses.state * self._stranded() ** 2)

    def refuse_if_decisive(self, names: Encoding) -> None:
        """Many small guesses average out, and widen the interval. A few that carry the answer make it no answer."""
        if np.sort(self.pairs, axis=None)[-NAMED:].sum() > MOSTLY * self.steps:
            raise InputError(
                "unsupported_action",
                f"The policy mostly does what the log never shows: {self._name_pairs(names)}. "
                "Evaluate a policy that keeps to logged actions there, or log those actions first.",
            )
        arrivals = np.bincount(self.mdp.reached[self.mdp.data.discount > 0], minlength=len(self.dead_ends))
        if self._stranded() > MOSTLY and arrivals[self.dead_ends.argmax()] >= MORE_THAN_CUT_OFFS:
            raise InputError(
                "unknown_future",
                f"The value rests mostly on states that the log reaches but never leaves: {self._name_states(names)}. "
                "If episodes end there, mark those rows as terminal. Otherwise add rows that show what follows.",
            )

    def caveats(self, names: Encoding) -> list[Caveat]:
        found = {}
        if (share := self.pairs.sum() / self.steps) > WORTH_A_WARNING:
            found["unlogged_actions"] = (
                f"In {share:.0%} of its steps the policy takes an action that the log never shows in that state "
                f"({self._name_pairs(names)}). Each is valued like the state's logged actions, and the interval is "
                "wider for it."
            )
        if self._stranded() > WORTH_A_WARNING:
            found["dead_ends"] = (
                f"About {self._stranded():.0%} of the future passes through states that the log reaches but never "
                f"leaves ({self._name_states(names)}). Each is valued like the log's average state, and the interval "
                "is wider for it. If episodes end there, mark those rows as terminal."
            )
        return [Caveat(*each) for each in found.items()]

    def _shared_error(self, q: Floats, noise: Noise, guesses: Guesses) -> float:
        """The likely size of the error that the guesses have in common.

        A policy that picks good actions is underrated in every state, at worst by as much as actions differ. Its edge
        can be seen to be smaller on the logged actions that it takes more often than the log did.
        """
        worst = float(np.sqrt(guesses.action) * np.linalg.norm(self.pairs, axis=1).sum())
        if not self.departures.any():
            return worst
        share = self.departures / self.departures.sum()
        edge = (share * (q - (self.mdp.behaviour * q).sum(axis=1, keepdims=True))).sum()
        doubt = np.sqrt((share**2 * (noise.variance + guesses.action)).sum())
        return min(worst, float((abs(edge) + 2 * doubt) * self.pairs.sum()))

    def _stranded(self) -> float:
        """The discounted chance p of meeting a dead end. The walk starts anew after each, making p / (1 - p) visits."""
        visits = float(self.dead_ends.sum())
        return visits / (1 + visits)

    def _name_pairs(self, names: Encoding) -> str:
        def name(pair: int) -> str:
            state, action = divmod(pair, self.mdp.shape[1])
            return f"action {names.actions[action]!r} in state {names.describe(self.mdp.states.rows[state])}"

        return _most_visited(self.pairs.ravel(), name)

    def _name_states(self, names: Encoding) -> str:
        return _most_visited(self.dead_ends, lambda state: names.describe(self.mdp.states.rows[state]))


def _most_visited(visits: Floats, name: Callable[[int], str]) -> str:
    visited = np.flatnonzero(visits > 1e-9 * visits.max())
    listed = "; ".join(name(int(index)) for index in visited[np.argsort(-visits[visited], kind="stable")[:NAMED]])
    return listed if len(visited) <= NAMED else f"{listed}; and {len(visited) - NAMED:,} more"
