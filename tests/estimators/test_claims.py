"""The formulas against plain evaluations of them, and the stated errors against the scatter over fresh logs."""

import numpy as np
import pytest

import kbb
from benchmarks.problems import PROBLEMS
from benchmarks.simulation import evaluate, mean_return, simulate
from kbb.estimators.brm import bellman_residual_minimisation, loss_terms
from kbb.estimators.sample import LAMBDA, Sample
from tests.estimators.systems import as_columns, fit, true_values, walk
from tests.estimators.test_parts import smooth_fit, transitions

TURBINE = PROBLEMS["turbine"]


def off_policy_log(rows):
    log = walk(rows, length=10)
    rng = np.random.default_rng(1)
    action = (rng.random(rows) < 0.3).astype(int)
    chance = rng.random(rows)
    log |= {"action": action, "propensity": np.where(action, 0.3, 0.7), "p0": 1 - chance, "p1": chance}
    policy = {"kind": "columns", "probabilities": {"0": "p0", "1": "p1"}}
    return transitions(log, gamma=0.9, columns={"state": ["x0", "x1"]}, policy=policy)


def test_multi_step_residuals_are_those_of_retrace():
    data = off_policy_log(60)
    errors = np.random.default_rng(0).normal(size=len(data))
    sample = Sample(data, 1.0, np.zeros(len(data), int), data.weight, data.propensity)
    expected = np.zeros(len(data))
    for first in range(len(data)):
        product = 1.0
        for step in np.flatnonzero(data.episode[first:] == data.episode[first]) + first:
            if step > first:
                product *= (
                    0.9
                    * LAMBDA
                    * min(1, data.target[data.state_index[step], data.action[step]] / data.propensity[step])
                )
            expected[first] += product * errors[step]
    assert sample.lambda_returns(errors) == pytest.approx(expected)


def test_brm_minimises_equation_seven_at_its_worst_auxiliary_function():
    data = off_policy_log(2000)
    smooth = smooth_fit(data, features=0, ridge=0)
    saddle = bellman_residual_minimisation(smooth, lambda _: None, 0, boosted=False)[0]
    data, weight = saddle.sample.data, saddle.sample.weight
    assert weight * data.propensity / smooth.sample.weight == pytest.approx(
        weight[0] * data.propensity[0] / smooth.sample.weight[0]
    )
    phi = saddle.design.basis.expansion(np.eye(len(saddle.theta)))(data.states)
    now, following = (
        phi[data.state_index, data.action],
        np.einsum("na,nak->nk", data.target[data.next_index], phi[data.next_index]),
    )

    def loss(theta):
        f, y = now @ theta, data.reward - saddle.sample.control_variate + data.discount * (following @ theta)
        h = now @ np.linalg.lstsq(now * np.sqrt(weight)[:, None], y * np.sqrt(weight), rcond=1e-6)[0]
        direct = sum(w * ((a - c) ** 2 - (b - c) ** 2) for w, a, b, c in zip(weight, f, h, y, strict=True)) / len(y)
        assert loss_terms(f, h, y, weight).mean() == pytest.approx(direct)
        return direct

    steps = 0.05 * np.random.default_rng(0).normal(size=(5, len(saddle.theta)))
    assert abs(loss(saddle.theta)) < 0.01 * min(loss(saddle.theta + step) for step in steps)


@pytest.mark.parametrize("horizon", [None, 8])
def test_standard_errors_match_the_scatter_over_fresh_logs(horizon):
    x = np.array([[0, 0, 0], [1.5, -1, 0], [-1, 0.5, 1.0]])
    models = [fit(walk(1500, seed=seed), options={"horizon": horizon, "history": False}) for seed in range(16)]
    found = [model.predict(as_columns(x), include=["std_errors"]) for model in models]
    steps = np.arange(horizon or 500)
    true = np.sum(2 * 0.9**steps) + (x[:, 0] - 0.5 * x[:, 1]) * np.sum(0.72**steps)
    assert horizon or true == pytest.approx(true_values(x, 0.9))
    scatter = np.sqrt(np.mean([(each.values - true) ** 2 for each in found]))
    stated = np.sqrt(np.mean([each.std_errors**2 for each in found]))
    assert 0.8 * scatter < stated < 2.5 * scatter  # they are those of an undersmoothed fit, so somewhat larger
    assert sum(model.policy_value.low < true[0] < model.policy_value.high for model in models) >= 13


def test_off_policy_intervals_hold_the_truth_about_as_often_as_they_claim():
    true = mean_return(TURBINE, TURBINE.target, starts=10_000)
    found = [evaluate(TURBINE, simulate(TURBINE, 3000, seed), "target").policy_value for seed in range(12)]
    assert sum(each.low < true < each.high for each in found) >= 10


def test_every_job_finds_the_same_value_for_the_logged_policy():
    log = kbb.examples.subscribers(300)
    roles = {"state": ["engagement", "tenure"], "reward": "revenue", "action": "offer", "time": "month", "seed": 3}
    own = kbb.evaluate(log, 0.9, **roles).policy_value
    for policy in ("uniform", "optimal"):
        summary = kbb.evaluate(log, 0.9, policy=policy, **roles).summary
        assert summary.logged_value == own
        assert summary.lift.estimate == pytest.approx(summary.policy_value.estimate - own.estimate)
