"""Running sums along episodes, each as one banded triangular solve instead of a Python loop."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dtbtrs

from kbb.arrays import Floats


def sum_ahead(terms: Floats, carry: Floats) -> Floats:
    """x with x[i] = terms[i] + carry[i] * x[i + 1]. `carry` is 0 at an episode's last row."""
    return _solve(terms, carry, "T")


def sum_behind(terms: Floats, carry: Floats) -> Floats:
    """x with x[i] = terms[i] + carry[i - 1] * x[i - 1]. `carry` is 0 at an episode's last row."""
    return _solve(terms, carry, "N")


def _solve(terms: Floats, carry: Floats, transpose: str) -> Floats:
    band = np.ones((2, len(terms)), order="F")
    band[1] = -np.asarray(carry, float)
    return dtbtrs(band, np.asarray(terms, float)[:, None], uplo="L", trans=transpose, diag="U")[0][:, 0]
