"""Charts laid out in percentages, which the template draws as inline SVG.

Unlike the figures of `kbb.models.plots`, they keep their text legible at any width, follow the page's colours, and cost
nothing to redraw while a job runs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from kbb.models.choices import Choice
from kbb.models.profiles import Profile
from kbb.report import MEASURES, Backtest, Calibration, Histories
from service.dashboard.figures import plain, unit_for

MOST_POINTS = 400
MOST_GAPS = 5  # between the marks of an axis, before its ends are rounded
MOST_LINES = 6  # the colours that can be told apart


@dataclass(frozen=True)
class Series:
    points: list[tuple[float, float]]
    margins: list[float] = field(default_factory=list)  # with these, the points get error bars and are not joined


def _round_numbers(low: float, high: float, whole: bool) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from `low` or below to `high` or above."""
    least = max((high - low) / MOST_GAPS, whole)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * (1 - 1e-9))
    return [step * at for at in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


class Axis:
    """A range that holds `values` and ends on round numbers."""

    def __init__(self, label: str, values: Sequence[float], whole: bool = False) -> None:
        self.label = label
        low, high = min(values, default=0), max(values, default=0)
        if high - low <= 1e-6 * max(abs(low), abs(high)):
            room = 1 if whole else abs(high) / 20 or 1
            low, high = low - room, high + room
        self.ticks = _round_numbers(low, high, whole)

    def place(self, value: float) -> float:
        return round(100 * float((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])), 2)

    @property
    def marks(self) -> list[tuple[float, str]]:
        size, step = max(map(abs, self.ticks)), self.ticks[1] - self.ticks[0]
        unit, suffix = (1e3, "k") if step >= 1e3 and size < 1e6 else unit_for(size)
        decimals = max(0, 1 - math.floor(math.log10(step / unit)))
        texts = [plain(tick / unit, decimals, size / unit) for tick in self.ticks]
        return [(self.place(at), text + suffix * (text != "0")) for at, text in zip(self.ticks, texts, strict=True)]


class LogAxis(Axis):
    """For an error that falls by orders of magnitude. It ends on powers of ten."""

    def __init__(self, label: str, values: Sequence[float]) -> None:
        super().__init__(label, [math.log10(value) for value in values], whole=True)

    def place(self, value: float) -> float:
        return super().place(math.log10(value))

    @property
    def marks(self) -> list[tuple[float, str]]:
        is_short = max(map(abs, self.ticks)) <= 4
        return [(self.place(10.0**n), f"{10.0**n:g}" if is_short else f"1e{n:z.0f}") for n in self.ticks]


@dataclass(frozen=True)
class Chart:
    across: Axis
    up: Axis
    series: list[Series]
    diagonal: bool = False


def _chart(across: str, up: str, series: list[Series], is_error: bool = False) -> Chart:
    xs, ys = ([point[side] for line in series for point in line.points] for side in (0, 1))
    scale = LogAxis if is_error and 1e-100 < 50 * min(ys) < max(ys) < 1e100 else Axis
    return Chart(Axis(across, xs, whole=all(float(x).is_integer() for x in xs)), scale(up, ys), series)


def convergence(histories: Histories) -> list[Chart]:
    """A chart for each measure that some run has, with a line for each run."""
    charts = []
    for measure, label in MEASURES.items():
        series = []
        for history in histories.values():
            thinned = history[:: -(len(history) // MOST_POINTS + 1)][::-1]  # the last row always stays
            values = ((row.iteration, getattr(row, measure)) for row in thinned)
            series.append(Series([(x, y) for x, y in values if y is not None and math.isfinite(y)]))
        if any(line.points for line in series):
            charts.append(_chart("Iteration", label, series, is_error=measure != "policy_value"))
    return charts


def profile(of: Profile) -> Chart:
    points = [(float(point.at), point.value) for point in of.points if point.at is not None]
    return _chart(of.column, "Mean value", [Series(points)])


def by_step(rewards: list[float]) -> Chart:
    points = list(enumerate(rewards, 1))[:: len(rewards) // MOST_POINTS + 1]
    return Chart(Axis("Step", [1, len(rewards)], whole=True), Axis("Reward", [0, *rewards]), [Series(list(points))])


def gains(column: str, choices: list[Choice]) -> Chart:
    """A line for each action."""
    places = [choice.state[column] for choice in choices]
    lines = zip(*(choice.gains for choice in choices), strict=True)
    series = [Series([(x, y) for x, y in zip(places, line, strict=True) if math.isfinite(y)]) for line in lines]
    return _chart(column, "Gain from each action, over their average", series)


def backtest(test: Backtest) -> Chart:
    points = [(tenth.forecast, tenth.actual) for tenth in test.deciles]
    span = [end for point in points for end in point]
    return Chart(Axis("Forecast", span), Axis("Actual", span), [Series(points, [0] * len(points))], diagonal=True)


def calibration(check: Calibration) -> Chart:
    """Both axes span the same range, so that agreement lies on the diagonal."""
    points = [(group.predicted, group.realised) for group in check.bins]
    margins = [1.96 * group.std_error for group in check.bins]
    span = [end for (x, y), margin in zip(points, margins, strict=True) for end in (x, y - margin, y + margin)]
    return Chart(Axis("Predicted value", span), Axis("What followed", span), [Series(points, margins)], diagonal=True)
