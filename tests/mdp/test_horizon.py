import numpy as np
import pytest

from kbb.errors import InputError
from kbb.mdp import horizon
from tests.mdp.helpers import solve, tabular

# Waiting pays 1, and cashing in pays 3 and ends.
CASH = tabular(("A", "wait", "A", 1, 1, False), ("A", "cash", "A", 1, 3, True))


@pytest.mark.parametrize("method", ["exact", "vi", "kbb", "fvi"])
def test_the_best_action_and_the_curve_follow_the_steps_left(method):
    model = solve(CASH, 1, method, horizon=10)
    assert model.summary.reward_by_step == pytest.approx([1] * 9 + [3])
    answers = [model.predict({"state": "A"}, steps_left=steps) for steps in (1, 9, None)]
    assert [each.actions[0] for each in answers] == ["cash", "wait", "wait"]
    assert [each.values[0] for each in answers] == pytest.approx([3, 11, 12])
    assert model.history[-1].true_error == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("method", ["exact", "lstd"])
def test_a_given_policys_curve_is_discounted(method):
    model = solve(CASH, 0.8, method, "uniform", horizon=5)
    assert model.summary.reward_by_step == pytest.approx(2 * 0.4 ** np.arange(5))


@pytest.mark.parametrize("method", ["lstd", "fvi"])
def test_a_sampled_system_is_measured_against_its_horizon(method):
    exact, fitted = solve({"kind": "lqr"}, 1, horizon=3), solve({"kind": "lqr"}, 1, method, horizon=3, samples=3000)
    assert sum(exact.summary.reward_by_step) == pytest.approx(exact.policy_value.estimate)
    assert fitted.policy_value.estimate == pytest.approx(exact.policy_value.estimate, rel=0.1)
    assert fitted.history[-1].true_error < 0.3


def test_a_spec_too_large_for_stages_still_has_its_value(monkeypatch):
    monkeypatch.setattr(horizon, "MOST_CELLS", 3)
    model = solve(CASH, 1, horizon=10)
    assert (model.policy_value.estimate, model.summary.reward_by_step) == (12, [])
    with pytest.raises(InputError, match="that many steps as its horizon"):
        model.predict({"state": "A"}, steps_left=2)


def test_the_textbook_form_refuses_a_horizon():
    with pytest.raises(InputError, match="no finite horizon"):
        solve(CASH, 0.9, "kbb", "uniform", horizon=3, textbook=True)
