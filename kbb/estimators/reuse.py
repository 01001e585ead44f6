"""More questions about the same rows, answered in the basis that was learned for the first.

Another policy needs its own moments. Another outcome is another right-hand side. Other start weights need no solve.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions
from kbb.estimators.containment import contained
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import Moments, moments_of
from kbb.estimators.sample import FOLDS
from kbb.threads import serial_blas

T = TypeVar("T")


class SharedBasis:
    """An evaluation's `again`. It remembers the last policy and outcome, so ask for those in turn."""

    def __init__(
        self,
        data: Transitions,
        fit: Fit,
        retuned: Callable[[Fit], Fit],
        finish: Callable[[Fit, Transitions], Evaluation],
    ) -> None:
        self.retuned, self.finish = retuned, finish
        self.first = self.last = data, fit
        self.moments: Moments | None = None  # of the last policy, before any containment

    def __call__(self, question: Transitions) -> Evaluation:
        with serial_blas():
            if not _same(question, self.first[0]) and not _same(question, self.last[0]):
                self.last = question, self._solved(question)
            fit = (self.first if _same(question, self.first[0]) else self.last)[1]
            data = replace(fit.sample.data, start_weight=question.start_weight)
            fit.undersmoothed.theta, fit.held_out_errors, fit.td_errors  # noqa: B018  (cached here, for every segment)
            return self.finish(keeping_caches(fit, sample=keeping_caches(fit.sample, data=data)), question)

    def _solved(self, question: Transitions) -> Fit:
        asked, fit = self.first
        sample = fit.sample.following(question.target) if question.target is not None else fit.sample
        if question.reward is not asked.reward:
            unit = float(np.abs(question.reward).mean()) or 1.0
            data = replace(sample.data, reward=question.reward / unit)
            sample = replace(sample, data=data, unit=unit, innovations=None)
        if self.moments and question.target is self.last[0].target:
            returns = sample.weight * sample.lambda_returns(sample.data.reward - sample.control_variate)
            b = fit.design.sums(sample.data.state_index, sample.data.taken, returns, sample.fold, FOLDS)
            self.moments = replace(self.moments, b=b.T)
        else:
            self.moments = moments_of(sample, fit.design)
        fit = replace(fit, sample=sample, moments=self.moments, pinned={})
        return contained(replace(fit, ridges=self.retuned(contained(fit)).ridges))


def _same(one: Transitions, other: Transitions) -> bool:
    return one.target is other.target and one.reward is other.reward


def keeping_caches(original: T, **changes: Any) -> T:
    """A copy with changes that none of its cached properties depend on."""
    changed = copy(original)
    vars(changed).update(changes)
    return changed
