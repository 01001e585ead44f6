"""LSTD on many rows, with the matrix A from only a part of them.

A row's share of A costs the square of the basis's size, and its share of the residual b - A theta only the size. With
the part's A standing for the whole's, a solve is a Newton step from theta, which leaves of theta's error as large a
share as A is off. Where states have heavy tails, a few rows outside the part can outweigh it, and the steps diverge.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kbb.estimators.lstd import Fit

SHORTER = 0.4  # than the first, for the second step to count as converging
ROUNDING = 1e-5  # of the values


def by_newton(start: Fit, step: Callable[[Fit], Fit]) -> Fit | None:
    """The fit after two steps; or None if they do not converge, so that A must come from every row."""
    second = step(first := step(start))
    changes = np.column_stack([first.theta - start.theta, second.theta - first.theta, start.theta])
    longer, shorter, values = np.linalg.norm(start.design.q(changes), axis=(0, 1))
    return second if shorter <= SHORTER * longer + ROUNDING * values else None
