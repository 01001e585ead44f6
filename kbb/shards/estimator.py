"""LSTD whose basis is learned on the first shard, and whose equations and errors are summed over all of them."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.estimates import Estimate, standard_error
from kbb.core.results import Evaluation, Log, Search, ValueFunction
from kbb.core.transitions import Transitions
from kbb.estimators.containment import contained
from kbb.estimators.lstd import Fit
from kbb.estimators.methods import ESTIMATORS, Lstd
from kbb.estimators.newton import by_newton
from kbb.estimators.ridge import tuned
from kbb.estimators.setup import Setup
from kbb.functions.history import Recall
from kbb.functions.values import LinearValue
from kbb.shards.log import ShardedLog
from kbb.shards.sums import Learned, Pooled, Sums, scaled
from kbb.trust.study import Whole

ONE_EXACT_IN, FEWEST_EXACT = 8, 4  # the shards whose A stands for that of the rest; see `by_newton`


def whole_of(log: ShardedLog, recall: Recall | None) -> Whole:
    return Whole(ShardedLstd(log, recall), log.census.transitions, log.census.unmatched)


@dataclass(frozen=True)
class WholeEvaluation(Evaluation):
    """Its arrays are the first shard's, and its estimate and errors are those of all rows."""

    errors: Floats = field(kw_only=True)  # by cluster

    def with_errors(self, data: Transitions, group: Ints | None = None, groups: int = 0) -> Estimate:
        return Estimate(self.estimate, self.errors, self.bias_allowance)


@dataclass(frozen=True)
class ShardedLstd:
    log: ShardedLog
    recall: Recall | None

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        """`data` is the first shard, with the question about the policy that was asked for or the logged one."""
        question = self.log.sample.question
        method = ESTIMATORS[question.method](question.options, np.random.default_rng(question.seed))
        assert isinstance(method, Lstd)
        setup = ShardedSetup(data, method, self.log, self.recall)
        result = replace(method, setup=lambda *_: setup).evaluate(data, log)
        answer = setup.within_horizon(result) if data.objective.horizon else setup.endless(result)
        bounds = self.log.census.bounds.T
        changes: dict[str, Any] = {
            "value": _bounded(result.value, bounds[-1]),
            "stages": list(map(_bounded, result.stages, bounds)),
            "settings": result.settings | {"shards": len(self.log.read.shards)},
            "again": None,
        }
        return WholeEvaluation(**{each.name: getattr(result, each.name) for each in fields(result)} | changes | answer)

    def optimise(self, data: Transitions, log: Log) -> Search:
        raise TypeError("A search for the best policy holds all rows, so its log is never in shards.")


def _bounded(value: ValueFunction, bounds: Floats) -> ValueFunction:
    assert isinstance(value, LinearValue)
    return replace(value, bounds=bounds)


class ShardedSetup(Setup):
    def __init__(self, data: Transitions, method: Lstd, log: ShardedLog, recall: Recall | None) -> None:
        super().__init__(data, method.rng, method.options.tuning, rows=log.census.transitions)
        self.log, self.recall, self.objective = log, recall, data.objective

    def on_all_rows(self, fit: Fit, data: Transitions, log: Log) -> Fit:
        census, sample = self.log.census, fit.sample
        self.learned = Learned(
            *(self.log.read, self.recall, data.action is None, self.objective, self.edge, self.behaviour),
            *(fit.design.basis, fit.theta, sample.unit, sample.trace, sample.tuning, sample.variances),
            mean_weight=census.weight / census.transitions,
        )
        count = len(self.log.read.shards)
        exact = count if self.needs_whole_matrix else max(FEWEST_EXACT, count // ONE_EXACT_IN)
        self.sums = part = self._summed(self.learned, range(exact), with_moments=True)

        def step(at: Fit) -> Fit:
            rest = self._summed(replace(self.learned, theta=at.theta), range(exact, count), with_moments=False)
            self.sums = part + rest.with_moments_like(part, at.theta)
            return self._pooled(fit)

        if exact < count and not by_newton(self._pooled(fit), step):
            self.sums = part + self._summed(self.learned, range(exact, count), with_moments=True)
        pooled = self._pooled(fit)
        pooled = tuned(pooled, pooled.ridges) if fit.tunable else pooled  # all rows bear out what one shard could not
        self.fit = pooled if data.target is None else contained(pooled)
        self._record(log)
        return self.fit

    def endless(self, result: Evaluation) -> dict[str, Any]:
        """The policy's value and each cluster's share of its error: by way of the equations, and of its own starts."""
        fit, sums, data = self.fit, self.sums, self.fit.sample.data
        weights, unit = sums.start_weights / sums.start_weights.sum(), fit.sample.unit
        starts = sums.starts / sums.start_weights.sum()
        values = unit * fit.theta @ starts
        errors = unit * fit.undersmoothed.whole.transposed(starts.sum(1)) @ fit.noise + values - weights * values.sum()
        # The first shard alone shows what clipping moves, and what the basis missed. That correction is made only
        # beyond twice its standard error, so half of it covers its noise.
        missed = data.policy_value(result.q - unit * fit.q)
        clipping = data.policy_value(result.q.clip(*self.log.census.bounds[:, -1]) - result.q)
        # Bias that noise may hide is allowed for in step with the standard error, which all the rows bring down.
        first_variance = standard_error(result.influence, data.group) ** 2 or np.inf
        relief = result.unseen_bias**2 * (1 - min(1.0, (errors @ errors) / first_variance))
        allowance = float(np.sqrt(max(result.bias_allowance**2 - relief, 0) + (missed / 2) ** 2))
        return {"estimate": float(values.sum() + missed + clipping), "errors": errors, "bias_allowance": allowance}

    def within_horizon(self, result: Evaluation) -> dict[str, Any]:
        """Each step has TD errors of its own, which only a second pass can sum."""
        none = np.zeros(0)
        light = replace(result, q=none, td_errors=none, occupancy=none, influence=none, held_out=none, again=None)
        work = partial(self.learned.within_horizon, self.sums, self.fit.ridges / self._share, replace(light, stages=[]))
        by_step, errors = np.split(
            sum(self._map(work, range(len(self.log.read.shards)))), [self.objective.horizon or 0]
        )
        return {"estimate": float(by_step.sum()), "errors": errors, "by_step": by_step.tolist()}

    @property
    def _share(self) -> float:
        """The first shard's, of the rows that were summed."""
        return len(self.data) / self.sums.weight

    def _pooled(self, fit: Fit) -> Fit:
        sums, share, sample = self.sums, self._share, replace(fit.sample, innovations=None, balance=1.0)
        assert sums.moments
        return Pooled(
            *(sample, fit.design, scaled(sums.moments, share), share * fit.ridges, share * sums.noise),
            whole_gram=scaled(sums.gram, share) if sums.gram else None,
            tunable=fit.tunable,
            pinned=fit.pinned,
        )

    def _summed(self, learned: Learned, shards: range, with_moments: bool) -> Sums:
        return reduce(add, self._map(partial(learned.sums, with_moments), shards))

    def _map(self, work: Any, shards: range) -> Any:
        return self.log.workplace.map(work, shards, len(self.log.read.shards), "fitting")

    def _record(self, log: Log) -> None:
        fit, data, unit = self.fit, self.fit.sample.data, self.fit.sample.unit
        residual = unit * float(np.sqrt(np.average(data.td_errors(fit.q) ** 2, weights=data.weight)))
        value = unit * float(fit.theta @ self.sums.starts.sum(1) / self.sums.start_weights.sum())
        log.add(log.row(len(log.rows) + 1, self.rows, residual, value))
