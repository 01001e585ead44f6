"""A log whose states are not finite, made ready for a basis to be fitted to it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Flags
from kbb.core.results import Log
from kbb.core.transitions import Transitions
from kbb.estimators.behaviour import fit_behaviour
from kbb.estimators.containment import contained
from kbb.estimators.design import Streamed
from kbb.estimators.edges import find_edge
from kbb.estimators.inference import record
from kbb.estimators.lstd import Fit
from kbb.estimators.newton import by_newton
from kbb.estimators.sample import LAMBDA, ON_POLICY_LAMBDA, Sample, draw_clusters
from kbb.estimators.weights import reweighted
from kbb.tuning import DEFAULT, Tuning

STORED_ROWS = 100_000  # beyond these the basis is learned on part of the log, which grows slowly with it
MOST_STORED_ROWS = 300_000


class Setup:
    """The basis is learned on `sample`, which is all of `data` unless that is very large, and solved on all of it."""

    def __init__(self, data: Transitions, rng: np.random.Generator, tuning: Tuning = DEFAULT, rows: int = 0):
        """Where `data` is itself a sample, `rows` counts the whole log's transitions."""
        self.tuning, self.rows = tuning, rows or len(data)
        self.edge, self.trace = (
            find_edge(data),
            (ON_POLICY_LAMBDA if data.action is None else LAMBDA)
            if tuning.traces and not data.objective.horizon
            else 0.0,
        )
        # Off-policy A may be nearly singular, and a horizon applies it many times, so there it comes from every row.
        self.needs_whole_matrix = data.action is not None or bool(data.objective.horizon)
        self.data = data = self.edge.corrected(data).without_horizon()
        self.behaviour = None if data.action is None else fit_behaviour(data, rng)
        self.logged = self.behaviour(data.states) if self.behaviour else None
        self.clusters = draw_clusters(data, rng)
        self.kept = None if rows else _rows_to_store(data, rng)
        self.sample = self._sample(data, self.kept)

    def on_all_rows(self, fit: Fit, data: Transitions, log: Log) -> Fit:
        """The same basis and ridges, solved on every row of `data`, which holds the policy."""
        if self.kept is None:
            return fit
        design, learned = Streamed(fit.design.basis, data.states), fit.sample
        sample = replace(self._sample(data, None), variances=learned.variances, linear_columns=learned.linear_columns)
        sample = reweighted(sample, q := design.q(fit.theta[:, None])[:, :, 0])

        def step(at: Fit) -> Fit:
            return at.stretched(sample, design, q if at is fit else at.q)

        whole = contained((not self.needs_whole_matrix and by_newton(fit, step)) or fit.on(sample, design))
        record(log, whole)
        return whole

    def _sample(self, data: Transitions, kept: Flags | None) -> Sample:
        propensity = data.propensity
        if propensity is None and self.logged is not None:
            propensity = self.logged[data.state_index, data.taken]
        # Rounded multiples of their own size are the same bits in any unit, so no choice can tip another way.
        unit = float(np.abs(data.reward).mean()) or 1.0
        data = replace(data, reward=(data.reward / unit).astype(np.float32).astype(float))
        if kept is None:
            return Sample(data, unit, self.clusters, data.weight, propensity, self.trace, self.tuning)
        part = data.subset(kept)
        propensity = None if propensity is None else propensity[kept]
        return Sample(part, unit, self.clusters[kept], part.weight, propensity, self.trace, self.tuning)


def _rows_to_store(data: Transitions, rng: np.random.Generator) -> Flags | None:
    """Whole groups at random; None for all rows."""
    if len(data) <= STORED_ROWS:
        return None
    wanted = min(STORED_ROWS * (len(data) / STORED_ROWS) ** 0.2, MOST_STORED_ROWS)
    return data.some_groups(wanted, rng)
