"""The estimator for states that may carry history columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kbb.core.estimates import Estimate
from kbb.core.results import Estimator, Evaluation, Log, Search
from kbb.core.transitions import Transitions
from kbb.estimators import methods
from kbb.functions.encoding import Encoding
from kbb.history.averaging import mean_over_histories
from kbb.history.detection import LOOKS, quick_fit
from kbb.history.events import LinearInHistory
from kbb.question import Question


def estimator_for(
    data: Transitions, question: Question, encoding: Encoding, rng: np.random.Generator, served: bool = True
) -> Estimator:
    if data.remembered and question.columns.layout == "events":
        return LinearInHistory()
    estimator = methods.estimator_for(data, question, encoding, rng, served)
    if not data.remembered:
        return estimator
    return BarePolicies(
        estimator, methods.estimator_for(data.without_history(), question, encoding, rng, served), encoding
    )


@dataclass(frozen=True)
class BarePolicies:
    """Values know the history, but a policy reads only the state, so that what is served is what was valued."""

    informed: Estimator
    bare: Estimator
    encoding: Encoding

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        return self.informed.evaluate(data, log)

    def optimise(self, data: Transitions, log: Log) -> Search:
        """The search's trials allow for its luck. They are moved by what history changes in its policy's value."""
        bare = data.without_history() if data.objective.horizon else self._shaped(data)
        search = self.bare.optimise(bare, log)
        chosen, bare = data.following(search.target), bare.following(search.target)
        result = self.informed.evaluate(chosen, Log())
        blind = self.bare.evaluate(bare, Log()) if search.stages else search.evaluation
        informed, uninformed = result.with_errors(chosen), blind.with_errors(bare)

        def trial(half: int) -> Estimate:
            own = search.trial(half)
            value, errors = (
                own.value + informed.value - uninformed.value,
                own.errors + informed.errors - uninformed.errors,
            )
            return replace(
                own, value=value, errors=errors, bias_allowance=max(own.bias_allowance, informed.bias_allowance)
            )

        return replace(search, evaluation=replace(result, stop_reason=search.evaluation.stop_reason), trial=trial)

    def _shaped(self, data: Transitions) -> Transitions:
        """Bare states, with rewards r + discount * D(next) - D(state), where D is what the history adds to V.

        A bare fit takes an episode that an action moves into a state for one of those that got there by themselves.
        With these rewards, each action's advantage is the mean of those that the fit with history finds.
        """
        logged, bare = data.as_logged(), data.without_history()
        part = logged.subset(logged.some_groups(LOOKS[-1].rows, np.random.default_rng(0)))
        value = quick_fit(part, self.encoding, LOOKS[-1]).value
        added = (value.q(data.states) - mean_over_histories(part, [value])[0].q(bare.states))[:, 0]
        return replace(bare, reward=data.reward + data.discount * added[data.next_index] - added[data.state_index])
