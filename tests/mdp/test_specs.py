"""Finite specs, from what a user writes to what they get back."""

from pathlib import Path

import numpy as np
import pytest

import kbb
from kbb import mdp
from kbb.errors import InputError, LimitError
from kbb.mdp.specs import SpecLimits
from kbb.question import Question
from tests.mdp.helpers import predict, solve, tabular, values

# Waiting in "low" earns 1 and may lead to "high", where only selling is allowed.
STOCK = [("low", "wait", "low", 0.5, 1), ("low", "wait", "high", 0.5, 1), ("low", "sell", "low", 1, 2)]
STOCK += [("high", "sell", "low", 1, 10)]
BOTH = pytest.mark.parametrize("method", ["exact", "vi"])


@BOTH
def test_the_default_policy_is_the_optimal_one(method):
    model = kbb.load(solve(tabular(*STOCK), 0.5, method).to_bytes())
    prediction = predict(model, ["low", "high", "other"], "q")
    assert model.summary.question.policy.kind == "optimal"
    assert prediction.values[:2] == pytest.approx([5.6, 12.8])
    assert prediction.actions[:2] == ["wait", "sell"]
    assert prediction.q[:2] == pytest.approx(np.array([[5.6, 4.8], [-np.inf, 12.8]]))
    assert prediction.in_support.tolist() == [True, True, False]
    assert model.history[-1].true_error < 1e-8 < model.history[0].true_error


@pytest.mark.parametrize(
    ("policy", "low"),
    [
        ({"kind": "constant", "action": "sell"}, 4),
        ({"kind": "uniform"}, 44 / 9),
        ({"kind": "table", "probabilities": {"low": {"wait": 1}}}, 5.6),
    ],
)
def test_given_policies_keep_to_allowed_actions(policy, low):
    assert values(solve(tabular(*STOCK), 0.5, policy=policy), ["low"]) == pytest.approx([low])


def test_an_earlier_model_serves_as_the_policy():
    source, short_sighted = mdp.build(tabular(*STOCK)), solve(tabular(*STOCK), 0)
    question = Question(gamma=0.5, method="exact", policy={"kind": "model", "model": "earlier"})
    assert values(mdp.solve(source, question, policy_model=short_sighted), ["low"]) == pytest.approx([4])


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        ({"kind": "constant", "action": "wait"}, "'wait' in state 'high'"),
        ({"kind": "constant", "action": "hold"}, "'hold'"),
        ({"kind": "table", "probabilities": {"high": {"sell": 1}}}, "state 'low'"),
        ({"kind": "table", "probabilities": {"lwo": {"sell": 1}}}, "'lwo'"),
        ({"kind": "logged"}, "needs a dataset"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_at_once(policy, named):
    with pytest.raises(InputError, match=named):
        mdp.check(mdp.build(tabular(*STOCK)), Question(gamma=0.5, policy=policy))


@pytest.mark.parametrize(("start", "value"), [(None, 9.2), ("high", 12.8), ({"low": 0.75, "high": 0.25}, 7.4)])
def test_the_policys_value_is_under_the_start_distribution(start, value):
    interval = solve(tabular(*STOCK, start=start), 0.5).policy_value
    assert interval.low <= value <= interval.high < interval.low + 1e-8


def test_labels_match_by_text_and_repeated_entries_add_up():
    spec = tabular((2, 1, "2", 0.25, 4), ("2", "1", 2.0, 0.25, 0), (2.0, 1.0, "007", 0.5, 0), ("007", 1, 7, 1, 3))
    model = solve(spec, 1, policy={"kind": "constant", "action": 1})
    assert values(model, [2, "2", "007", 7]) == pytest.approx([5, 5, 3, 0])
    assert "no entries: '7'" in model.summary.warnings[0]


def test_an_ending_belongs_to_its_entry():
    model = solve(tabular(("A", 0, "A", 0.5, 1, True), ("A", 0, "A", 0.5, 1, False)), 1)
    assert values(model, ["A"]) == pytest.approx([2])
    assert not model.summary.warnings


def test_rounded_probabilities_are_rescaled():
    assert values(solve(tabular(*[("A", 0, "A", 0.3333, 1)] * 3), 0.999), ["A"]) == pytest.approx([1000])


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        (tabular(("A", "go", "A", 0.9, 1)), "state 'A', action 'go' sum to 0.9"),
        (tabular(("A", 0, "A", 1.5, 1), ("A", 0, "B", -0.5, 1)), "index 1 .* is -0.5"),
        (tabular(("A", 0, "A", 1, float("inf"))), "reward at index 0"),
        (tabular(("A", 0, "A", 1, None)), "reward.0"),
        (tabular(("A", 0, "A", 1, 1), reward=[1, 2]), "`reward` has 2 entries"),
        (tabular(("A", 0, "A", 1, 1), start="B"), "names 'B'"),
        (tabular(("A", 0, "A", 1, 1), start={"A": 0.5}), "sum to 0.5"),
        (tabular(("A", 0, "A", 1, 1), start=[1]), "by state"),
        ({"kind": "gymnasium", "P": {}}, "no entries"),
        ({"kind": "grid"}, "`kind`"),
    ],
)
def test_a_bad_spec_is_refused_by_name(spec, named):
    with pytest.raises(InputError, match=named):
        mdp.build(spec)


