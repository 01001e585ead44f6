"""Many questions about the same rows and states, for about the cost of one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kbb.core.results import Estimator, Evaluation, Log
from kbb.core.transitions import Transitions


@dataclass
class Shared:
    """Fits the first question afresh, and answers the others with what that fit learned, if its estimator can."""

    estimator_for: Callable[[Transitions], Estimator]
    again: Callable[[Transitions], Evaluation] | None = None

    def __call__(self, question: Transitions) -> Evaluation:
        if self.again:
            return self.again(question)
        result = self.estimator_for(question).evaluate(question, Log())
        self.again = result.again
        return result
