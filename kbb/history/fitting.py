"""History columns go onto the states before a fit, and are averaged out of what is served for a bare state."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.objective import Objective
from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions
from kbb.data import Prepared
from kbb.functions.encoding import Encoding, Feature, numeric_feature
from kbb.functions.history import History, Memory, Recall, onward_inputs
from kbb.functions.stages import Stages
from kbb.functions.trees import Trees
from kbb.history.averaging import mean_over_histories
from kbb.history.buyers import purchases_of
from kbb.history.detection import what_to_remember
from kbb.learners.boosting import Booster, Shape

ONWARD_ROWS = 30_000


@dataclass(frozen=True)
class Past:
    """What to fit: as in `Prepared`, but with any history columns after the others."""

    data: Transitions
    logged: Transitions | None
    encoding: Encoding
    recall: Recall | None = None

    @property
    def names(self) -> list[str]:
        return self.recall.memory.names if self.recall else []

    def served(
        self, asked: Transitions, result: Evaluation, stages: Stages | None
    ) -> tuple[Evaluation, Stages | None, History | None]:
        """The fit of `asked` and its stages as functions of the bare state, and the part that knows histories."""
        if not self.recall:
            return result, stages, None
        means = mean_over_histories(asked, stages.values if stages else [result.value])
        history = History(self.recall, result.value, stages and replace(stages, choosers=[]))
        return replace(result, value=means[-1]), stages and replace(stages, values=means), history


def remembering(prepared: Prepared, until: float | None = None) -> Past:
    """What is remembered depends on the logged policy's transitions alone, so it is the same for every policy.

    For events, which are nothing without their history, `until` is when their table stops.
    """
    data, encoding, options = prepared.transitions, prepared.encoding, prepared.question.options
    wanted = getattr(options, "history", False)
    logged = data.as_logged() if prepared.logged is None else prepared.logged
    labels, actions = prepared.taken or (encoding.actions, data.taken)
    endless = replace(logged, objective=Objective(options.horizon)).without_horizon()
    memory: Memory | None = None
    if wanted is not False and until is not None:
        memory = purchases_of(data, until)
    elif wanted is not False:
        memory = what_to_remember(endless, actions, encoding, insist=bool(wanted))
    if memory is None:
        return Past(data, prepared.logged, encoding)

    columns = memory(logged, actions)
    scaled = map(numeric_feature, memory.names, columns.T) if until is None else map(Feature, memory.names)
    recall = Recall(memory, list(scaled), labels)
    histories = recall.encode(columns)
    named = replace(encoding, controls=encoding.controls + recall.features)
    if prepared.logged is None:
        return Past(_with(data, histories), None, named, recall)
    return Past(_with(data, histories[_origins(data, logged)]), _with(logged, histories), named, recall)


def recalling(shard: Prepared, recall: Recall | None) -> Transitions:
    """The transitions of another part of a log, with the history columns that `remembering` chose for it."""
    data = shard.transitions
    if recall is None:
        return data
    return _with(data, recall.encode(recall.memory(data.as_logged(), shard.taken[1] if shard.taken else data.taken)))


def fit_onward(asked: Transitions, q: Floats, width: int) -> Trees | None:
    """How V changes over a step, for a last row that has earned its reward. `width` counts the state's own columns."""
    rows, v = np.flatnonzero(asked.discount > 0), asked.expect(q)
    if not len(rows):
        return None
    rows = np.random.default_rng(0).permutation(rows)[:ONWARD_ROWS]
    states, first = asked.states[asked.state_index[rows]], len(asked.levels) - asked.remembered
    inputs = onward_inputs(states[:, :width], states[:, first:], asked.reward[rows])
    booster = Booster(inputs, np.pad(asked.levels[:width] > 0, (0, asked.remembered + 1)))
    return booster.fit(v[asked.next_index[rows]] - v[asked.state_index[rows]], Shape(trees=20, depth=4, leaf_rows=50))


def _with(data: Transitions, histories: Floats) -> Transitions:
    count = histories.shape[1]
    states = np.hstack([data.states, histories])
    return replace(data, states=states, levels=np.pad(data.levels, (0, count)), remembered=count)


def _origins(controlled: Transitions, logged: Transitions) -> Ints:
    """With continuous actions, a logged state is there once for each action. This gives each its original."""
    origins, going = np.zeros(len(controlled.states), np.intp), logged.discount > 0
    origins[controlled.next_index[going]], origins[controlled.start] = logged.next_index[going], logged.start
    origins[controlled.state_index] = logged.state_index
    return origins
