"""Figures of a fit. They are built without pyplot, so a server may draw them in any thread."""

from __future__ import annotations

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kbb.models.profiles import Profile
from kbb.report import MEASURES, Histories

COLOURS = ["#2563eb", "#d9730d", "#0f8a5f", "#a23bb5", "#c2364b", "#5b6573"]
MARKED_POINTS = 40


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def svg(self) -> str:
        file = io.StringIO()
        self.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        return file.getvalue()

    _repr_svg_ = svg


def convergence_figure(histories: Histories) -> Plot:
    """Each measure by iteration, with a line for each named run."""
    rows = [row for history in histories.values() for row in history]
    measures = [name for name in MEASURES if name != "true_error" or any(row.true_error is not None for row in rows)]
    figure = Plot(figsize=(4 * len(measures), 3.2), layout="constrained")
    for axes, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
        _draw_measure(axes, histories, measure)
    if len(histories) > 1:
        figure.legend(
            figure.axes[0].lines, map(_literal, histories), loc="outside lower center", ncols=3, frameon=False
        )
    return figure


def convergence_svg(histories: Histories) -> str:
    return convergence_figure(histories).svg()


def profile_figure(profile: Profile) -> Plot:
    """Mean value against one column."""
    figure = Plot(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    if profile.type == "number":
        known = [point for point in profile.points if point.at is not None]
        axes.plot(
            [float(point.at or 0) for point in known], [point.value for point in known], "o-", color=COLOURS[0], ms=4
        )
    else:
        labels = ["(missing)" if point.at is None else _literal(str(point.at)[:30]) for point in profile.points]
        axes.bar(range(len(labels)), [point.value for point in profile.points], color=COLOURS[0])
        axes.set_xticks(range(len(labels)), labels, rotation=0 if len(labels) < 6 else 90)
    _dress(axes, "Mean value", _literal(profile.column))
    return figure


def _draw_measure(axes: Axes, histories: Histories, measure: str) -> None:
    drawn: list[float] = []
    for number, history in enumerate(histories.values()):
        points = [(row.iteration, value) for row in history if (value := getattr(row, measure)) is not None]
        values = [value for _, value in points]
        marker = "o" if len(points) <= MARKED_POINTS else None
        axes.plot([at for at, _ in points], values, marker=marker, ms=3.5, color=COLOURS[number % len(COLOURS)])
        drawn += values
    if measure != "policy_value" and drawn and 0 < 20 * min(drawn) < max(drawn):
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _dress(axes, MEASURES[measure], "Iteration")


def _dress(axes: Axes, title: str, across: str) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_xlabel(across)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.set_axisbelow(True)


def _literal(text: str) -> str:
    """Matplotlib would read what is between dollar signs as mathematics."""
    return text.replace("$", r"\$")
