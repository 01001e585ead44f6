"""Finite MDPs given as dense arrays, in the layouts of pymdptoolbox and QuantEcon."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.errors import InputError
from kbb.mdp.base import check_size
from kbb.mdp.entries import Entries, bad_sum, numbered
from kbb.mdp.specs import SpecLimits


def as_array(name: str, cells: Any, *shapes: tuple[int | str, ...]) -> Floats:
    """The numbers in `cells`, which must have one of `shapes`. A letter stands for any size, the same throughout."""
    try:
        array = np.asarray(cells, float)
    except (TypeError, ValueError, OverflowError):
        raise InputError("bad_matrix", f"`{name}` must hold only numbers, in rows of equal length.") from None
    for shape in shapes:
        sizes = dict(zip(shape, array.shape, strict=False))
        if array.size and array.shape == tuple(size if isinstance(size, int) else sizes.get(size) for size in shape):
            return array
    wanted = " or ".join(f"[{', '.join(map(str, shape))}]" for shape in shapes)
    raise InputError("bad_matrix", f"`{name}` has shape {list(array.shape)}. It must be {wanted}.")


def from_mdptoolbox(arrays: Mapping[str, Any], limits: SpecLimits) -> Entries:
    """`P[A, S, S]`, with `R[S, A]`, `R[S]` or `R[A, S, S]`."""
    moves = as_array("P", arrays["P"], ("A", "S", "S"))
    width, size, _ = moves.shape
    reward = as_array("R", arrays["R"], (size, width), (size,), moves.shape)
    if reward.ndim < 3:
        reward = np.broadcast_to(reward.T, (width, size))[:, :, None]
    action, state = np.divmod(np.arange(width * size), size)
    return from_rows(state, action, moves.reshape(-1, size), reward.reshape(width * size, -1), numbered(width), limits)


def from_quantecon(arrays: Mapping[str, Any], limits: SpecLimits) -> Entries:
    """`R[S, A]` with `Q[S, A, S]`, or for L pairs `R[L]` and `Q[L, S]` with `s_indices` and `a_indices`."""
    if arrays.get("s_indices") is None and arrays.get("a_indices") is None:
        moves = as_array("Q", arrays["Q"], ("S", "A", "S"))
        size, width, _ = moves.shape
        reward = as_array("R", arrays["R"], (size, width))
        state, action = np.divmod(np.arange(size * width), width)
        return from_rows(state, action, moves.reshape(-1, size), reward.reshape(-1, 1), numbered(width), limits)

    moves = as_array("Q", arrays["Q"], ("L", "S"))
    pairs, size = moves.shape
    reward = as_array("R", arrays["R"], (pairs,))
    state = _indices("s_indices", arrays, pairs, size)
    actions, action = np.unique(_indices("a_indices", arrays, pairs, 2**31), return_inverse=True)
    _, at, repeats = np.unique(state * len(actions) + action, return_index=True, return_counts=True)
    if repeats.max() > 1:
        twice = at[repeats.argmax()]
        raise InputError(
            "repeated_pair",
            f"The pair ({state[twice]}, {actions[action[twice]]}), state {state[twice]} with action "
            f"{actions[action[twice]]}, is listed {repeats.max()} times in `s_indices` and `a_indices`. List it once.",
        )
    return from_rows(state, action, moves, reward[:, None], list(map(str, actions)), limits)


def from_rows(
    state: Ints, action: Ints, moves: Floats, reward: Floats, actions: list[str], limits: SpecLimits
) -> Entries:
    """L pairs, with their `moves`, (L, S), and `reward`, (L, 1) or (L, S). A reward of -inf forbids its pair."""
    size, allowed = moves.shape[1], reward.max(axis=1) != -np.inf
    listed = (moves != 0) & allowed[:, None]
    check_size(limits, states=size, entries=int(listed.sum()))
    pair, reached = np.nonzero(listed)
    entries = Entries(
        numbered(size),
        actions,
        state[pair],
        action[pair],
        reached,
        moves[pair, reached],
        np.broadcast_to(reward, moves.shape)[pair, reached],
        terminal=np.zeros(len(pair), bool),
    )
    if (empty := allowed & ~listed.any(axis=1)).any():
        raise bad_sum(entries.pair_name(state[empty][0], action[empty][0]), 0)
    if (stuck := np.bincount(state[allowed], minlength=size) == 0).any():
        raise InputError(
            "no_action", f"State '{stuck.argmax()}' has no allowed action. Give it a finite reward for one."
        )
    return entries


def _indices(name: str, arrays: Mapping[str, Any], count: int, end: int) -> Ints:
    indices = as_array(name, arrays.get(name, []), (count,))
    if (bad := ~((indices >= 0) & (indices < end) & (indices == np.floor(indices)))).any():
        raise InputError("bad_index", f"`{name}` has {indices[bad][0]:g}. Use whole numbers from 0 to {end - 1}.")
    return indices.astype(np.int64)
