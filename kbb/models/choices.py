"""What a model's policy does in which state, for a reader."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from kbb.functions.lookup import is_label
from kbb.functions.support import Listed
from kbb.models.model import Model

MOST_STATES = 1000
MOST_TRIED = 5  # columns


@dataclass(frozen=True)
class Choice:
    state: dict[str, Any]
    action: str
    value: float
    gains: list[float]  # each action's Q less their mean; not finite where the action is forbidden


def finite_choices(model: Model) -> list[Choice]:
    """The choice in each finite state, up to `MOST_STATES`. Empty if the states cannot be listed."""
    features, support = model.encoding.features, model.predictor.support
    if isinstance(support, Listed):
        states = [
            {feature.name: feature.decode(code) for feature, code in zip(features, row, strict=False)}
            for row in support.states[:MOST_STATES]
        ]
    elif is_label(model.encoding.levels):
        states = [{features[0].name: text} for text in (features[0].labels or [])[:MOST_STATES]]
    else:
        return []
    return _choices(model, states)


def choices_along(model: Model, column: str) -> list[Choice]:
    """The choices as one column varies, with the others at their typical values."""
    typical = {each.name: each.typical for each in model.summary.state_columns}
    places = [point.at for point in model.profile(column).points if point.at is not None]
    return _choices(model, [typical | {column: at} for at in places])


def telling_choices(model: Model) -> tuple[str, list[Choice]]:
    """A column and the choices along it: the first along which the action changes, among those that most drive it."""
    summary = model.summary
    ranked = dict.fromkeys([*(summary.choice_importance or summary.importance), *summary.state])
    columns = [name for name in ranked if name in summary.state][:MOST_TRIED]
    for column in columns:
        along = choices_along(model, column)
        if len({choice.action for choice in along}) > 1:
            return column, along
    return columns[0], choices_along(model, columns[0])


def _choices(model: Model, states: list[dict[str, Any]]) -> list[Choice]:
    if not states:
        return []
    answer = model.predict(states, ["actions", "q"])
    assert answer.actions is not None and answer.values is not None and answer.q is not None
    gains = (answer.q - np.ma.masked_invalid(answer.q).mean(axis=1).filled(0)[:, None]).tolist()
    return list(map(Choice, states, answer.actions, answer.values.tolist(), gains))
