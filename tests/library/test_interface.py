import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import kbb
from kbb.models.plots import convergence_svg
from tests.library.conftest import SUBSCRIBERS


def estimate(data):
    return kbb.evaluate(data, 0.95, **SUBSCRIBERS).policy_value.estimate


def test_a_file_gives_the_same_numbers(lifetime_value, subscribers, tmp_path):
    pyarrow.csv.write_csv(subscribers, tmp_path / "log.csv")
    assert estimate(tmp_path / "log.csv") == lifetime_value.policy_value.estimate


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_gives_the_same_numbers(lifetime_value, subscribers, library):
    frame = pytest.importorskip(library).DataFrame(subscribers.to_pydict())
    assert estimate(frame) == lifetime_value.policy_value.estimate
    np.testing.assert_array_equal(lifetime_value.predict(frame).values, lifetime_value.predict(subscribers).values)


def test_shuffling_and_rescaling_change_only_rounding(lifetime_value, subscribers):
    table = subscribers.set_column(2, "engagement", pa.array(subscribers["engagement"].to_numpy() * 1000 + 7))
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    assert estimate(table) == pytest.approx(lifetime_value.policy_value.estimate, rel=1e-4)


def test_a_spec():
    spec = {"kind": "tabular", "state": ["A"], "next_state": ["A"], "probability": [1], "reward": [1]}
    model = kbb.load(kbb.evaluate(spec, 0.9, method="exact").to_bytes())
    assert model.predict({"state": "A"}).values == pytest.approx([10])


def test_the_summary_reads_as_text(lifetime_value):
    text = repr(lifetime_value)
    assert "Value of the logged policy" in text and "95% interval" in text and "in 300 episodes" in text


def test_iterations_are_reported_as_they_happen(two_steps):
    seen = []
    assert kbb.evaluate(two_steps, 0.5, on_iteration=seen.append).history == seen != []


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"gamma": 1.5}, "gamma"),
        ({"gamma": 0.5, "rewards": "x"}, "rewards"),
        ({"gamma": 0.5, "policy": "best"}, "policy"),
        ({"gamma": 0.5, "method": "lstd", "options": {"rounds": 3}}, "options.rounds"),
        ({"gamma": 0.5, "policy": {"kind": "table", "probabilities": {"A": {"go": 0.5}}}}, "sum to 0.5"),
    ],
)
def test_a_bad_request_names_its_field(two_steps, request_, named):
    with pytest.raises(kbb.InputError, match=named):
        kbb.evaluate(two_steps, **request_)


def test_plots_draw_the_log_and_keep_names_as_text(lifetime_value):
    drawn = lifetime_value.plot().axes[0].lines[0].get_ydata()
    assert list(drawn) == [row.policy_value for row in lifetime_value.history]
    assert len(lifetime_value.plot("plan").axes[0].patches) == 3
    svg = convergence_svg({"--><script>$\\bad$": lifetime_value.history, "empty": []})
    assert "<svg" in svg and "<script>" not in svg


def test_the_manual_runs_as_printed(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert "Value of the logged policy" in capsys.readouterr().out
    assert (tmp_path / "subscribers.kbb").exists()


def test_short_policies_and_dicts_of_columns(tmp_path):
    table = {"obs": [[0, 1], [0, 1], [1, 1]], "action": ["a", "b", "a"], "reward": [1, 4, 2], "terminal": [1] * 3}
    model = kbb.evaluate(table, 0.9, policy="constant:a")
    assert model.predict(table).values == pytest.approx([1, 1, 2])
    assert model.predict({"obs": [1, 1]}).values == pytest.approx([2])
    assert model.predict({"obs_0": [1, 0], "obs_1": [1, 1]}).values == pytest.approx([2, 1])
    model.save(tmp_path / "a.kbb")
    assert kbb.evaluate(table, 0.9, policy=f"model:{tmp_path / 'a.kbb'}").predict(table).values[0] == pytest.approx(4)
    with pytest.raises(kbb.InputError, match="constant:ACTION"):
        kbb.evaluate(table, 0.9, policy="best")
