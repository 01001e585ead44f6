"""What to log next: how many more episodes, and which actions in which states."""

from __future__ import annotations

import math

import numpy as np

from kbb.core.estimates import Z
from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions
from kbb.decisions.splits import Binned, Test, conjunction, sample_of, totals_by
from kbb.decisions.visits import find_tried, state_visits
from kbb.functions.encoding import Encoding
from kbb.report import Experiment, Interval

POWER = 0.8416  # standard errors beyond the interval's own, for a chance of 80%
MOST_GROWTH = 1e6  # of the log; a difference that needs more is none
MOST_EXPERIMENTS, MOST_CONDITIONS = 3, 3
WORTH_TRYING = 0.01  # of the policy's steps
WASTE = 0.3  # what it counts against a region to hold a step that needs no experiment, beside 1 for a step that does


def episodes_to_settle(difference: Interval, episodes: int) -> int | None:
    """How many more would give an interval without 0 four times in five, if the difference is as estimated."""
    if not difference.low < 0 < difference.high or not difference.estimate:
        return None
    margin = abs(difference.estimate - (difference.low if difference.estimate > 0 else difference.high))
    ratio = (1 + POWER / Z) * margin / abs(difference.estimate)
    return math.ceil(float(f"{episodes * (ratio**2 - 1):.2g}")) if ratio < math.sqrt(MOST_GROWTH) else None


def experiments(
    asked: Transitions, result: Evaluation, encoding: Encoding, rng: np.random.Generator
) -> list[Experiment]:
    """For each action that the policy takes where the log hardly tries it, a region that holds those steps."""
    assert asked.target is not None
    rows, visits = sample_of(state_visits(asked, result), len(encoding.features))
    bare = asked.without_history()
    untried = asked.target[rows] * ~find_tried(bare, rng)(bare.states[rows])
    columns = [Binned.of(j, feature, bare.states[rows, j]) for j, feature in enumerate(encoding.features)]
    found = []
    for action in np.argsort(-visits @ untried)[:MOST_EXPERIMENTS]:
        need, inside = untried[:, action], np.ones(len(rows), bool)
        gains = visits * (need - WASTE * min(1.0, float(visits @ need) / WASTE) * (need == 0))
        tests: list[Test] = []
        for _ in range(MOST_CONDITIONS):
            best, chosen = gains @ inside + 0.05 * (visits @ need), None
            for column in columns:
                totals = totals_by(column.bins, column.size, np.column_stack([gains * inside, 0 * gains]))
                passes = column.tests(totals)
                if len(passes) and (kept := passes @ totals[:, 0]).max() > best:
                    best, chosen = kept.max(), (column, passes[kept.argmax()])
            if chosen is None:
                break
            tests.append(chosen)
            inside &= chosen[1][chosen[0].bins]
        if (share := float(visits @ (need * inside))) >= WORTH_TRYING:
            when = conjunction(tests, encoding.features)[1]
            found.append(Experiment(when=when, action=encoding.actions[action], share=share))
    return found
