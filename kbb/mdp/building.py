"""From a spec, or from stored bytes, to an MDP."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from kbb.errors import InputError
from kbb.mdp import families
from kbb.mdp.base import Mdp, check_size
from kbb.mdp.entries import Entries, assemble, number_labels
from kbb.mdp.finite import FiniteMdp
from kbb.mdp.specs import (
    CircleSpec,
    GymnasiumSpec,
    MatrixSpec,
    MdpInfo,
    RandomTabularSpec,
    Spec,
    SpecLimits,
    TabularSpec,
)
from kbb.mdp.square import from_square
from kbb.mdp.system import QuadraticSystem
from kbb.models import artifact

SPEC: TypeAdapter[Spec] = TypeAdapter(Spec)


def build(spec: Spec | Mapping[str, Any], limits: SpecLimits | None = None) -> Mdp:
    """Check a spec, or a dict of its fields, and build its MDP."""
    limits = limits or SpecLimits()
    match parsed := _parse(spec):
        case TabularSpec():
            return assemble(_tabular(parsed, limits), parsed.kind, limits, parsed.start)
        case GymnasiumSpec():
            return assemble(_gymnasium(parsed, limits), parsed.kind, limits, parsed.start)
        case MatrixSpec():
            return from_square(parsed, limits)
        case RandomTabularSpec():
            return families.random_tabular(parsed, limits)
        case CircleSpec():
            return families.circle(parsed, limits)
        case _:
            return families.system(parsed, limits)


def load(data: bytes) -> Mdp:
    """The MDP whose `to_bytes` gave `data`."""
    contents = artifact.unpack(data)
    info = MdpInfo.model_validate(contents.pop("info"))
    return QuadraticSystem(info, **contents) if info.states is None else FiniteMdp(info, **contents)


def _parse(spec: Spec | Mapping[str, Any]) -> Spec:
    try:
        return SPEC.validate_python(spec)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:])) or "kind"
        raise InputError("bad_spec", f"The spec's `{field}` is not valid. {first['msg']}.") from None


def _tabular(spec: TabularSpec, limits: SpecLimits) -> Entries:
    count = len(spec.state)
    check_size(limits, entries=count)
    for name in ("next_state", "probability", "reward", "action", "terminal"):
        if (column := getattr(spec, name)) is not None and len(column) != count:
            raise InputError(
                "unequal_lists", f"`{name}` has {len(column):,} entries and `state` has {count:,}. Give one for each."
            )
    states, (state, next_state) = number_labels(spec.state, spec.next_state)
    actions, (action,) = ([], [np.zeros_like(state)]) if spec.action is None else number_labels(spec.action)
    return Entries(
        states,
        actions,
        state,
        action,
        next_state,
        np.array(spec.probability, float),
        np.array(spec.reward, float),
        np.zeros(count, bool) if spec.terminal is None else np.array(spec.terminal, bool),
        row_name=lambda index: f"index {index}",
    )


def _gymnasium(spec: GymnasiumSpec, limits: SpecLimits) -> Entries:
    check_size(limits, entries=sum(len(outcomes) for choices in spec.P.values() for outcomes in choices.values()))
    rows = [
        (state, action, *outcome)
        for state, choices in spec.P.items()
        for action, outcomes in choices.items()
        for outcome in outcomes
    ]
    left, taken, probability, reached, reward, terminal = ([row[field] for row in rows] for field in range(6))
    states, (_, state, next_state) = number_labels(list(spec.P), left, reached)
    actions, (action,) = number_labels(taken)
    return Entries(
        states, actions, state, action, next_state, np.array(probability), np.array(reward), np.array(terminal, bool)
    )
