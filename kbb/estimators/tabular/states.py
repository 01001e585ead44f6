"""Whether a log's states are finite, and their numbering if so."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.transitions import Transitions
from kbb.functions.lookup import fingerprints, is_label

ALWAYS_FINITE = 10  # distinct states
RECURRING_SHARE = 0.9
TAIL_SHARE = 0.02  # of the rows: a single column, such as an age, may trail off into values that are rare
STATES_PER_VISIT = 10  # among k states, "often" is k / 10 times: the more states, the more a smooth fit can pool


@dataclass(frozen=True)
class FiniteStates:
    """The k distinct states that the transitions use."""

    rows: Floats  # (k, d)
    code: Ints  # (m,) each of the data's states as an index into `rows`, and k for one that no transition uses

    def __len__(self) -> int:
        return len(self.rows)


def is_finite(data: Transitions) -> bool:
    """Whether the state is one categorical column, or has few distinct values that nearly all recur often."""
    if is_label(data.levels):
        return True
    if _plainly_too_many(data):
        return False
    states = number_states(data)
    visits = np.bincount(states.code[data.state_index], minlength=len(states))
    often = visits >= len(states) / STATES_PER_VISIT
    thin_tail = len(data.levels) == 1 and visits[~often].sum() <= TAIL_SHARE * visits.sum()
    return len(states) <= ALWAYS_FINITE or bool(often.mean() >= RECURRING_SHARE or thin_tail)


def number_states(data: Transitions) -> FiniteStates:
    used = np.zeros(len(data.states), bool)
    used[data.state_index] = used[data.next_index[data.discount > 0]] = used[data.start] = True
    keys = fingerprints(data.states)
    distinct = np.unique(keys[used])
    code = np.where(used, np.searchsorted(distinct, keys), len(distinct))
    example = np.zeros(len(distinct) + 1, np.intp)
    example[code] = np.arange(len(code))
    return FiniteStates(data.states[example[:-1]], code)


def _plainly_too_many(data: Transitions) -> bool:
    """Whether a small sample already has more distinct states than could all recur often."""
    most = max(ALWAYS_FINITE, math.isqrt(int(STATES_PER_VISIT * len(data) / RECURRING_SHARE)) + 1)
    sample = data.state_index[:: max(1, len(data) // (4 * most))]
    return len(np.unique(fingerprints(data.states[sample]))) > most
