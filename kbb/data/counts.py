"""Rows that stand for many identical ones.

They are written out again as the rows that they stand for, so that folds, penalties and intervals treat them as they
would the whole log. Where that would be too many, each copy keeps the rest of its count.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.data.layouts.unrolling import runs
from kbb.data.order import closes_run, opens_run
from kbb.data.reading import is_steady
from kbb.data.steps import Steps
from kbb.functions.sources import Rows

MOST_COPIES = 200_000  # steps, beyond the table's own


def repeated(steps: Steps, counts: Floats) -> Steps:
    """Copies of each episode or, where counts vary within episodes, of each step. They come in a fixed shuffle."""
    opens = opens_run(steps.episode)
    opens = opens if is_steady(counts, opens) else np.ones(len(counts), bool)
    first = np.flatnonzero(opens)
    sizes = np.diff(first, append=len(counts))
    copies = np.ceil(counts[first] * min(1, MOST_COPIES / max(counts.sum(), 1))).clip(min=1).astype(np.int64)
    original = np.random.default_rng(0).permutation(np.repeat(np.arange(len(first)), copies))
    episode, place = runs(sizes[original])
    step = first[original][episode] + place

    is_start = np.zeros(len(counts), bool)
    is_start[steps.start_row[steps.start_row >= 0]] = True
    start_row, lone = np.flatnonzero(is_start[step]), steps.start[steps.start_row < 0]
    owners = np.concatenate([episode, episode, np.full(len(lone), len(original))])
    states, index = _own_states(steps, np.concatenate([steps.state_index[step], steps.next_index[step], lone]), owners)
    here, after, lone = np.split(index, [len(step), 2 * len(step)])
    return replace(
        steps,
        states=states,
        state_index=here,
        next_index=after,
        ended=steps.ended[step],
        episode=episode,
        start=np.append(here[start_row], lone),
        start_row=np.append(start_row, np.full(len(lone), -1)),
        reward_rows=steps.reward_rows[step],
        unmatched=None if steps.unmatched is None else steps.unmatched[step],
        matched_share=None if steps.matched_share is None else steps.matched_share[step],
        episodes=round(counts[opens_run(steps.episode)].sum()) if steps.episodes else 0,
        cut_offs=round(counts[closes_run(opens_run(steps.episode)) & ~steps.ended].sum()) if steps.episodes else 0,
        count=counts[step] / copies[original][episode],
    )


def _own_states(steps: Steps, used: Ints, owners: Ints) -> tuple[Rows, Ints]:
    """A state for each one that each owner uses, and the index of every use among them."""
    states, size, own = steps.states, len(steps.states), len(steps.states.rows)
    keys, index = np.unique(((used >= own) * (owners.max() + 1) + owners) * size + used, return_inverse=True)
    kept = keys % size
    return replace(
        states, rows=states.rows[kept[kept < own]], next_rows=states.next_rows[kept[kept >= own] - own]
    ), index
