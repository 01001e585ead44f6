"""A forecast that the log itself can check: fit on its earlier part, and forecast its last steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.estimates import Z
from kbb.core.results import Estimator, Log
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.report import Backtest, BacktestBin, Caveat, Findings, Interval

HELD_BACK = 1 / 3  # of the longest episode's steps, at most
FEWEST_STEPS = 6  # in the longest episode
FEWEST_EPISODES = 50
MOST_LOST = 0.05  # the share of episodes whose record may stop before the test does
BINS = 10


def backtest(data: Transitions, estimator_for: Callable[[Transitions], Estimator]) -> Backtest | None:
    """Of the logged policy, for the episodes that were going at the cut. None where the log is too short for that."""
    lengths = np.bincount(data.episode)
    steps = min(data.objective.horizon or len(data), int(HELD_BACK * lengths.max()))
    last = np.cumsum(lengths)[lengths > steps] - 1
    last = last[data.discount[last] > 0]
    if data.time is None or lengths.max() < FEWEST_STEPS or len(last) < FEWEST_EPISODES:
        return None
    earlier = data.time < np.quantile(data.time[last - steps + 1], MOST_LOST, method="higher")
    first = 1 + np.flatnonzero(earlier[:-1] & ~earlier[1:] & (data.episode[:-1] == data.episode[1:]))
    actual, complete = _returns(data, first, steps)
    if complete.sum() < max(FEWEST_EPISODES, (1 - 2 * MOST_LOST) * len(first)):
        return None
    first, actual = first[complete], actual[complete]
    weight = data.weight[first] / data.weight[first].mean()

    past = replace(
        data, start=data.state_index[first], start_weight=weight / len(first), start_row=np.full(len(first), -1)
    )
    past = replace(past, objective=replace(data.objective, horizon=steps), unmatched=None).subset(earlier)
    try:
        result = estimator_for(past).evaluate(past, Log())
    except InputError:
        return None
    forecast, naive = result.q[past.start, 0], _repeated(data, first, steps)
    total, misses = float(weight @ forecast), actual - forecast
    luck = Z * np.linalg.norm(weight * (misses - weight @ misses / len(first)))
    margin = float(np.hypot(len(first) * result.with_errors(past).margin, luck))
    gap = abs(float(weight @ misses))
    return Backtest(
        steps=steps,
        episodes=len(first),
        forecast=Interval(estimate=total, low=total - margin, high=total + margin),
        actual=float(weight @ actual),
        naive=float(weight @ naive),
        error=float(np.sqrt(weight @ misses**2 / len(first))),
        naive_error=float(np.sqrt(weight @ (actual - naive) ** 2 / len(first))),
        deciles=[
            _bin(weight[rows], forecast[rows], actual[rows], naive[rows])
            for rows in np.array_split(np.argsort(forecast, kind="stable"), BINS)
        ],
        miss=gap / (float(weight @ np.abs(forecast)) or gap) if gap > margin + 1e-6 * abs(total) else 0.0,
    )


def widen(findings: Findings) -> None:
    """Let the policy's value be as far off as the backtest's total was, if that was more than its interval allowed."""
    test, value = findings.backtest, findings.policy_value
    if not test or not test.miss:
        return
    margin = test.miss * abs(value.estimate)
    value.low, value.high = min(value.low, value.estimate - margin), max(value.high, value.estimate + margin)
    text = (
        f"Fitted without the log's last {test.steps:,} steps, the forecast for them is {test.forecast.estimate:,.6g}, "
        f"and they earned {test.actual:,.6g}. That is more than chance, so the interval allows for {test.miss:.0%}."
    )
    findings.warn(Caveat("backtest_missed", text))


def _returns(data: Transitions, first: Ints, steps: int) -> tuple[Floats, Flags]:
    """The discounted rewards of so many steps from each of the rows `first`, and whether the log shows them all."""
    total, weight, complete = np.zeros(len(first)), np.ones(len(first)), np.ones(len(first), bool)
    for step in range(steps):
        rows = np.minimum(first + step, len(data) - 1)
        shown = (first + step < len(data)) & (data.episode[rows] == data.episode[first])
        complete &= shown | (weight == 0)
        total += weight * shown * data.reward[rows]
        weight *= data.discount[rows]
    return total, complete


def _repeated(data: Transitions, first: Ints, steps: int) -> Floats:
    """What each episode would earn if the steps before its row in `first` came again."""
    total, gamma = np.zeros(len(first)), float(data.discount.max())
    for step in range(steps):
        rows = first - steps + step
        total += gamma**step * data.reward[rows] * ((rows >= 0) & (data.episode[rows] == data.episode[first]))
    return total


def _bin(weight: Floats, *amounts: Floats) -> BacktestBin:
    forecast, actual, naive = (float(np.average(each, weights=weight)) for each in amounts)
    return BacktestBin(forecast=forecast, actual=actual, naive=naive, episodes=len(weight))
