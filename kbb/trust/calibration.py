"""Predicted against realised returns, and a test of whether the state holds all that matters."""

from __future__ import annotations

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.results import Evaluation
from kbb.core.traces import sum_ahead, sum_behind
from kbb.core.transitions import Transitions
from kbb.report import Calibration, CalibrationBin

MOST_BINS = 10
ROWS_PER_BIN = 30
QUANTILE_ROWS = 10_000
FADING = 0.9  # of a past surprise, each step
SIGNIFICANT = 4.0  # standard errors
MATERIAL = 0.1  # of the standard deviation of returns


def calibrate(data: Transitions, result: Evaluation) -> Calibration | None:
    """Check a fit of the logged policy. None where no state has a held-out prediction."""
    predicted = result.held_out[data.state_index]
    rows = np.flatnonzero(np.isfinite(predicted))
    if not len(rows):
        return None
    carry = data.discount * data.continues
    cut = data.discount - carry  # the discount at which a row hands over to a prediction
    completion = np.where(np.isfinite(result.held_out), result.held_out, result.q[:, 0])[data.next_index]
    returns = sum_ahead(data.reward + cut * completion, carry)
    memory, misses = _memory(data, data.td_errors(result.q), carry, float(returns.std()))
    return Calibration(
        bins=_bins(predicted[rows], returns[rows], data.weight[rows], data.group[rows]),
        observed_share=float(np.clip(1 - sum_ahead(cut, carry).mean(), 0, 1)),
        memory=memory,
        state_misses_something=misses,
    )


def _bins(predicted: Floats, returns: Floats, weight: Floats, group: Ints) -> list[CalibrationBin]:
    n_bins = min(MOST_BINS, max(1, len(predicted) // ROWS_PER_BIN))
    sample = np.sort(predicted[:: max(1, len(predicted) // QUANTILE_ROWS)])
    edges = sample[np.arange(1, n_bins) * len(sample) // n_bins]
    place = np.searchsorted(edges, predicted, side="right").astype(np.int8)
    members = (np.flatnonzero(place == index) for index in range(n_bins))
    return [_bin(predicted[rows], returns[rows], weight[rows], group[rows]) for rows in members if len(rows)]


def _bin(predicted: Floats, returns: Floats, weight: Floats, group: Ints) -> CalibrationBin:
    share = weight / weight.sum()
    gap = returns - predicted
    errors = np.bincount(group, share * (gap - share @ gap))
    return CalibrationBin(
        predicted=float(share @ predicted),
        realised=float(share @ returns),
        std_error=float(np.linalg.norm(errors)),
        rows=len(share),
    )


def _memory(data: Transitions, surprises: Floats, carry: Floats, spread: float) -> tuple[float | None, bool]:
    """The correlation of an episode's past surprises (TD errors) with its later ones, and whether it matters.

    If the state holds all that matters, nothing in the past predicts a later surprise, wherever the log was cut off.
    The fit's own small errors are predictable too, so the part of the return that the past explains must be material
    beside the `spread` of returns, as well as significant.
    """
    rows = np.flatnonzero(data.continues)
    past = sum_behind(surprises, FADING * data.continues)[rows]
    future = sum_ahead(surprises, carry)[rows + 1]
    sizes = float(np.linalg.norm(past)), float(np.linalg.norm(future))
    if min(sizes) <= 1e-6 * np.abs(data.reward).max() * np.sqrt(len(rows)):
        return None, False
    products = np.bincount(data.group[rows], past * future)
    correlation = float(products.sum() / (sizes[0] * sizes[1]))
    significant = abs(products.sum()) > SIGNIFICANT * np.linalg.norm(products)
    explained = abs(correlation) * sizes[1] / np.sqrt(len(rows))
    return correlation, bool(significant and explained > MATERIAL * spread)
