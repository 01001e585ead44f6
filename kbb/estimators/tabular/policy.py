"""The best policy of the empirical MDP, which keeps to the logged one where noise could explain a gain.

This is safe policy improvement with the logged policy as its baseline: a state leaves the logged probabilities only for
an action whose gain over them is clear.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.results import Chooser, Decision
from kbb.estimators.tabular.chain import EmpiricalMdp, normalised
from kbb.estimators.tabular.noise import Noise, probes
from kbb.estimators.tabular.outlook import Outlook, Stage, backward_induction, follow, for_ever
from kbb.functions.choosers import wary
from kbb.functions.finite import StateIndex, WaryChooser
from kbb.functions.lookup import fingerprints
from kbb.functions.predictor import drawn, expected

CAUTION = 0.5  # standard errors by which the log's commonest action must gain; a rarer one needs more
RISK = 2.0  # standard errors taken off a policy's value for what it risks
USUAL_RISK = 5.0  # a policy's standard error, over the logged one's, beyond which it is caught where the log is thin
DAMPING = 1 - 1e-7  # at gamma 1, a policy met on the way may never end, and still needs a finite value
FREE_ROUNDS = 4
MOST_ROUNDS = 1000
REPAIRS = 8
CELLS_AT_ONCE = 4_000_000
TIE = 1e-9  # relative to the largest value


@dataclass(frozen=True)
class Choice:
    """The tables of a `WaryChooser`."""

    gain: Floats
    fallback: Floats


class Menus:
    """The sets of actions that each state's rows allow, for turning a chooser into a policy's table."""

    def __init__(self, mdp: EmpiricalMdp) -> None:
        self.mdp, self.allowed = mdp, mdp.data.allowed
        self.state: Ints = np.arange(mdp.shape[0])
        if self.allowed is not None:
            keys = fingerprints(np.column_stack([mdp.states.code, self.allowed]))
            _, example, self.rows = np.unique(keys, return_index=True, return_counts=True)
            self.state, self.allowed = mdp.states.code[example], self.allowed[example]
        self.encoded = mdp.states.rows[self.state.clip(max=len(mdp.states) - 1)]

    def decide(self, choice: Choice) -> Decision:
        return wary(choice.gain[self.state], choice.fallback[self.state], self.allowed)

    def policy(self, choice: Choice) -> Floats:
        return self._table(self.decide(choice).probabilities)

    def served(self, choice: Choice) -> Floats:
        """The policy of someone who always takes the action that a prediction draws."""
        return self._table(np.eye(self.mdp.shape[1])[drawn(self.decide(choice), self.encoded)])

    def borrowed(self, chooser: Chooser) -> Floats:
        """The policy of a chooser that was learned from other rows."""
        return self._table(chooser.decide(self.encoded, self.allowed).probabilities)

    def _table(self, probabilities: Floats) -> Floats:
        """Where a state's rows allow different actions, it mixes."""
        if self.allowed is None:
            return probabilities
        table = np.zeros(self.mdp.shape)
        np.add.at(table, self.state, self.rows[:, None] * probabilities)
        return normalised(table)


