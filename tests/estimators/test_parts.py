"""The solvers' building blocks, each against a plainer way to compute the same thing."""

import numpy as np
import pytest
import xgboost

from benchmarks.problems import PROBLEMS
from benchmarks.simulation import simulate
from kbb.data import prepare
from kbb.estimators.balance import balancing_weights
from kbb.estimators.behaviour import fit_behaviour
from kbb.estimators.boosting import grown
from kbb.estimators.design import Streamed
from kbb.estimators.moments import moments_of
from kbb.estimators.probes import MOST_PROBES
from kbb.estimators.setup import Setup
from kbb.estimators.start import SmoothStart
from kbb.functions.choosers import is_rare
from kbb.functions.trees import Trees
from kbb.learners.boosting import Booster, Shape
from kbb.options import KbbOptions
from kbb.question import Question
from kbb.tables import read


@pytest.mark.parametrize("seed", range(4))
def test_flat_trees_predict_as_xgboost_does(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=2000), rng.integers(0, 9, 2000), rng.integers(0, 4, 2000)]).astype("f4")
    y = np.sin(3 * x[:, 0]) * (x[:, 1] % 3) + x[:, 2] + rng.normal(size=2000)
    x[rng.random(x.shape) < 0.1] = np.nan
    trained, save = [], xgboost.Booster.save_raw
    monkeypatch.setattr(xgboost.Booster, "save_raw", lambda self, form: trained.append(self) or save(self, form))
    booster = Booster(x, np.array([False, True, False]))
    both = Trees.join([booster.fit(y, Shape(trees=7, depth=depth, leaf_rows=1)) for depth in (6, 1 + seed)])
    expected = np.column_stack([each.inplace_predict(x) for each in trained]) * y.std() + y.mean()
    assert both(x) == pytest.approx(expected, abs=1e-5)


def transitions(table, **question):
    return prepare(read(table), Question.model_validate(question)).transitions


def smooth_fit(data, **options):
    setup = Setup(data, rng := np.random.default_rng(0))
    return SmoothStart(setup, KbbOptions(**options), rng).fit(setup.sample, lambda _: None)


@pytest.fixture(scope="module")
def fit():
    """Off-policy, with traces, endings, categories and a learned function."""
    problem = PROBLEMS["lender"]
    columns = {"state": problem.columns, "categorical": problem.categorical, "time": "step"}
    data = transitions(simulate(problem, 1500, seed=0), gamma=0.9, columns=columns, policy={"kind": "uniform"})
    trees = Booster.on(data).fit(data.reward, Shape(trees=3, depth=3))
    return grown(smooth_fit(data, features=10), [trees], trees.q(data.states, data.n_actions)[:, :, 0])


def test_the_equations_are_those_of_a_plain_loop(fit):
    sample, data = fit.sample, fit.sample.data
    phi = fit.design.basis.expansion(np.eye(len(fit.theta)))(data.states)
    a, b, trace = np.zeros_like(fit.moments.a), np.zeros_like(fit.moments.b), 0
    for i in range(len(data)):
        here = phi[data.state_index[i], data.taken[i]]
        trace = sample.weight[i] * here + (sample.trace_coefficient[i - 1] * trace if i else 0)
        a[sample.fold[i]] += np.outer(
            trace, here - data.discount[i] * data.target[data.next_index[i]] @ phi[data.next_index[i]]
        )
        b[sample.fold[i]] += trace * data.reward[i]
    for moments in (fit.moments, moments_of(sample, Streamed(fit.design.basis, data.states))):
        np.testing.assert_allclose(moments.a, a, atol=1e-5 * np.abs(a).max())
        np.testing.assert_allclose(moments.b, b, atol=1e-5 * np.abs(b).max())


def test_visits_say_how_the_value_moves_with_each_reward(fit):
    data = fit.sample.data
    visits = fit.occupancy(fit.mean_basis(data.start, data.start_weight))
    assert visits @ data.reward == pytest.approx(data.start_weight @ data.expect(fit.q)[data.start], rel=1e-3)


def test_the_solutions_without_a_fold_are_nearly_those_of_a_direct_solve(fit):
    (a, b), parts = fit.moments.whole, zip(fit.moments.a, fit.moments.b, strict=True)
    direct = fit.design.q(np.column_stack([np.linalg.solve(a - x + np.diag(fit.ridge), b - y) for x, y in parts]))
    assert np.abs(fit.fold_q - direct).mean() < 0.1 * np.abs(fit.q[:, :, None] - direct).mean()


def test_probes_count_the_degrees_of_freedom_as_the_inverse_does(fit):
    hat = np.linalg.solve(fit.moments.whole[0] + np.diag(fit.ridge), fit.moments.whole[0])
    small = fit.by_block(np.ones(len(hat))) <= MOST_PROBES
    for probed, matrix in [(fit.degrees_of_freedom, hat), (fit.undecided, hat - hat @ hat)]:
        exact = fit.by_block(np.diag(matrix))
        assert probed[small] == pytest.approx(exact[small].clip(min=probed.min()), abs=1e-4)
        assert probed.sum() == pytest.approx(exact.sum(), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_an_action_is_rare_just_where_the_log_never_takes_it(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, 5000))
    log = {"x": x, "z": z, "action": (rng.random(5000) < 0.5) * (x < 1), "reward": z, "episode": np.arange(5000) // 5}
    data = transitions(log, gamma=0.9, columns={"state": ["x", "z"]}, policy={"kind": "uniform"})
    rare = is_rare(fit_behaviour(data, rng)(data.states))[:, 1]
    untried = data.states[:, 0] > data.states[data.state_index[data.taken == 1], 0].max()
    assert rare[untried].mean() > 0.9
    assert rare[~untried].mean() < 0.01


@pytest.mark.parametrize(("drift", "balanced"), [(0.0, True), (0.1, False)])
def test_pairs_are_balanced_only_in_a_steady_state(drift, balanced):
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    pairs = {"x": x, "next_x": 0.8 * x + 0.6 * rng.normal(size=5000) + drift, "reward": x}
    data = transitions(pairs, gamma=0.9, columns={"state": ["x"]})
    values = data.states[:, 0].astype(float) ** 2
    weights = balancing_weights(data, values)
    assert bool(abs(np.mean(weights * (values[data.next_index] - values[data.state_index]))) < 1e-5) is balanced
    assert bool((weights == 1).all()) is not balanced


def test_shocks_come_only_from_columns_with_a_linear_law():
    rng = np.random.default_rng(0)
    x, innovations, action = rng.normal(size=(3, 8000)), rng.normal(size=(3, 8000)), rng.integers(0, 2, 8000)
    after = innovations + np.array([0.5 * x[0], (2 * action - 1) * x[1], (2 * action - 1) * np.abs(x[2])])
    pairs = {f"x{i}": x[i] for i in range(3)} | {f"next_x{i}": after[i] for i in range(3)}
    question = {"gamma": 0.9, "columns": {"state": ["x0", "x1", "x2"]}, "policy": {"kind": "uniform"}}
    data = transitions(pairs | {"action": action, "reward": x[0]}, **question)
    fit = smooth_fit(data)
    assert fit.sample.innovations.columns.tolist() == [0, 1]
    assert fit.td_errors.std() < 0.2 * fit.sample.data.td_errors(fit.q).std()
