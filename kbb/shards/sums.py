"""The pure functions of one shard that a fit maps over all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.objective import Objective
from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions
from kbb.estimators.basis import Basis
from kbb.estimators.design import Design, Streamed, store
from kbb.estimators.edges import Edge
from kbb.estimators.horizon import within_horizon
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import Moments, moments_of
from kbb.estimators.sample import CLUSTERS, FOLDS, Sample, draw_clusters
from kbb.estimators.weights import reweighted
from kbb.functions.choosers import Behaviour
from kbb.functions.history import Recall
from kbb.functions.trees import Trees
from kbb.history.fitting import recalling
from kbb.shards.log import Reader
from kbb.threads import serial_blas
from kbb.tuning import Tuning


@dataclass(frozen=True)
class Sums:
    """Sums over rows, in a basis of `size` functions. Clusters are sets of episodes, so their sums are independent."""

    moments: Moments | None  # None where only the `residuals` were summed
    gram: Moments | None  # with a horizon, the moments without a future
    weight: float  # of the rows
    residuals: Floats  # (FOLDS, size) b - A theta, at the `theta` that was learned so far
    noise: Floats  # (size, CLUSTERS) the same by cluster, less its mean
    starts: Floats  # (size, CLUSTERS) of the basis at the start states, by their weights
    start_weights: Floats  # (CLUSTERS,)

    def __add__(self, other: Sums) -> Sums:
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Sums(*(None if mine is None else mine + theirs for mine, theirs in pairs))  # type: ignore[arg-type]

    def with_moments_like(self, others: Sums, theta: Floats) -> Sums:
        """With the A of `others` for these rows' own, and the b under which their residuals at `theta` stand."""
        assert others.moments
        return replace(self, moments=others.moments.stretched(self.weight / others.weight, self.residuals, theta))


@dataclass(frozen=True)
class Pooled(Fit):
    """The solution of all shards' equations, seen from one of them.

    The sums and the ridges are scaled down to that shard's share of the rows. That leaves the coefficients and their
    errors as they are, and lets its rows stand for all others in whatever is computed from them.
    """

    whole_noise: Floats
    whole_gram: Moments | None

    def noise_of(self, td_errors: Floats) -> Floats:
        return self.whole_noise

    @property
    def myopic_moments(self) -> Moments:
        assert self.whole_gram is not None
        return self.whole_gram


def scaled(moments: Moments, share: float) -> Moments:
    return Moments(share * moments.a, share * moments.b)


@dataclass(frozen=True)
class Learned:
    """What the first shard's fit has settled, without its rows."""

    read: Reader
    recall: Recall | None
    as_logged: bool
    objective: Objective
    edge: Edge
    behaviour: Behaviour | None
    basis: Basis
    theta: Floats
    unit: float
    trace: float
    tuning: Tuning
    variances: Sequence[Trees]
    mean_weight: float  # of the user's weights, over all shards

    def sums(self, with_moments: bool, shard: int) -> Sums:
        """A row's moments cost the square of the basis's size, and the rest only its size."""
        with serial_blas():
            data, sample, design, q, start_weight = self._open(shard, store if with_moments else Streamed)
            amounts = sample.weight * sample.lambda_returns(sample.data.td_errors(q))
            residuals = design.sums(data.state_index, data.taken, amounts, sample.clusters, CLUSTERS)
            shares = np.bincount(sample.clusters, minlength=CLUSTERS) / len(data)
            weights, clusters = start_weight * data.start_weight, _start_clusters(data, sample.clusters)
            return Sums(
                moments_of(sample, design) if with_moments else None,
                moments_of(sample.myopic(), design) if self.objective.horizon else None,
                float(sample.weight.sum()),
                residuals.T.reshape(-1, FOLDS, len(residuals)).sum(0),
                residuals - residuals.sum(1, keepdims=True) * shares,
                design.mixed_sums(data.start, weights[:, None] * sample.policy(data.start), clusters, CLUSTERS),
                np.bincount(clusters, weights, CLUSTERS).astype(float),
            )

    def within_horizon(self, whole: Sums, ridges: Floats, endless: Evaluation, shard: int) -> Floats:
        """The shard's share of the policy's value step by step, followed by that of each cluster's error."""
        assert whole.moments and whole.gram
        with serial_blas():
            data, sample, design, _, start_weight = self._open(shard, Streamed)
            share = start_weight / whole.start_weights.sum()
            moments, gram = scaled(whole.moments, share), scaled(whole.gram, share)
            fit = Pooled(sample, design, moments, share * ridges, share * whole.noise, gram)
            result = within_horizon(fit, endless, self.objective)
            return share * np.append(result.by_step, result.with_errors(data, sample.clusters, CLUSTERS).errors)

    def _open(
        self, shard: int, designed: Callable[[Basis, Floats], Design]
    ) -> tuple[Transitions, Sample, Design, Floats, float]:
        """The transitions, their sample and design, the Q so far at their states, and the starts' weight."""
        prepared = self.read(shard)
        asked = recalling(prepared, self.recall)
        asked = replace(asked.as_logged() if self.as_logged else asked, objective=self.objective)
        data = self.edge.corrected(asked).without_horizon()
        propensity = data.propensity
        if propensity is None and self.behaviour:
            propensity = self.behaviour(data.states)[data.state_index, data.taken]
        # The same clusters for every policy, so that a lift's errors are paired.
        clusters = draw_clusters(data, np.random.default_rng([self.read.question.seed, shard]))
        data = replace(data, reward=data.reward / self.unit)
        sample = Sample(data, self.unit, clusters, data.weight, propensity, self.trace, self.tuning)
        design = designed(self.basis, data.states)
        q = design.q(self.theta[:, None])[:, :, 0]
        sample = reweighted(replace(sample, variances=self.variances), q)
        weight, start_weight = prepared.weights
        return (
            asked,
            replace(sample, weight=sample.weight * (weight / len(data) / self.mean_weight)),
            design,
            q,
            start_weight,
        )


def _start_clusters(data: Transitions, clusters: Ints) -> Ints:
    """An episode of one row has no transition, and may join any cluster."""
    return np.where(data.start_row >= 0, clusters[data.start_row], np.arange(len(data.start)) % CLUSTERS)