class PolicySearch:
    """Without `cautious`, every state takes the logged action with the largest Q."""

    def __init__(self, mdp: EmpiricalMdp, cautious: bool, rng: np.random.Generator) -> None:
        self.mdp, self.rng, self.menus = mdp, rng, Menus(mdp)
        self.cautious = cautious and mdp.counts.max() > 1  # where no pair repeats, the table is taken at its word
        # An action that the log takes 1 / r as often as another is, before the evidence, 1 / r as likely to be the
        # better. The likelihood ratio exp(z² / 2) has to make up for that.
        rarity = mdp.behaviour.max(axis=1, keepdims=True) / np.where(mdp.logged, mdp.behaviour, 1)
        self._hurdle = np.sqrt(CAUTION**2 + 2 * np.log(rarity.clip(min=1)))
        self._damping = DAMPING if mdp.data.discount.max() > DAMPING else 1.0
        self._popularity = mdp.mass.sum(axis=0) / mdp.mass.sum()

    def backwards(self) -> list[Choice]:
        """With a horizon, the choice at each stage."""
        choices: list[Choice] = []

        def decide(_: int, q: Floats, noise: Noise, errors: Floats) -> Floats:
            choices.append(self._choice(q, noise, errors))
            return self.menus.policy(choices[-1])

        backward_induction(self.mdp, decide, self.rng if self.cautious else None)
        return choices

    def iterate(self, record: Callable[[Stage], None]) -> tuple[Choice, bool]:
        """Policy iteration from the logged policy, and whether it ended on a stable one.

        The noise moves with the values, so it could make the search cycle. After `FREE_ROUNDS` a state changes its
        policy only if that raises Q, which must end.
        """
        mdp, probed = self.mdp, probes(self.mdp.shape[0], self.rng)

        def improved(policy: Floats) -> tuple[Stage, Choice]:
            stage, _, errors = for_ever(mdp, policy, self.cautious, probed, self._damping, near=True)
            return stage, self._choice(stage.q, stage.noise, np.column_stack([errors, stage.doubt]))

        choice = improved(mdp.behaviour)[1]
        for rounds in range(MOST_ROUNDS):
            stage, proposal = improved(self.menus.policy(choice))
            change = self.menus.policy(proposal) - stage.policy
            rise, tie = (change * stage.q).sum(axis=1), TIE * np.abs(stage.q).max()
            moves = (rise if rounds >= FREE_ROUNDS else np.abs(rise)) > tie
            fresh = (moves | ~change.any(axis=1))[:, None]
            choice = Choice(np.where(fresh, proposal.gain, choice.gain), choice.fallback)
            if not moves.any():
                return choice, True
            record(stage)
        return choice, False

    def from_anywhere(self, policies: list[Floats]) -> Outlook:
        """The outlook from all of the log's states, since chance may lead to one that a policy's own rows do not."""
        return follow(self.mdp, policies, self.rng, self._damping, self.mdp.occupancy)

    def safe_to_serve(self, choices: list[Choice], logged: Outlook) -> list[Choice]:
        """Change the costliest states, until always taking the served actions is no worse than the logged policy.

        A prediction draws the same action for a state every time. An engine that the log replaces in one month of
        twenty might so be kept for ever, in a last state whose few rows look harmless. Each repair is a step of policy
        iteration on those actions, with the standard errors of all that follows counted as a loss.
        """
        mdp, tried = self.mdp, []
        floor, usual = _value_and_risk(mdp, logged.first)
        noise = np.sqrt((logged.taken**2 * logged.first.noise.own).sum() + (mdp.occupancy @ logged.first.doubt) ** 2)
        for _ in range(REPAIRS):
            policies = [self.menus.served(choice) for choice in choices]
            served = self.from_anywhere(policies)
            value, risk = _value_and_risk(mdp, served.first)
            tried.append((value - RISK * max(risk - USUAL_RISK * usual, 0), choices))
            if tried[-1][0] >= floor - RISK * noise:
                break
            at_worst = [_at_worst(mdp, stage) for stage in served.stages]
            cost = served.visits * mdp.left * (at_worst[-1].max(axis=1) - expected(at_worst[-1], policies[-1]))
            costly = cost > cost.max() / 2
            choices = [_settled(choice, costly, q.argmax(axis=1)) for choice, q in zip(choices, at_worst, strict=True)]
        return max(tried, key=lambda each: each[0])[1]

    def chooser(self, choice: Choice) -> WaryChooser:
        """A dead end on the edge acts as its neighbours do, and any other as the whole log did."""
        mdp, fallback = self.mdp, choice.fallback
        if self.cautious:
            fallback = fallback + mdp.edge.neighbours @ self.menus.policy(choice)
            fallback[mdp.unknown] = self._popularity
        gain = np.where(mdp.edge.holds[:, None] & (not self.cautious), mdp.edge.neighbours @ choice.gain, choice.gain)
        return WaryChooser(StateIndex(mdp.states.rows, mdp.data.levels), gain, fallback)

    def _choice(self, q: Floats, noise: Noise, errors: Floats) -> Choice:
        """Each action's gain over the logged policy, less its hurdle in standard errors.

        Those count the noise of the state's own rows, and the `errors`, (k + 1, p), of the values of the states that
        the actions lead to. So a step towards where the log is thin, or past its edge, is a risk. Actions that a state
        never shows rank last, by how often the whole log takes them.
        """
        mdp = self.mdp
        gain = q - (mdp.behaviour * q).sum(axis=1, keepdims=True) - TIE * np.abs(q).max()
        if self.cautious:
            logged_part = mdp.behaviour**2 * noise.variance
            others = (logged_part.sum(axis=1, keepdims=True) - logged_part).clip(min=0)
            variance = (1 - mdp.behaviour) ** 2 * noise.variance + others
            for columns in np.array_split(errors, 1 + errors.shape[1] * q.size // CELLS_AT_ONCE, axis=1):
                ahead = (mdp.successors @ columns).reshape(*mdp.shape, -1)
                ahead -= mdp.behaviour[:, None] @ ahead
                variance += np.einsum("sap,sap->sa", ahead, ahead)
            gain -= self._hurdle * np.sqrt(variance)
        last = (self._popularity - 3) * (np.abs(gain).max() or 1.0)
        return Choice(np.where(mdp.logged, gain, last), mdp.behaviour * self.cautious)


def _value_and_risk(mdp: EmpiricalMdp, stage: Stage) -> tuple[float, float]:
    """The mean value of the log's states, and the largest standard error among them."""
    return float(mdp.occupancy @ stage.v), float(np.sqrt(stage.variance + stage.doubt**2)[mdp.left].max())


def _at_worst(mdp: EmpiricalMdp, stage: Stage) -> Floats:
    """Q less `RISK` standard errors. An action that a state never shows is worse than any that it does."""
    onward = (mdp.successors @ (np.sqrt(stage.variance) + stage.doubt)).reshape(mdp.shape)
    q = stage.q - RISK * (np.sqrt(stage.noise.own) + onward)
    return np.where(mdp.logged, q, q.min() - np.abs(q).max())


def _settled(choice: Choice, states: Flags, actions: Ints) -> Choice:
    """The choice, but `states` prefer their `actions` to all else."""
    pairs = states[:, None] & (actions[:, None] == np.arange(choice.gain.shape[1]))
    return replace(choice, gain=np.where(pairs, 1 + 2 * np.abs(choice.gain).max(), choice.gain))
