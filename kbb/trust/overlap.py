"""How much of the log bears on another policy."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kbb.core.results import Evaluation
from kbb.report import Caveat, Overlap

FEW_ROWS = 30
MUCH_UNCOVERED = 0.1


def overlap(result: Evaluation, transitions: int = 0) -> Overlap:
    """Kish's effective sample size of the weights that the estimate puts on the rewards.

    Where the `result` shows a sample of a log, `transitions` counts the whole log's.
    """
    visits = np.asarray(result.occupancy, float)
    rows = float(visits.sum() ** 2 / (visits @ visits or 1.0))
    return Overlap(
        effective_rows=rows * (transitions / len(visits) or 1),
        effective_share=rows / len(visits),
        uncovered=float(np.clip(result.uncovered, 0, 1)),
    )


def overlap_warnings(found: Overlap) -> Iterator[Caveat]:
    if found.uncovered > MUCH_UNCOVERED:
        yield Caveat(
            "thin_overlap",
            f"Overlap is thin: the policy spends {found.uncovered:.0%} of its time on states and actions that the log "
            "hardly covers, where values are largely extrapolated. A policy closer to the logged one, or a log that "
            "tries those actions more often, would give a firmer answer.",
        )
    if found.effective_rows < FEW_ROWS and found.effective_share < 0.25:
        size = f"the effective sample size is {found.effective_rows:.0f}"
        yield Caveat("thin_overlap", f"Few rows resemble what this policy does: {size}. The interval itself is rough.")
