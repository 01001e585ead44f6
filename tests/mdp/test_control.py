import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array, diags_array, eye_array, vstack

from benchmarks.exact import slippery_grid
from kbb.core.chain import EndlessReward
from kbb.mdp.bellman import Bellman
from kbb.mdp.control import optimise
from tests.mdp.test_chain import random_chain


def linear_program(problem):
    """The optimal values are the least that no action can improve on."""
    allowed = problem.allowed.ravel()
    gains = problem.gamma * problem.moves - vstack([eye_array(problem.size)] * len(problem.reward))
    limits = -problem.reward.ravel()[allowed]
    return linprog(np.ones(problem.size), A_ub=gains.tocsr()[allowed], b_ub=limits, bounds=(None, None)).x


@pytest.mark.parametrize(("gamma", "ending"), [(0, 0), (0.9, 0), (0.999, 0), (0.999, 0.02), (1, 0.02)])
@pytest.mark.parametrize(("size", "successors"), [(30, 3), (450, 1), (450, 2)])
def test_random_problems_match_their_linear_program(size, successors, gamma, ending):
    rng = np.random.default_rng(size + successors)
    going_on = np.where(rng.random(3 * size) < ending, 0.5, 1)
    going_on[:size] *= 1 - ending / 10
    moves = diags_array(going_on) @ vstack([random_chain(size, successors, rng) for _ in range(3)])
    reward = -rng.random((3, size))
    reward[2, rng.random(size) < 0.3] = -np.inf
    problem = Bellman(csr_array(moves), reward, gamma)
    truth = linear_program(problem)
    for tolerance in (1e-1, 1e-6):
        best = optimise(problem, tolerance, 1000)
        assert best.finished
        assert problem.allowed[best.actions, np.arange(size)].all()
        assert np.abs(best.values - truth).max() - 1e-8 <= best.error_bound <= tolerance  # the program's own rounding


def total_rewards(moves, reward, actions):
    """A policy's rewards summed over 2^16 steps, and whether each state's sum has settled by then."""
    states = np.arange(len(actions))
    chain, earned = moves[actions, states], reward[actions, states]
    total, power = np.c_[earned, np.abs(earned)], chain
    for _ in range(16):
        total, power = total + power @ total, power @ power
    return total[:, 0], total[:, 1] < 2000


@pytest.mark.parametrize("seed", range(150))
def test_undiscounted_problems_match_a_search_of_all_policies(seed):
    rng, size = np.random.default_rng(seed), 4
    moves = np.eye(size + 1)[rng.integers(size + 1, size=(2, 2, size))].mean(axis=0)[..., :size]
    if seed % 2:
        moves = np.eye(size + 1)[rng.integers(size + 1, size=(2, size))][..., :size]
    reward = rng.choice([0, 0, 0, -1, -np.sqrt(5), np.sqrt(2)], size=(2, size))
    sums = [total_rewards(moves, reward, np.array(actions)) for actions in itertools.product((0, 1), repeat=size)]
    truth = np.max([np.where(settled | (total > 0), total, -np.inf) for total, settled in sums], axis=0)
    problem = Bellman(csr_array(moves.reshape(-1, size)), reward, 1)
    if np.abs(truth).max() > 1000:
        with pytest.raises(EndlessReward):
            optimise(problem, 1e-8, 100)
        return
    best = optimise(problem, 1e-8, 100)
    assert np.abs(best.values - truth).max() - 1e-13 <= best.error_bound < 1e-8
    assert total_rewards(moves, reward, best.actions)[0] == pytest.approx(truth)


def test_a_long_corridor_with_free_waiting_is_still_walked():
    size = 1500
    walk = diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size))
    reward = np.zeros((2, size))
    reward[1, -1] = 0.5
    best = optimise(Bellman(vstack([eye_array(size), walk], format="csr"), reward, 1), 1e-8, 10_000)
    assert np.abs(best.values - np.arange(1, size + 1) / (size + 1)).max() <= best.error_bound < 1e-6
    assert best.actions.all()


def test_a_run_that_is_cut_short_says_so_and_its_bound_holds():
    rng = np.random.default_rng(0)
    problem = Bellman(vstack([random_chain(50, 1, rng) for _ in range(3)], format="csr"), rng.random((3, 50)), 0.99)
    best = optimise(problem, 1e-8, 1)
    assert not best.finished
    assert 0.1 < np.abs(best.values - linear_program(problem)).max() <= best.error_bound


@pytest.mark.parametrize("gamma", [0.9, 0.9999, 1])
def test_a_slippery_grid_matches_its_linear_program(gamma):
    problem = slippery_grid(21).bellman(gamma)
    truth = linear_program(replace(problem, moves=problem.moves @ diags_array(1.0 - problem.absorbing)))
    best = optimise(problem, 1e-6, 1000)
    assert best.error_bound <= 1e-6
    assert best.values == pytest.approx(truth, abs=1e-5)  # the program is solved only this closely


def test_the_bound_holds_where_every_action_ties():
    grid = slippery_grid(30)
    reaches_goal = (grid.next_state == 899) & (grid.reward != 0)
    best = optimise(replace(grid, reward=reaches_goal.astype(float)).bellman(1), 1e-8, 1000)
    assert np.abs(best.values[:-1] - 1).max() <= best.error_bound < 1e-8
