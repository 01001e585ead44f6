import numpy as np
import pytest
from scipy.sparse import block_array, csr_array, diags_array, eye_array

from kbb.core import linear
from kbb.core.chain import EndlessReward, evaluate_chain


def random_chain(size, successors, rng):
    weights = rng.dirichlet(np.ones(successors), size)
    rows = np.repeat(np.arange(size), successors)
    return csr_array((weights.ravel(), (rows, rng.integers(size, size=len(rows)))), shape=(size, size))


def dense_solution(chain, reward):
    return np.linalg.solve(np.eye(len(reward)) - chain.toarray(), reward)


@pytest.mark.parametrize("size", [5, 600])
@pytest.mark.parametrize("successors", [1, 2, 5])
@pytest.mark.parametrize("gamma", [0, 0.9, 0.9999])
@pytest.mark.parametrize("tolerance", [1e-1, 1e-6])
def test_the_bound_holds_and_meets_the_tolerance(size, successors, gamma, tolerance):
    rng = np.random.default_rng(size + successors)
    chain, reward = gamma * random_chain(size, successors, rng), rng.normal(size=size)
    values, bound = evaluate_chain(chain, reward, tolerance)
    assert np.abs(values - dense_solution(chain, reward)).max() <= bound <= tolerance


@pytest.mark.parametrize("transposed", [False, True])
def test_rare_endings_without_a_discount(transposed):
    rng = np.random.default_rng(0)
    chain = diags_array(np.where(rng.random(600) < 0.05, 0.5, 1)) @ random_chain(600, 4, rng)
    chain, reward = csr_array(chain.T if transposed else chain), rng.normal(size=600)
    values, bound = evaluate_chain(chain, reward, 1e-6)
    assert np.abs(values - dense_solution(chain, reward)).max() <= bound <= 1e-6


def test_a_long_random_walk_takes_its_known_time_to_end():
    size = 20_000
    walk = diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size), format="csr")
    values, bound = evaluate_chain(walk, np.ones(size))
    place = np.arange(1, size + 1)
    assert np.abs(values - place * (size + 1 - place)).max() <= bound < 1e-6 * values.max()


def test_a_long_path_out_of_a_random_graph_needs_no_factors():
    rng, size = np.random.default_rng(0), 10_000
    path = eye_array(size, k=1)
    chain = block_array([[0.5 * random_chain(size, 5, rng), 0.5 * eye_array(size)], [None, path]], format="csr")
    values, bound = evaluate_chain(chain, np.ones(2 * size), 1e-5)
    assert np.abs(values[size:] - np.arange(size, 0, -1)).max() <= bound <= 1e-5


def test_single_precision_factors_still_give_double_precision(monkeypatch):
    monkeypatch.setattr(linear, "LARGE", 0)
    chain = 0.9999 * diags_array([0.5, 0.5], offsets=[-1, 1], shape=(600, 600), format="csr")
    reward = np.random.default_rng(0).random(600)
    values, bound = evaluate_chain(chain, reward, 1e-6)
    assert np.abs(values - dense_solution(chain, reward)).max() <= bound <= 1e-6


def test_cycles_without_reward_are_worth_nothing():
    chain = csr_array([[0, 1.0, 0], [0, 0, 1], [0, 1, 0]])
    assert evaluate_chain(chain, np.array([-1.0, 0, 0])).values.tolist() == [-1, 0, 0]
    assert evaluate_chain(chain, np.zeros(3)).values.tolist() == [0, 0, 0]


def test_the_state_that_earns_for_ever_is_named():
    chain = csr_array([[0, 1.0, 0], [0, 0, 1], [0, 1, 0]])
    with pytest.raises(EndlessReward) as raised:
        evaluate_chain(chain, np.array([5.0, 0, 1]))
    assert raised.value.state == 2


def test_visits_price_the_rewards():
    rng = np.random.default_rng(1)
    chain, reward, start = 0.95 * random_chain(700, 3, rng), rng.normal(size=700), rng.dirichlet(np.ones(700))
    assert evaluate_chain(chain.T, start, 1e-11).values @ reward == pytest.approx(start @ dense_solution(chain, reward))
