"""Where a policy goes that the log does not: what that adds to the error, and what the user is told."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kbb.arrays import Floats
from kbb.errors import InputError
from kbb.estimators.tabular.chain import EmpiricalMdp, normalised
from kbb.estimators.tabular.edge import MORE_THAN_CUT_OFFS
from kbb.estimators.tabular.noise import Noise
from kbb.estimators.tabular.outlook import Outlook
from kbb.functions.encoding import Encoding
from kbb.functions.finite import StateIndex
from kbb.report import Caveat

NAMED = 5
WORTH_A_WARNING = 0.01
MOSTLY = 0.5


class Gaps:
    """A policy's discounted visits to pairs that were never logged, and to states that were never left."""

    def __init__(self, mdp: EmpiricalMdp, outlook: Outlook) -> None:
        self.mdp, self.first = mdp, outlook.first
        visits = outlook.asked.sum(axis=1)
        self.steps = float(visits[mdp.left].sum())
        self.pairs = np.where(mdp.left[:, None] & ~mdp.logged, outlook.asked, 0)  # (k + 1, n_actions)
        self.departures = visits[:, None] * (normalised(outlook.asked * mdp.logged) - mdp.behaviour).clip(min=0)
        self.dead_ends = (outlook.visits * mdp.unknown)[:-1]  # (k,)
        self.on_edge = (outlook.visits * mdp.edge.holds)[:-1]  # (k,)
        self.stranded = float(mdp.starts @ self.first.stranded)

    def variance(self) -> float:
        """What the guesses add to that of the policy's value: errors that cancel between pairs, and shared ones."""
        apart = self.first.noise.action * (self.pairs**2).sum()
        elsewhere = self._as_nearby() if (self.mdp.data.levels == 0).any() else self._unpaid()
        shared = max(self._shared_error(self.first.q, self.first.noise), elsewhere)
        return float(apart + shared**2 + (self.mdp.starts @ self.first.doubt) ** 2)

    def refuse_if_decisive(self, names: Encoding) -> None:
        """Many small guesses average out, and widen the interval. A few that carry the answer make it no answer."""
        if np.sort(self.pairs, axis=None)[-NAMED:].sum() > MOSTLY * self.steps:
            raise InputError(
                "unsupported_action",
                f"The policy mostly does what the log does not cover: {self._name_pairs(names)}. "
                "Evaluate a policy that keeps to logged actions there, or log those actions first.",
            )
        if self.stranded > MOSTLY and self.mdp.arrivals[self.dead_ends.argmax()] >= MORE_THAN_CUT_OFFS:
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
        if self.stranded > WORTH_A_WARNING:
            found["dead_ends"] = (
                f"About {self.stranded:.0%} of the future passes through states that the log reaches but never "
                f"leaves ({self._name_states(names)}). Each is valued like the log's average state, and the interval "
                "is wider for it. If episodes end there, mark those rows as terminal."
            )
        if self.on_edge.sum() > WORTH_A_WARNING:
            found["past_the_edge"] = (
                f"The future runs past the edge of the log, at {self._name_states(names, on_edge=True)}. Values assume "
                "that things go on as they do at that edge, and the interval is wider for it."
            )
        return [Caveat(*each) for each in found.items()]

    def _shared_error(self, q: Floats, noise: Noise) -> float:
        """The likely size of the error that the guesses have in common.

        A policy that picks good actions is underrated in every state, at worst by as much as actions differ. Its edge
        can be seen to be smaller on the logged actions that it takes more often than the log did.
        """
        worst = float(np.sqrt(noise.action) * np.linalg.norm(self.pairs, axis=1).sum())
        if not self.departures.any():
            return worst
        share = self.departures / self.departures.sum()
        edge = (share * (q - (self.mdp.behaviour * q).sum(axis=1, keepdims=True))).sum()
        doubt = np.sqrt((share**2 * (noise.pooled * self.mdp.noise_share + noise.action)).sum())
        return min(worst, float((abs(edge) + 2 * doubt) * self.pairs.sum()))

    def _as_nearby(self) -> float:
        """What the guessed actions would add or cost, were each worth what it is in the nearest state that shows it."""
        mdp, q, total = self.mdp, self.first.q, 0.0
        for action in np.flatnonzero(self.pairs.any(axis=0) & mdp.logged.any(axis=0)):
            guessed, shown = np.flatnonzero(self.pairs[:, action]), np.flatnonzero(mdp.logged[:, action])
            nearest = shown[StateIndex(mdp.states.rows[shown], mdp.data.levels).find(mdp.states.rows[guessed])]
            total += self.pairs[guessed, action] @ (q[nearest, action] - q[guessed, action])
        return abs(float(total))

    def _unpaid(self) -> float:
        """The same for labels, which have no neighbours: were the actions' rewards as where the log does show them.

        The guess assumes that what follows makes up for this, as it may where the logged policy chose them.
        """
        mdp = self.mdp
        contested = mdp.mass * (1 - mdp.behaviour)
        extra = mdp.mass * (mdp.reward - (mdp.behaviour * mdp.reward).sum(axis=1, keepdims=True))
        per_row = self.pairs.sum(axis=0) / contested.sum(axis=0).clip(min=1e-9) * contested.any(axis=0)
        scatter = (mdp.mass * mdp.scatter(np.zeros(mdp.shape[0]))).sum() / mdp.mass.sum()
        chance = scatter * per_row**2 @ contested.sum(axis=0)
        return max(abs(float(per_row @ extra.sum(axis=0))) - float(np.sqrt(chance)), 0.0)

    def _name_pairs(self, names: Encoding) -> str:
        def name(pair: int) -> str:
            state, action = divmod(pair, self.mdp.shape[1])
            return f"action {names.actions[action]!r} in state {names.describe(self.mdp.states.rows[state])}"

        return _most_visited(self.pairs.ravel(), name)

    def _name_states(self, names: Encoding, on_edge: bool = False) -> str:
        visits = self.on_edge if on_edge else self.dead_ends
        return _most_visited(visits, lambda state: names.describe(self.mdp.states.rows[state]))


def _most_visited(visits: Floats, name: Callable[[int], str]) -> str:
    visited = np.flatnonzero(visits > 1e-9 * visits.max())
    listed = "; ".join(name(int(index)) for index in visited[np.argsort(-visits[visited], kind="stable")[:NAMED]])
    return listed if len(visited) <= NAMED else f"{listed}; and {len(visited) - NAMED:,} more"
