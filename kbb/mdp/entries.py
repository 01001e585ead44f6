"""The one form into which every finite spec and file is read, and its checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.errors import InputError
from kbb.mdp.base import check_size
from kbb.mdp.finite import FiniteMdp
from kbb.mdp.specs import MdpInfo, SpecLimits, Start
from kbb.tables import label

ROUNDING = 1.5e-4  # any sum may miss 1 by this much
MOST_ROUNDING = 0.01
LARGEST_REWARD = 1e100  # values, and their squares, stay finite


@dataclass(frozen=True)
class Entries:
    """n outcomes of states and actions, in any order. Codes index `states` and `actions`."""

    states: list[str]
    actions: list[str]  # empty for a chain, whose `action` is all 0
    state: Ints
    action: Ints
    next_state: Ints
    probability: Floats
    reward: Floats
    terminal: Flags
    row_name: Callable[[int], str] | None = None  # where an entry is in the user's input

    @property
    def pair(self) -> Ints:
        return self.action.astype(np.int32) * len(self.states) + self.state

    def pair_name(self, state: int, action: int) -> str:
        return f"state {self.states[state]!r}" + (f", action {self.actions[action]!r}" if self.actions else "")

    def name(self, index: int) -> str:
        pair = self.pair_name(self.state[index], self.action[index])
        return f"{self.row_name(index)} ({pair})" if self.row_name else pair


def number_labels(*columns: Sequence[object]) -> tuple[list[str], list[Ints]]:
    """The distinct labels of the columns together, and each column as codes. Cells match by their text.

    Whole numbers are put in order. Other labels keep the order in which they appear.
    """
    text_of = {cell: label(cell) for column in columns for cell in dict.fromkeys(column)}
    labels = list(dict.fromkeys(text_of.values()))
    if all(text.removeprefix("-").isdecimal() and len(text) < 100 for text in labels):
        labels.sort(key=int)
    code_of_text = {text: code for code, text in enumerate(labels)}
    code_of = {cell: code_of_text[text] for cell, text in text_of.items()}
    return labels, [np.fromiter(map(code_of.__getitem__, column), np.int32, len(column)) for column in columns]


def numbered(count: int) -> list[str]:
    return list(map(str, range(count)))


def assemble(
    entries: Entries, kind: str, limits: SpecLimits, start: Start | None = None, gamma: float | None = None
) -> FiniteMdp:
    """Check the entries, and sort them by pair."""
    size, width = len(entries.states), max(1, len(entries.actions))
    check_size(limits, states=size, pairs=size * width, entries=len(entries.state))
    _check_numbers(entries)
    entries = _normalised(entries)
    possible = entries.probability > 0
    info = MdpInfo(
        kind=kind,
        state_columns=["state"],
        states=size,
        actions=entries.actions,
        entries=int(possible.sum()),
        terminals=int((entries.terminal & possible).sum()),
        gamma=gamma,
    )
    entries, info.warnings = _with_endings(entries, width)
    order = np.argsort(entries.pair, kind="stable").astype(np.int32)
    order = order[entries.probability[order] > 0]
    return FiniteMdp(
        info,
        entries.states,
        first=np.append(0, np.cumsum(np.bincount(entries.pair[order], minlength=size * width))).astype(np.int32),
        next_state=entries.next_state[order].astype(np.int32, copy=False),
        probability=entries.probability[order],
        reward=entries.reward[order],
        terminal=entries.terminal[order],
        start=_start_distribution(start, entries.states),
    )


def _check_numbers(entries: Entries) -> None:
    if not len(entries.state):
        raise InputError("empty_spec", "The spec has no entries. Give at least one transition.")
    if (bad := ~((entries.probability >= 0) & np.isfinite(entries.probability))).any():
        at = int(bad.argmax())
        raise InputError(
            "bad_probability",
            f"The probability at {entries.name(at)} is {_shown(entries.probability[at])}. Give a number from 0 to 1.",
        )
    if (bad := ~(np.abs(entries.reward) <= LARGEST_REWARD)).any():
        at = int(bad.argmax())
        raise InputError(
            "bad_reward",
            f"The reward at {entries.name(at)} is {_shown(entries.reward[at])}. Give a number within "
            f"±{LARGEST_REWARD:g}. To forbid an action, leave its entries out.",
        )


def _shown(number: float) -> str:
    return "missing" if np.isnan(number) else f"{number:g}"


def _normalised(entries: Entries) -> Entries:
    """Rescale each pair's probabilities to sum to 1, if only rounding keeps them from it."""
    pair = entries.pair
    sums = np.bincount(pair, entries.probability)
    if (off := (np.abs(sums - 1) > tolerance(entries.probability, np.bincount(pair)))[pair]).any():
        at = int(off.argmax())
        raise bad_sum(entries.pair_name(entries.state[at], entries.action[at]), sums[pair[at]])
    return replace(entries, probability=entries.probability / sums[pair])