@pytest.mark.parametrize(
    ("spec", "limits"),
    [
        ({"kind": "random_tabular", "states": 10**6}, {}),
        ({"kind": "circle", "states": 10**12}, {}),
        ({"kind": "lqr", "dimensions": 10**6}, {}),
        (tabular(*STOCK), {"pairs": 3}),
        (tabular(*STOCK), {"entries": 3}),
    ],
)
def test_sizes_are_checked_before_memory_is_spent(spec, limits):
    with pytest.raises(LimitError):
        mdp.build(spec, SpecLimits(**limits))


@BOTH
@pytest.mark.parametrize("policy", ["uniform", "optimal"])
def test_gamma_1_on_a_task_that_ends(method, policy):
    model = solve(tabular(("A", 0, "B", 1, -1), ("B", 0, "B", 1, 0)), 1, method, policy)
    assert values(model, "AB").tolist() == [-1, 0]


@pytest.mark.parametrize("policy", ["uniform", "optimal"])
@pytest.mark.parametrize("reward", [1, -1])
def test_gamma_1_on_a_task_that_never_ends_is_refused_at_once(policy, reward):
    source = mdp.build(tabular(("B", 0, "A", 1, 5), ("A", 0, "A", 1, reward)))
    with pytest.raises(InputError, match="State 'A' earns"):
        mdp.check(source, Question(gamma=1, method="exact", policy={"kind": policy}))


def test_a_cycle_that_gains_more_than_it_loses_is_refused():
    spec = tabular(("A", "on", "B", 1, 2), ("B", "on", "A", 1, -1), ("A", "stop", "end", 1, 0))
    with pytest.raises(InputError, match="State 'A' earns"):
        solve(spec, 1)


def test_a_fair_bet_for_ever_is_worth_nothing():
    assert values(solve(tabular(("A", 0, "A", 0.1, 27), ("A", 0, "A", 0.9, -3)), 1), "A").tolist() == [0]


@BOTH
def test_waiting_for_free_neither_hides_a_loss_nor_forgoes_a_gain(method):
    spec = tabular(("A", "wait", "A", 1, 0), ("A", "go", "B", 1, 3), ("B", "go", "end", 1, -2))
    prediction = predict(solve(spec, 1, method), "AB")
    assert prediction.values.tolist() == [1, -2]
    assert prediction.actions == ["go", "go"]


@BOTH
def test_a_horizon_counts_only_its_steps(method):
    assert values(solve(tabular(("A", 0, "A", 1, 1)), 1, method, horizon=7), "A") == pytest.approx([7])
    assert predict(solve(tabular(*STOCK), 1, method, horizon=1), ["low"]).actions == ["sell"]
    assert values(solve(tabular(*STOCK), 1, method, horizon=2), ["low"]) == pytest.approx([7])


def test_value_iteration_at_its_limit_says_so_in_a_short_log():
    model = solve(tabular(("A", 0, "A", 1, 1)), 0.9999, "vi", rounds=5000)
    steps = [row.iteration for row in model.history]
    assert model.summary.stop_reason == "iteration_limit"
    assert model.policy_value.low < 10_000 <= model.policy_value.high + 1e-6
    assert steps[:200] == list(range(1, 201)) and steps[-1] == 5000 and len(steps) < 600
    assert [row.true_error for row in model.history] == pytest.approx([0.9999**step for step in steps])


def test_the_example_in_the_docs_prints_what_it_says(capsys):
    page = (Path(__file__).parents[2] / "docs" / "specs.md").read_text(encoding="utf-8")
    code = page.split("```python\n")[1].split("```")[0]
    exec(code, {})
    assert capsys.readouterr().out == code.rsplit("# ", 1)[1]


def test_a_long_exact_run_reports_its_rows_as_they_come_and_then_complete(monkeypatch):
    monkeypatch.setattr("kbb.mdp.trail.QUIET_SECONDS", 0)
    rows = []
    model = mdp.solve(mdp.build(tabular(*STOCK)), Question(gamma=0.5, method="exact"), on_iteration=rows.append)
    assert len(model.history) > 1
    assert rows == [row.model_copy(update={"true_error": None}) for row in model.history] + model.history
