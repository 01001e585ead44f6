"""Methods that see only samples of a spec, and specs sampled into tables."""

import numpy as np
import pyarrow.compute as pc
import pytest

import kbb
from kbb import mdp
from kbb.errors import InputError
from kbb.question import OptimalPolicy, Question
from tests.mdp.helpers import predict, solve, tabular, values
from tests.mdp.test_families import FAMILIES, states_of
from tests.mdp.test_specs import STOCK

# A walk that ends, unmarked, in an absorbing state. Running is quicker, but may slip back.
WALK = [(place, "walk", place + move, 0.5, -1) for place in range(4) for move in (0, 1)]
WALK += [(place, "run", to, share, -1) for place in range(4) for to, share in ((place + 1, 0.9), (0, 0.1))]
WALK += [(4, "walk", 4, 1, 0)]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", FAMILIES)
def test_textbook_kbb_has_a_third_of_fvis_error(kind, seed):
    boosted, fitted = (
        solve({"kind": kind, "seed": seed}, 0.99, method, seed=seed, textbook=True, rounds=10, samples=10_000)
        for method in ("kbb", "fvi")
    )
    assert fitted.history[-1].true_error == pytest.approx(0.99**10, abs=0.01)
    assert boosted.history[-1].true_error < fitted.history[-1].true_error / 3
    assert [row.samples for row in boosted.history] == [10_000 * count for count in range(1, 11)]
    assert boosted.summary.stop_reason == "iteration_limit"


@pytest.mark.parametrize("method", ["kbb", "fvi", "brm", "lstd"])
@pytest.mark.parametrize("kind", ["circle", "nonlinear"])
def test_the_logged_true_error_is_that_of_the_saved_model(kind, method):
    source = mdp.build({"kind": kind})
    textbook = {"textbook": True, "rounds": 8} if method == "fvi" else {}
    model = kbb.load(solve(source, 0.8, method, samples=5000, **textbook).to_bytes())
    states = states_of(mdp.sample_table(source, rows=10_000, seed=1))
    truth = solve(source, 0.8).predict(states).values
    error = np.linalg.norm(model.predict(states).values - truth) / np.linalg.norm(truth)
    assert error == pytest.approx(model.history[-1].true_error, rel=0.5)
    assert error < (0.4 if textbook else 0.15)


@pytest.mark.parametrize("policy", ["optimal", "uniform"])
@pytest.mark.parametrize(("rows", "gamma", "start"), [(STOCK, 0.9, "low"), (WALK, 1, 0)])
def test_sampling_a_finite_spec_comes_near_its_exact_answer(rows, gamma, start, policy):
    source = mdp.build(tabular(*rows, start=start))
    fitted, exact = (solve(source, gamma, method, policy) for method in ("kbb", "exact"))
    got, wanted = (predict(model, source.states, "q", "actions") for model in (fitted, exact))
    assert got.q == pytest.approx(wanted.q, rel=0.03)
    assert got.actions == wanted.actions
    assert abs(fitted.policy_value.estimate - exact.policy_value.estimate) < (
        fitted.policy_value.high - fitted.policy_value.low
    )
    assert fitted.history[-1].true_error < 0.03
    assert fitted.summary.lift is None and not fitted.summary.warnings


def test_the_textbook_form_evaluates_a_given_policy_only():
    source = mdp.build(tabular(*WALK))
    model = solve(source, 1, "kbb", "uniform", textbook=True, rounds=6)
    assert values(model, range(5)) == pytest.approx(values(solve(source, 1, policy="uniform"), range(5)), rel=0.05)
    with pytest.raises(InputError, match="given policy"):
        mdp.check(source, Question(gamma=1, options={"textbook": True}))


def test_samples_cover_every_pair():
    source = mdp.build({"kind": "circle", "states": 5000})
    question = mdp.check(source, Question(gamma=0.9))
    assert question.options.samples == 100_000
    assert mdp.check(source, Question.model_validate(question.model_dump())) == question
    with pytest.raises(InputError, match="5,000 state-action pairs"):
        mdp.check(source, Question(gamma=0.9, options={"samples": 4000}))


@pytest.mark.parametrize(
    ("spec", "gamma"), [(tabular(*WALK, start=0), 1), (tabular(*STOCK), 0.9), ({"kind": "circle"}, 0.9)]
)
def test_a_sampled_table_is_a_log_that_needs_only_gamma(spec, gamma):
    source = mdp.build(spec)
    table = mdp.sample_table(source, rows=20_000, seed=1, episode_steps=10)
    assert table.num_rows == 20_000 and table.equals(mdp.sample_table(source, rows=20_000, seed=1, episode_steps=10))
    model, exact = kbb.evaluate(table, gamma=gamma), solve(source, gamma, policy="uniform")
    assert model.summary.state_columns[0].type == "category"
    assert model.policy_value.estimate == pytest.approx(exact.policy_value.estimate, rel=0.03)


def test_sampling_the_optimal_policy_with_exploration():
    source = mdp.build(tabular(*STOCK))
    table = mdp.sample_table(source, OptimalPolicy(), 20_000, gamma=0.9, explore=0.2)
    low = table.filter(pc.equal(table["state"], "low"))
    waits = pc.equal(low["action"], "wait").to_numpy()
    assert waits.mean() == pytest.approx(0.9, abs=0.01)
    assert low["propensity"].to_numpy() == pytest.approx(np.where(waits, 0.9, 0.1))
    with pytest.raises(InputError, match="`gamma`"):
        mdp.sample_table(source, OptimalPolicy())
