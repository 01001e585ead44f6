"""Whether an episode's past tells more of its future than its state does, and which parts of the past.

If the state holds all that matters, the surprises (TD errors) still to come have mean 0 whatever came before, wherever
the log was cut off. So a quick fit is made on the state alone, and its coming surprises are regressed on the history.
That fit's own errors are predictable too, so the part that is explained must be material as well as significant.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.estimates import standard_error
from kbb.core.results import Evaluation, Log
from kbb.core.traces import sum_ahead
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.estimators.methods import estimator_for
from kbb.functions.encoding import Encoding
from kbb.functions.history import Surprises, outcomes
from kbb.functions.trees import Trees, with_action
from kbb.learners.boosting import Booster, Shape
from kbb.learners.smooth import MOST_LEVELS
from kbb.options import KbbOptions
from kbb.question import Question
from kbb.tuning import DEFAULT, Tuning

HALF_LIFE = 4.0
FEWEST_ROWS = 200
MATERIAL = 0.05  # of the standard deviation of returns
LEAST_SPREAD = 0.3  # of the mean one
FEW_GROUPS = 30  # at which twice the evidence is asked for, as its standard error is itself uncertain


@dataclass(frozen=True)
class Look:
    """How closely to look, and what counts as evidence."""

    rows: int
    features: int
    rounds: int  # of boosting in the fit
    trees: int  # for each expected outcome
    significant: float  # standard errors
    tuning: Tuning = DEFAULT


# Most Markov logs are cleared at a glance. History is used only if it survives each closer look.
HASTY = Tuning(variance_weights=False, second_pilot=False)  # a rougher fit only sends more logs on to the next look
LOOKS = (Look(6000, 20, 0, 4, 2.0, HASTY), Look(18_000, 40, 0, 6, 3.0), Look(60_000, 150, 6, 30, 4.5))


def what_to_remember(data: Transitions, actions: Ints, encoding: Encoding, insist: bool) -> Surprises | None:
    """From the logged policy's transitions. None where history does not matter, unless the user would `insist`."""
    if np.count_nonzero((data.episode[1:] == data.episode[:-1]) & (data.discount[:-1] > 0)) < (insist or FEWEST_ROWS):
        return None
    for look in LOOKS[-1:] if insist else LOOKS:
        rows = data.some_groups(look.rows, np.random.default_rng(0))
        part = data.subset(rows)
        try:
            pilot = quick_fit(part, encoding, look)
        except InputError:  # the full fit will say why
            return None
        fits = [_expectation(part, actions[rows], y, look.trees) for y in outcomes(part, pilot.value)]
        expected, least = [trees for trees, _ in fits], [least for _, least in fits]
        memory = Surprises(pilot.value, expected, least, HALF_LIFE, _opening(data), list(range(len(Surprises.COLUMNS))))
        kept = _telling_columns(part, memory(part, actions[rows])[part.state_index], pilot, look)
        if not kept and not insist:
            return None
    # The number of steps says how much the other columns are to be believed.
    return replace(memory, kept=sorted({0, *(kept or [2, 4]), *([] if memory.opening is None else [1])}))


def quick_fit(data: Transitions, encoding: Encoding, look: Look) -> Evaluation:
    """The same for every method and seed, so that they all remember the same."""
    question = Question.model_validate({"gamma": 1})
    question.options = KbbOptions(features=look.features, rounds=look.rounds).tuned(look.tuning)
    return estimator_for(data, question, encoding, np.random.default_rng(0), served=False).evaluate(data, Log())


def _expectation(data: Transitions, actions: Ints, outcome: Floats, trees: int) -> tuple[Trees, float]:
    """The outcome's mean and spread, and a floor for the spread.

    Leaves are large, since one that held a single episode would take its kind for the state's effect.
    """
    known = ~np.isnan(outcome)
    inputs, outcome = with_action(data.states[data.state_index], actions)[known], outcome[known]
    booster = Booster(inputs, np.append(data.levels > 0, True))
    shape = Shape(trees, depth=4, rate=min(0.8, 6 / trees), leaf_rows=len(data) ** 0.5)
    mean = booster.fit(outcome, shape)
    distance = np.abs(outcome - mean(inputs)[:, 0])
    spread = booster.fit(distance, replace(shape, trees=trees // 3, depth=3, rate=0.5))
    return Trees.join([mean, spread]), LEAST_SPREAD * float(distance.mean()) or 1.0


def _opening(data: Transitions) -> float | None:
    """The log's first time, if far more episodes appear then than at any other: those were already under way."""
    if data.time is None:
        return None
    times, counts = np.unique(data.time[np.diff(data.episode, prepend=-1) > 0], return_counts=True)
    crowded = len(times) > 1 and counts[0] > 2 * np.median(counts[1:]) and 0.02 < counts[0] / counts.sum() < 0.98
    return float(times[0]) if crowded else None


def _telling_columns(data: Transitions, columns: Floats, pilot: Evaluation, look: Look) -> list[int]:
    """By forward selection among `columns`, (n, k); none unless together they explain a material part of returns."""
    surprises = pilot.td_errors if data.unmatched is None else pilot.td_errors * ~data.unmatched
    coming = sum_ahead(surprises, data.discount * data.continues)
    spread = float(np.std(pilot.q[data.state_index, 0] + coming))
    if spread <= 1e-6 * np.abs(data.reward).max():
        return []
    x, y = columns - columns.mean(0), (coming - coming.mean()) / spread
    floor, explained = 1e-6 * np.linalg.norm(x, axis=0) + 1e-12, 0.0
    between_levels = _between_levels(data, y)
    kept: list[int] = []
    for _ in range(x.shape[1]):
        sizes = np.linalg.norm(x, axis=0)
        x = np.where(sizes > floor, x / np.maximum(sizes, floor), 0)
        floor = np.full(len(sizes), 1e-3)
        slopes = y @ x
        scores = [
            _score(column * (y - slope * column), slope, data.group) for column, slope in zip(x.T, slopes, strict=True)
        ]
        gains = np.where(
            np.array(scores) > look.significant * (1 + FEW_GROUPS / (data.group[-1] + 1)), slopes**2 / len(y), 0
        )
        best = int(gains.argmax())
        if gains[best] <= (MATERIAL / 2) ** 2:
            break
        kept, explained = [*kept, best], explained + gains[best]
        y, x = y - slopes[best] * x[:, best], x - np.outer(x[:, best], x[:, best] @ x)
    return kept if explained - between_levels > MATERIAL**2 else []


def _between_levels(data: Transitions, y: Floats) -> float:
    """The variance of `y` that different groups share through a category with more levels than a quick fit sees.

    The past would stand in for such a category, though the state holds it.
    """
    found = [0.0]
    for column in np.flatnonzero(data.levels > MOST_LEVELS):
        level = np.unique(data.states[data.state_index, column], return_inverse=True)[1]
        cell = np.unique(data.group * len(data) + level, return_inverse=True)[1]
        products, pairs = (
            np.sum(np.bincount(level, each) ** 2) - np.sum(np.bincount(cell, each) ** 2) for each in (y, None)
        )
        found.append(products / pairs if pairs > len(data) else 0.0)
    return max(found)


def _score(errors: Floats, slope: float, group: Ints) -> float:
    """The slope in standard errors, where only groups are independent."""
    return abs(slope) / max(standard_error(errors, group), 1e-12)
