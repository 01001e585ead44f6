"""A `model` policy that is valued on the very rows that chose it, which flatter it.

It is tested as a learned policy is: each half of the rows chooses again, in the earlier model's way, for the other.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from kbb.core.estimates import Estimate
from kbb.core.results import Chooser, Evaluation, Log
from kbb.core.transitions import Transitions
from kbb.estimators.advantage import fit_advantage
from kbb.estimators.crossfit import lowered, pooled, refitted_trial
from kbb.functions.encoding import Encoding
from kbb.functions.policies import LargestQ, Learned
from kbb.functions.predictor import Predictor
from kbb.history.estimators import estimator_for
from kbb.question import Question


def retested(
    data: Transitions, result: Evaluation, earlier: Predictor, question: Question, encoding: Encoding
) -> tuple[Evaluation, Estimate]:
    own, rng = result.with_errors(data), np.random.default_rng(question.seed)

    def recipe(half: Transitions) -> Chooser:
        half = half.without_history()
        estimator = estimator_for(half, question, encoding, rng, served=False)
        if isinstance(earlier.policy, Learned):
            return estimator.optimise(half, Log()).chooser
        logged = estimator.evaluate(half.as_logged(), Log())
        return fit_advantage(half.as_logged(), logged, half.taken, half.n_actions) or LargestQ(result.value)

    judge = estimator_for(data, question, encoding, rng, served=False)
    tested = pooled(data, result, partial(refitted_trial, recipe, judge, data))[0]
    return (lowered(data, result, tested.value), tested) if tested.value < own.value else (result, own)
