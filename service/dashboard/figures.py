"""Numbers with no more digits than they deserve, and in one notation wherever they stand together."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from kbb.models import summary
from kbb.report import Interval

SCALES = ((1e12, "T"), (1e9, "B"), (1e6, "M"))
SMALL, LARGE = 1e-4, 1e15  # outside these, a power of ten is easier to read than the zeros


def unit_for(size: float) -> tuple[float, str]:
    """The unit in which to write numbers up to this size, and what follows them to say so."""
    if 0 < size < SMALL or LARGE <= size < math.inf:
        power = max(math.floor(math.log10(size)), -300)
        return 10.0**power, f"e{power}"
    return next((scale for scale in SCALES if size >= scale[0]), (1, ""))


def largest(intervals: Iterable[Interval]) -> float:
    return max(abs(end) for each in intervals for end in (each.estimate, each.low, each.high))


def figures(interval: Interval, size: float = 0) -> tuple[str, ...]:
    """The estimate and both ends, to the digits that the interval supports. `size` is the largest of its column."""
    ends = interval.estimate, interval.low, interval.high
    unit, suffix = unit_for(size or largest([interval]))
    scaled = Interval(estimate=ends[0] / unit, low=ends[1] / unit, high=ends[2] / unit)
    return tuple(text + suffix for text in summary.figures(scaled))


def number(value: float | None, beside: Sequence[float] = ()) -> str:
    """Four significant digits of the largest among the value and those `beside` it, and all before the point."""
    if value is None or not math.isfinite(value):
        return "none"
    size = max(abs(each) for each in (value, *beside) if math.isfinite(each))
    unit, suffix = unit_for(size)
    decimals = max(0, 3 - math.floor(math.log10(size / unit))) if size else 0
    return plain(value / unit, decimals, size / unit) + suffix if value else "0"


def plain(value: float, decimals: int, size: float) -> str:
    """Without trailing zeros. Numbers of four digits may be years, so only longer ones are grouped."""
    text = f"{value:z{',' if size >= 10_000 else ''}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
