"""What a shard's rows come to, and what all of them do: counts, labels, bounds and warnings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from kbb.arrays import Floats
from kbb.core.objective import Objective
from kbb.data import Prepared, Usage
from kbb.data.steps import EXAMPLES
from kbb.data.usage import UnusedRows
from kbb.estimators.bounds import possible_values
from kbb.functions.sources import Labels, ranked_labels
from kbb.report import Caveat

T = TypeVar("T")

_COUNTS = ("rows", "transitions", "episodes", "terminals", "cut_offs")
# How `Notes.name` opens a warning: the first row, its place in a file, and how many more there are.
_NAMED_ROWS = re.compile(
    r"(?P<first>Row \d+(?: \(.*?\))?)(?: and (?P<more>[\d,]+) more)? (?P<rest>[a-z]+ .*)", re.DOTALL
)


@dataclass(frozen=True)
class Census:
    usage: Usage
    labels: dict[str, Labels]  # of each categorical state column
    taken: list[str] | None  # see `Prepared.taken`
    endings: list[str]
    transitions: int  # as the arrays hold them
    weight: float  # the sum of the user's weights
    unmatched: int
    rewards: Floats  # (2,) the least and the greatest
    bounds: Floats  # (2, stages) on values, for each stage of the horizon

    @classmethod
    def of(cls, shard: Prepared) -> Census:
        data = shard.transitions
        stages: Sequence[int | None] = Objective(shard.question.options.horizon).stages or (None,)
        return cls(
            usage=shard.usage,
            labels={feature.name: feature.labels for feature in shard.encoding.features if feature.labels is not None},
            taken=None if shard.taken is None else list(shard.taken[0]),
            endings=shard.endings,
            transitions=len(data),
            weight=shard.weights[0],
            unmatched=0 if data.unmatched is None else int(data.unmatched.sum()),
            rewards=np.array([data.reward.min(), data.reward.max()]),
            bounds=np.array([possible_values(replace(data, objective=Objective(h)))[:2] for h in stages]).T,
        )


def total(parts: Sequence[Census]) -> Census:
    labels = {name: _union([part.labels[name] for part in parts]) for name in parts[0].labels}
    taken = [part.taken for part in parts if part.taken is not None]
    return Census(
        usage=_usage([part.usage for part in parts]),
        labels=labels,
        taken=_union(taken) if len(taken) == len(parts) else None,
        endings=sorted({ending for part in parts for ending in part.endings}),
        transitions=sum(part.transitions for part in parts),
        weight=sum(part.weight for part in parts),
        unmatched=sum(part.unmatched for part in parts),
        rewards=_widest([part.rewards for part in parts]),
        bounds=_widest([part.bounds for part in parts]),
    )


def _widest(ranges: list[Floats]) -> Floats:
    return np.array([np.min(ranges, axis=0)[0], np.max(ranges, axis=0)[1]])


def _union(lists: list[list[T]]) -> list[T]:
    return ranked_labels(pa.array(list(set().union(*lists)), pa.string()))[0].to_pylist()


def _usage(parts: list[Usage]) -> Usage:
    counts = {name: sum(getattr(part, name) for part in parts) for name in _COUNTS}
    by_reason = defaultdict(list)
    for rows in (rows for part in parts for rows in part.unused):
        by_reason[rows.reason].append(rows)
    unused = [
        UnusedRows(
            reason=reason,
            count=sum(rows.count for rows in found),
            examples=sorted((name for rows in found for name in rows.examples), key=_row_number)[:EXAMPLES],
        )
        for reason, found in sorted(by_reason.items())
    ]
    usage = parts[0].model_copy(update=counts | {"unused": unused, "warnings": [], "warning_codes": []})
    usage.warn(*_caveats([part.caveats for part in parts]))
    return usage


def _caveats(parts: list[list[Caveat]]) -> list[Caveat]:
    """Warnings that name rows are added up. Any other speaks of a whole table, and stands if every shard gives it."""
    named = defaultdict(list)
    for code, text in (caveat for part in parts for caveat in part):
        if found := _NAMED_ROWS.fullmatch(text):
            named[code, found["rest"]].append((found["first"], 1 + int((found["more"] or "0").replace(",", ""))))
    caveats = []
    for (code, rest), rows in sorted(named.items()):
        first, more = min((name for name, _ in rows), key=_row_number), sum(count for _, count in rows) - 1
        caveats.append(Caveat(code, f"{first}{f' and {more:,} more' if more else ''} {rest}"))
    everywhere = (caveat for caveat in parts[0] if all(caveat in part for part in parts))
    return caveats + [caveat for caveat in everywhere if not _NAMED_ROWS.fullmatch(caveat.text)]


def _row_number(name: str) -> int:
    return int(name.split()[1])
