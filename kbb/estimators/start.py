"""The smooth start: a small fit learns the metric, the noise and where features are needed for a larger one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.estimators.basis import Basis
from kbb.estimators.design import Stored, store
from kbb.estimators.innovations import linear_columns
from kbb.estimators.lstd import Fit
from kbb.estimators.moments import moments_of
from kbb.estimators.ridge import tuned
from kbb.estimators.sample import Sample
from kbb.estimators.setup import Setup
from kbb.estimators.weights import learn_variances, reweighted
from kbb.functions.smooth import FIRST_OWN, KERNEL, QUADRATICS, SCALED_INPUTS, SCALED_RAMPS
from kbb.learners.metric import MOST_DIRECTIONS, learn_metric, rank_columns, unit_spread
from kbb.learners.smooth import (
    CANDIDATES,
    FEW_LEVELS,
    choose_inputs,
    conditioner,
    make_smooth,
    spread_out,
    with_products,
)
from kbb.options import LstdOptions

PILOT_CENTRES = 80
CENTRES = 500  # at most, for 50,000 rows
HEADROOM = 6  # how many times more centres follow a small fit that used all of its own
LEADING_COLUMNS = 24
MOST_COLUMNS = 300
KERNEL_COEFFICIENTS, OTHER_COEFFICIENTS = 1400, 1200  # for all actions together
REVIVAL = 100  # by which ridges are divided before they are tuned for another policy
FEW_INPUTS = 12  # need only one small fit to find their metric


class SmoothStart:
    """Builds and fits one smooth basis after another, each shaped by the fit before it."""

    def __init__(self, setup: Setup, options: LstdOptions, rng: np.random.Generator) -> None:
        self.tuning = setup.tuning
        self.options, self.all_rows, self.rng = options, setup.rows, rng
        sample, data, limits = setup.sample, setup.sample.data, setup.edge.limits
        columns = _useful_columns(sample, rng)
        self.leading = columns[: min(LEADING_COLUMNS, max(OTHER_COEFFICIENTS // (8 * data.n_actions), 12))]
        self.inputs = choose_inputs(data.states, data.levels, columns, limits)
        self.probes = rng.choice(data.state_index, min(len(data), 2000), replace=False)
        self.u, self.large = self.inputs(data.states[self.probes]), data.levels[self.inputs.columns] > FEW_LEVELS

    def fit(self, sample: Sample, on_fit: Callable[[Fit], None]) -> Fit:
        fit = self.first(sample)
        for large in self.sizes():
            on_fit(fit)
            fit = self.refine(fit, large)
        on_fit(fit)
        return fit

    def sizes(self) -> list[bool]:
        """For each fit after the first, whether it is the large one."""
        width = np.count_nonzero(~self.large) + self.large.any()
        return [] if not width else [True] if width <= FEW_INPUTS or not self.tuning.second_pilot else [False, True]

    def first(self, sample: Sample) -> Fit:
        leading = np.isin(self.inputs.columns, self.leading[:MOST_DIRECTIONS])
        metric = unit_spread(np.eye(len(leading))[:, leading], self.u)
        return self._fit(sample, metric, self._pilot_centres(sample), None)

    def refine(self, fit: Fit, large: bool) -> Fit:
        sample, basis = fit.sample, fit.design.basis
        metric = learn_metric(basis.smooth, basis.expansion(fit.theta[:, None]).smooth_weights[:, :, 0], self.u)
        metric = metric if sample.tuning.learned_metric else basis.smooth.metric
        sample = replace(sample, variances=learn_variances(fit))
        if large and sample.tuning.innovations and basis.n_actions > 1 and isinstance(fit.design, Stored):
            sample = replace(sample, linear_columns=list(linear_columns(sample.data, fit.design.smooth)))
        centres = self._centres(fit) if large else self._pilot_centres(sample)
        return self._fit(reweighted(sample, fit.q), metric, centres, fit)

    def _fit(self, sample: Sample, metric: Floats, centres: int, earlier: Fit | None) -> Fit:
        data, need = sample.data, _need(earlier) if earlier and sample.tuning.centres_by_need else None
        candidates = data.states[self.rng.choice(data.state_index, min(CANDIDATES, 8 * centres + 1), p=need)]
        chosen = spread_out(self.inputs(candidates) @ metric, centres, self.rng)
        smooth = make_smooth(self.inputs, self.u, self.leading, metric, chosen)
        if earlier and sample.tuning.products:
            terms = np.flatnonzero(np.isin(self.inputs.columns, self.leading) & ~self.large)
            smooth = with_products(smooth, self.u, data.expect(earlier.q)[self.probes], terms)
        mix = conditioner(smooth, self.u)
        blocks = smooth.blocks(self.leading)[: mix.shape[1]]
        design = store(Basis(smooth, mix, blocks, self._shared(blocks, data.n_actions), data.n_actions), data.states)
        ridges = np.full(design.basis.blocks.max() + 1, self.options.ridge or 0.0)
        fit = Fit(sample, design, moments_of(sample, design), ridges, tunable=self.options.ridge is None)
        return tuned(fit, earlier.ridges if earlier else None) if self.options.ridge is None else fit

    def retuned(self, fit: Fit) -> Fit:
        """With ridges for a policy that goes elsewhere. They start low, since a block that was idle may now matter."""
        lstd = Fit(fit.sample, fit.design, fit.moments, fit.ridges, pinned=fit.pinned)
        return replace(fit, ridges=tuned(lstd, fit.ridges / REVIVAL).ridges) if self.options.ridge is None else fit

    def _pilot_centres(self, sample: Sample) -> int:
        asked = PILOT_CENTRES if self.options.features is None else self.options.features
        return min(PILOT_CENTRES, asked, self._room(sample))

    def _centres(self, fit: Fit) -> int:
        """Several times what the small fit could use, and more where only part of the rows were in it."""
        if self.options.features is not None:
            return self.options.features
        wanted = PILOT_CENTRES * (1 + HEADROOM * fit.saturation**4) * (self.all_rows / len(fit.sample.data)) ** 0.2
        most = CENTRES * (self.all_rows / 50_000) ** (0.3 if self.all_rows < 50_000 else 0.04)
        return int(min(wanted, most, self._room(fit.sample)))

    def _room(self, sample: Sample) -> int:
        """With so many actions that each would get only a few centres, they share them all."""
        each = KERNEL_COEFFICIENTS // sample.data.n_actions
        return min(len(sample.data) // 3, each if each >= PILOT_CENTRES else 2 * PILOT_CENTRES)

    def _shared(self, blocks: Ints, n_actions: int) -> Flags:
        """(p,) the features that have one coefficient for all actions. The more actions, the more of them."""
        crowded = KERNEL_COEFFICIENTS // n_actions < PILOT_CENTRES
        shared = np.isin(blocks, [SCALED_INPUTS, SCALED_RAMPS, *([KERNEL] if crowded else [])])
        shared[1 : 1 + len(self.large)] = self.large
        ramps = (blocks >= FIRST_OWN) & ((blocks - FIRST_OWN) % 2 == 1)
        for kind in (blocks == QUADRATICS, ramps):
            if n_actions * np.count_nonzero(~shared & (blocks != KERNEL)) > OTHER_COEFFICIENTS:
                shared |= kind
        return shared & (n_actions > 1)


def _useful_columns(sample: Sample, rng: np.random.Generator) -> Ints:
    """All columns or, where there are many, the most useful first."""
    data = sample.data
    if len(data.levels) <= MOST_DIRECTIONS:
        return np.arange(len(data.levels))
    rows = rng.permutation(len(data))[:10_000]
    ending = data.discount.max() - data.discount
    returns = sample.lambda_returns(data.reward - data.constant_value * ending)
    ranked = rank_columns(data.states[data.state_index[rows]], data.levels, returns[rows])
    return ranked[: max(1, min(MOST_COLUMNS, OTHER_COEFFICIENTS // (2 * data.n_actions)))]


def _need(fit: Fit) -> Floats:
    """(n,) where centres should go: where the fit errs and, off-policy, where the target goes."""
    sample = fit.sample
    errors = np.abs(fit.td_errors)
    errors /= np.sqrt(np.mean(errors**2)) or 1.0
    if sample.data.target is not None:
        visits = np.maximum(fit.occupancy(fit.mean_basis(sample.data.state_index, sample.data.weight)), 0)
        errors *= np.minimum(visits / (visits.mean() or 1.0), 30)
    return (1 + errors) / (1 + errors).sum()
