"""One run of a method on data whose states are not finite."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.core.results import Log, Result
from kbb.core.transitions import Transitions
from kbb.estimators.behaviour import fit_behaviour, uncovered_share
from kbb.estimators.brm import Minimax, boost_both, minimax, paper_sample
from kbb.estimators.conclusion import conclude, record
from kbb.estimators.containment import contained
from kbb.estimators.design import Streamed
from kbb.estimators.edges import edge_limits, within, without_unmatched
from kbb.estimators.krylov import boost
from kbb.estimators.lstd import Fit
from kbb.estimators.sample import Sample, draw_bins
from kbb.estimators.start import SmoothStart
from kbb.estimators.system import build_system
from kbb.estimators.weights import reweighted
from kbb.options import BrmOptions, FviOptions, KbbOptions, LstdOptions
from kbb.report import StopReason

STORED_ROWS = 100_000  # beyond these the basis is learned on part of the log, which grows slowly with it
MOST_STORED_ROWS = 300_000


class Run:
    """The basis is learned on `sample`, which is all of `data` unless that is very large, and solved on all of it."""

    def __init__(self, data: Transitions, options: LstdOptions | FviOptions, rng: np.random.Generator, log: Log):
        self.options, self.rng, self.log = options, rng, log
        limits = edge_limits(data)
        self.open_columns = np.flatnonzero(np.isfinite(limits).any(0)).tolist()
        self.data = data = within(without_unmatched(data), limits)
        self.behaviour = None if data.action is None else fit_behaviour(data, rng)
        self.logged = self.behaviour(data.states) if self.behaviour else None
        self.bins = draw_bins(data, rng)
        self.kept = _rows_to_store(data, rng)
        self.sample = self._sample(data, self.kept)
        smooth_options = options if isinstance(options, LstdOptions) else LstdOptions()
        self.start = SmoothStart(self.sample, smooth_options, len(data), limits, rng)

    def record(self, fit: Fit) -> None:
        if not isinstance(self.options, FviOptions):
            record(self.log, fit)

    def grow(self, fit: Fit) -> tuple[Fit, StopReason]:
        """What sets the methods apart, after the smooth start."""
        if isinstance(self.options, KbbOptions):
            return boost(fit, self.options.rounds, self.record)
        if not isinstance(self.options, BrmOptions):
            return fit, "solved"
        fit = minimax(fit)
        self.record(fit)
        if self.options.function_class == "linear":
            return fit, "solved"
        return boost_both(fit, self.options.rounds, self.record)

    def on_all_rows(self, fit: Fit, data: Transitions) -> Fit:
        """The same basis and ridges, solved on every row of `data`, which holds the policy."""
        if self.kept is None:
            return fit
        design = Streamed(fit.design.basis, data.states)
        q = design.q(fit.theta[:, None])[:, :, 0]
        sample = reweighted(self._sample(data, None), self.start.noise, self.start.shocked, q)
        sample = paper_sample(sample) if isinstance(fit, Minimax) else sample
        fit = contained(replace(fit, sample=sample, design=design, system=build_system(sample, design)))
        self.record(fit)
        return fit

    def result(self, fit: Fit, stop_reason: StopReason) -> Result:
        result = self.with_coverage(conclude(fit, stop_reason, self.log), fit.sample.data, self.logged)
        return replace(result, open_columns=self.open_columns)

    def with_coverage(self, result: Result, data: Transitions, logged: Floats | None) -> Result:
        """Values where the log hardly covers the target are extrapolated, so they are unknown within their spread."""
        if logged is None:
            return result
        assert result.visits is not None and result.q is not None
        uncovered = uncovered_share(data, logged, result.visits)
        slack = float(np.hypot(result.slack, uncovered * result.q[data.here, data.taken].std()))
        return replace(result, slack=slack, settings=result.settings | {"uncovered": uncovered})

    def _sample(self, data: Transitions, kept: Flags | None) -> Sample:
        propensity = data.propensity
        if propensity is None and self.logged is not None:
            propensity = self.logged[data.here, data.taken]
        # Rounded multiples of their own size are the same bits in any unit, so no choice can tip another way.
        unit = float(np.abs(data.reward).mean()) or 1.0
        data = replace(data, reward=(data.reward / unit).astype(np.float32).astype(float))
        if kept is None:
            return Sample(data, unit, self.bins, data.weight, propensity)
        part = data.subset(kept)
        return Sample(part, unit, self.bins[kept], part.weight, None if propensity is None else propensity[kept])


def _rows_to_store(data: Transitions, rng: np.random.Generator) -> Flags | None:
    """Whole groups at random; None for all rows."""
    if len(data) <= STORED_ROWS:
        return None
    wanted = min(STORED_ROWS * (len(data) / STORED_ROWS) ** 0.2, MOST_STORED_ROWS)
    order = rng.permutation(data.group[-1] + 1)
    taken = np.zeros(len(order), bool)
    taken[order[: 1 + np.bincount(data.group)[order].cumsum().searchsorted(wanted)]] = True
    return taken[data.group]
