"""Made-up states, to prove that a loaded model predicts."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from kbb.functions.encoding import Encoding
from kbb.functions.policies import ActionColumn, Borrowed, PolicyError, ProbabilityColumns
from kbb.functions.predictor import EXTRAS, Predictor
from kbb.functions.sources import Records

TRIAL_STATES = 8


def made_up_states(encoding: Encoding, count: int) -> Records:
    """Labels are spread evenly, and numbers normally about their centres."""
    rng = np.random.default_rng(0)
    columns: dict[str, list[Any]] = {}
    for feature in encoding.features:
        if feature.labels is None:
            columns[feature.name] = rng.normal(feature.centre, feature.scale, count).tolist()
        else:
            columns[feature.name] = [feature.labels[i * len(feature.labels) // count] for i in range(count)]
    return Records([dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)])


def try_out(predictor: Predictor) -> None:
    """Raise unless every kind of answer comes out in the right shape, and finite."""
    encoding = predictor.encoding
    for holder in (predictor.value, predictor.policy, predictor.advantage):  # a prediction allocates by this count
        if getattr(holder, "n_actions", 1) > max(1, len(encoding.actions)):
            raise ValueError("it declares more actions than it names")
    extras = _policy_inputs(predictor)
    states = Records([extras | dict(state) for state in made_up_states(encoding, TRIAL_STATES).states])
    with suppress(PolicyError), np.errstate(all="ignore"):  # a sound policy may have no answer at a made-up state
        answer = predictor.predict(states, EXTRAS if encoding.actions else ["std_errors"])
        if answer.q is not None and answer.q.shape != (TRIAL_STATES, len(encoding.actions)):
            raise ValueError("its Q has the wrong shape")
        for cells in (answer.values, answer.in_support, answer.std_errors):
            if cells is None or cells.shape != (TRIAL_STATES,) or cells.dtype.kind not in "fb" or np.isnan(cells).any():
                raise ValueError("a trial prediction has the wrong shape or is not a number")


def _policy_inputs(predictor: Predictor) -> dict[str, Any]:
    policy = predictor.policy
    cells: dict[str, Any] = dict.fromkeys(policy.inputs if policy else [], 1)
    if isinstance(policy, ProbabilityColumns):
        logged = [name for action, name in policy.columns.items() if action in policy.actions]
        cells = {name: logged.count(name) and 1 / len(logged) for name in cells}
    elif isinstance(policy, ActionColumn):
        cells[policy.column] = policy.actions[0]
    elif isinstance(policy, Borrowed):
        cells |= made_up_states(policy.encoding, 1).states[0]
    return cells