def tolerance(probabilities: Floats, terms: Ints | int) -> Floats:
    """How far a sum of so many of the probabilities may miss 1: half of their last decimal place for each.

    With fewer than three places, what is lacking is as likely to be an outcome that was left out.
    """
    places = next((d for d in range(1, 7) if np.allclose(probabilities.round(d), probabilities, 0, 1e-12)), 0)
    return np.clip(terms * (0.4999 * 10.0**-places if places >= 3 else 0.0), ROUNDING, MOST_ROUNDING)


def bad_sum(pair: str, total: float) -> InputError:
    return InputError(
        "bad_probability",
        f"The probabilities of {pair} sum to {total:.8g}. Make them sum to 1; if the rest ends the episode, give it "
        "as a terminal entry.",
    )


def _with_endings(entries: Entries, width: int) -> tuple[Entries, list[str]]:
    """Give each state that is never left an ending of its own. One that is not marked as such may be a typing slip."""
    ends = np.bincount(entries.state, minlength=len(entries.states)) == 0
    if not ends.any():
        return entries, []
    unmarked = np.unique(entries.next_state[ends[entries.next_state] & ~entries.terminal])
    names = ", ".join(repr(entries.states[state]) for state in unmarked[:5])
    more = f" and {len(unmarked) - 5:,} more" if len(unmarked) > 5 else ""
    warning = f"Episodes are taken to end, with value 0, at the states that have no entries: {names}{more}."
    action, state = (codes.astype(np.int32) for codes in np.nonzero(np.tile(ends, (width, 1))))
    completed = replace(
        entries,
        state=np.append(entries.state, state),
        action=np.append(entries.action, action),
        next_state=np.append(entries.next_state, state),
        probability=np.append(entries.probability, np.ones(len(state))),
        reward=np.append(entries.reward, np.zeros(len(state))),
        terminal=np.append(entries.terminal, np.ones(len(state), bool)),
    )
    return completed, [warning] if len(unmarked) else []


def _start_distribution(start: Start | None, states: list[str]) -> Floats:
    if start is None:
        return np.full(len(states), 1 / len(states))
    if isinstance(start, list):
        if states != numbered(len(start)):
            raise InputError(
                "bad_start",
                f"`start` is a list of {len(start)} probabilities, but the states are not 0 to {len(start) - 1}. "
                'Give it by state, as in {"A": 0.5, "B": 0.5}.',
            )
        start = dict(enumerate(start))
    code_of = {text: code for code, text in enumerate(states)}
    weights = np.zeros(len(states))
    for state, share in (start if isinstance(start, dict) else {start: 1.0}).items():
        if (text := label(state)) not in code_of:
            raise InputError("bad_start", f"`start` names {text!r}, which is not a state. Use the entries' labels.")
        if not share >= 0:
            raise InputError("bad_start", f"`start` gives state {text!r} {share:g}. Give a number from 0 to 1.")
        weights[code_of[text]] += share
    if abs(weights.sum() - 1) > tolerance(weights, int(np.count_nonzero(weights))):
        raise InputError("bad_start", f"The probabilities in `start` sum to {weights.sum():.8g}. Make them sum to 1.")
    return weights / weights.sum()
