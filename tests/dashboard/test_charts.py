import math

import pytest

from kbb.report import Iteration
from service.dashboard.charts import MOST_POINTS, convergence


def history(values):
    return [
        Iteration(iteration=n, seconds=0, samples=0, bellman_residual=value and abs(value), policy_value=value)
        for n, value in enumerate(values, 1)
    ]


@pytest.mark.parametrize(
    "values",
    [[0.0], [5.0, 5.0], [-3e9, 2e12], [1, None, math.nan, math.inf, 2], [0.9**n for n in range(5000)], [1, 1e-9]],
)
def test_every_finite_point_lies_inside_its_chart(values):
    charts = convergence({"run": history(values), "not started": []})
    assert [chart.up.label for chart in charts] == ["Policy value", "Bellman residual"]
    for chart in charts:
        points = chart.series[0].points
        assert points[-1][0] == len(values) and len(points) <= MOST_POINTS
        assert all(0 <= chart.across.place(x) <= 100 and 0 <= chart.up.place(y) <= 100 for x, y in points)
        assert len({text for _, text in chart.up.marks}) == len(chart.up.marks) > 1


def test_a_falling_error_is_drawn_on_a_log_scale():
    value, residual = convergence({"run": history([1, 1e-2, 1e-4])})
    assert (value.up.place(1e-2), residual.up.place(1e-2)) == (1, 50)
