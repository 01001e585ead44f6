"""A Markov chain as people write one down: a square matrix of probabilities, in a spec or in a table."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from kbb.arrays import Flags, Floats
from kbb.errors import InputError
from kbb.mdp.base import check_size
from kbb.mdp.entries import Entries, assemble, bad_sum, numbered
from kbb.mdp.finite import FiniteMdp
from kbb.mdp.matrices import as_array
from kbb.mdp.specs import Label, MatrixSpec, SpecLimits
from kbb.tables import Table, label, name_key


def from_square(spec: MatrixSpec, limits: SpecLimits) -> FiniteMdp:
    check_size(limits, states=len(spec.P))
    moves = as_array("P", spec.P, ("S", "S"))
    states = numbered(len(moves)) if spec.states is None else list(map(label, spec.states))
    if not len(states) == len(set(states)) == len(moves):
        raise InputError("bad_matrix", f"`states` must have {len(moves)} different labels, one for each row of `P`.")
    moves = moves / 100 if np.allclose(moves.sum(axis=1)[moves.any(axis=1)], 100, rtol=0.02) else moves
    if np.allclose(moves.sum(axis=0), 1, atol=0.01) and not np.allclose(moves.sum(axis=1), 1, atol=0.01):
        raise InputError("bad_matrix", "The columns of `P` sum to 1, and its rows do not. Transpose it.")
    over = _marked(states, dict.fromkeys(spec.terminal_states or [], 1.0), "terminal_states") > 0
    if (empty := ~moves.any(axis=1) & ~over).any():
        raise bad_sum(f"state {states[empty.argmax()]!r}", 0)
    moves[over] = np.eye(len(moves))[over]
    absorbing: Flags = (moves != 0).sum(axis=1) == (moves.diagonal() != 0)

    if isinstance(spec.reward, Mapping):
        reward = _marked(states, spec.reward, "reward")
    elif isinstance(spec.reward, list):
        reward = as_array("reward", spec.reward, (len(states),))
    else:
        reward, over = np.full(len(states), 1.0 if spec.reward is None else spec.reward), over | absorbing
    state, reached = np.nonzero(moves)
    entries = Entries(
        states, [], state, 0 * state, reached, moves[state, reached], (reward * ~over)[state], over[reached]
    )
    mdp = assemble(entries, spec.kind, limits, spec.start)
    if spec.reward is None:
        mdp.info.warnings.append(
            "The matrix has no `reward`, so a value counts the steps until a state that is never left."
        )
    return mdp


def _marked(states: list[str], values: Mapping[Label, float], field: str) -> Floats:
    """The values in the states' order, with 0 for a state that has none."""
    by_label = {label(state): value for state, value in values.items()}
    if unknown := by_label.keys() - set(states):
        raise InputError(
            "bad_matrix", f"`{field}` names {min(unknown)!r}, which is not among the states {states[:20]}."
        )
    return np.array([by_label.get(state, 0.0) for state in states])


def as_matrix(table: Table) -> MatrixSpec | None:
    """The matrix in a table with a column for each state, if it is one.

    A column may name the rows, in any order, and then a state without a row is an ending. An empty cell is 0.
    """
    reward = table.find("reward")
    names = [name for name in table.names if name != reward]
    if not 1 < table.rows <= len(names):
        return None
    first = next((name for name in names if table.kind(name) == "text" and not _has_percentages(table, name)), names[0])
    others = [name for name in names if name != first]
    states = list(map(label, others))
    spelled = {name_key(state): state for state in states}
    left: list[str] = [
        text if text in states else spelled.get(name_key(text or ""), "") for text in table.labels(first).to_pylist()
    ]
    if len(set(left)) == len(left) and "" not in left and (len(names) > table.rows or table.kind(first) == "text"):
        names = others
    elif len(names) == table.rows and all(table.kind(name) == "number" for name in names):
        left = states = numbered(len(names)) if table.info.parsing.header_row == 0 else list(map(label, names))
    else:
        return None
    moves = np.zeros((len(states), len(states)))
    moves[list(map(states.index, left))] = np.column_stack([_shares(table, name) for name in names])
    fields = {"states": states, "terminal_states": [state for state in states if state not in left]}
    rewards = dict(zip(left, table.numbers(reward).tolist(), strict=True)) if reward else None
    return MatrixSpec.model_validate({"kind": "matrix", "P": moves.tolist(), "reward": rewards, **fields})


def _has_percentages(table: Table, name: str) -> bool:
    return any(text and text.endswith("%") for text in table.labels(name).to_pylist())


def _shares(table: Table, name: str) -> Floats:
    """A column of a matrix, which a spreadsheet may have saved with percent signs."""
    texts = table.labels(name).to_pylist()
    if not _has_percentages(table, name):
        return np.nan_to_num(table.numbers(name), posinf=np.inf)
    return as_array(name, [(text or "0").rstrip("% ").replace(",", ".") for text in texts], ("S",))
