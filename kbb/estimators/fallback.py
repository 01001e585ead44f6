"""What is served when a search finds nothing better than the log: the logged policy itself."""

from __future__ import annotations

import numpy as np

from kbb.core.results import Chooser, Estimator, Log, Search
from kbb.core.transitions import Transitions
from kbb.estimators.behaviour import fit_behaviour
from kbb.estimators.tabular.chain import EmpiricalMdp
from kbb.estimators.tabular.policy import Choice, PolicySearch
from kbb.estimators.tabular.states import is_finite, number_states
from kbb.functions.choosers import Cautious
from kbb.functions.finite import StateIndex, WaryChooser


def as_logged(data: Transitions, estimator: Estimator, rng: np.random.Generator) -> Search | None:
    """None where always drawing one logged action for a state would trap it, where the log moves on by mixing them."""
    bare = data.without_history()
    chooser = _by_state(bare, rng) if is_finite(bare) else Cautious(fit_behaviour(bare, rng))
    if chooser is None:
        return None
    asked = data.following(chooser.decide(bare.states, data.allowed).probabilities)
    result = estimator.evaluate(asked, Log())
    assert asked.target is not None
    return Search(result, chooser, asked.target, [], lambda _: result.with_errors(asked))


def _by_state(data: Transitions, rng: np.random.Generator) -> Chooser | None:
    """A state that the log never leaves takes the actions as often as the whole log does."""
    mdp = EmpiricalMdp(data, number_states(data))
    if data.discount.any() and _draws_trap(mdp, rng):
        return None
    usual = np.bincount(data.taken, data.weight, data.n_actions)
    shares = np.where(mdp.behaviour.any(1, keepdims=True), mdp.behaviour, usual)
    return WaryChooser(StateIndex(mdp.states.rows, data.levels), np.zeros(mdp.shape), shares)


def _draws_trap(mdp: EmpiricalMdp, rng: np.random.Generator) -> bool:
    """Whether some state must be made to prefer an action, before the logged policy's draws are safe to serve."""
    search = PolicySearch(mdp, True, rng)
    logged = search.from_anywhere([mdp.behaviour])
    no_preference = [Choice(np.zeros(mdp.shape), mdp.behaviour)] * len(logged.stages)
    return any(choice.gain.any() for choice in search.safe_to_serve(no_preference, logged))
