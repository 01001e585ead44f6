import numpy as np
import pytest

import kbb
from benchmarks import accuracy, peers
from benchmarks.cases import log_of
from benchmarks.families import DEVELOPMENT, KEPT_ASIDE, development, kept_aside
from benchmarks.families.family import Family
from benchmarks.families.gym import Environment
from benchmarks.simulation import Truth, evaluate, simulate, states_of


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHMARK_CACHE", str(tmp_path / "cache"))


class Countdown(Family):
    """Each step earns the action and a hidden coin's face, until the clock runs out."""

    columns, hidden, n_actions, gamma, episode_length, rollouts = ("left",), 1, 2, 1.0, 4, (20, 400)

    def start(self, n, rng):
        return self.restart(rng.integers(1, 5, (n, 1)), rng)

    def restart(self, x, rng):
        return np.column_stack([x[:, 0], rng.integers(0, 2, len(x))])

    def step(self, x, a, rng):
        return a + x[:, 1], x - [1, 0], x[:, 0] == 1

    def habit(self, x):
        return np.zeros(len(x))

    def plan(self, x):
        return np.ones(len(x))


@pytest.mark.parametrize("family", (DEVELOPMENT | KEPT_ASIDE).values())
def test_a_log_repeats_and_covers_a_different_target(family, monkeypatch):
    if issubclass(family, Environment):
        pytest.importorskip("gymnasium")
        pytest.importorskip("Box2D")
    log = simulate(problem := family(3), 500, seed=0)
    assert log.equals(simulate(family(3), 500, seed=0))
    x = states_of(problem, log)
    logged, target = problem.logged(x), problem.target(x)
    assert np.isfinite(x).all() and not np.allclose(logged, target)
    if problem.continuous:
        assert np.quantile(np.abs(target[:, 0] - logged[:, 0]) / logged[:, 1], 0.95) < 3
    else:
        assert logged.min() > 0.01 and np.allclose([logged.sum(1), target.sum(1)], 1)
    monkeypatch.setattr(kbb, "evaluate", kbb.check)  # the question is well put, but nothing is fitted
    assert evaluate(problem, log, "target") is not None


@pytest.mark.parametrize("family", development.FAMILIES + kept_aside.FAMILIES)
def test_another_seed_draws_another_problem(family):
    assert not simulate(family(0), 200, seed=0).equals(simulate(family(1), 200, seed=0))


@pytest.mark.parametrize(("policy", "per_step"), [("logged", 0.7), ("target", 1.5)])
def test_truth_averages_over_what_is_hidden(policy, per_step):
    truth = Truth(Countdown(), policy, states=10, repeats=4000)
    assert truth.values == pytest.approx(per_step * truth.x[:, 0], rel=0.06)  # four standard errors


def test_the_tuned_peer_solves_an_easy_problem():
    assert peers.tuned(Countdown(), "logged", 4000).score < 6
    assert peers.tuned(Countdown(), "target", 4000).score < 6
    assert peers.tuned(Countdown(), "optimal", 4000).score == pytest.approx(1.5 * 2.5, rel=0.1)


def test_the_cache_tells_seeds_and_sizes_apart():
    for seed, rows in [(0, 100), (1, 100), (0, 200), (0, 100)]:
        problem = DEVELOPMENT["hotel"](seed)
        assert log_of(problem, rows).equals(simulate(problem, rows, seed=7))


def test_the_table_has_each_peers_ratio(capsys):
    accuracy.compare([problem := Countdown()], "target", 1000, ["lstd"], ["tuned", "stock"])
    error = accuracy.measure(problem, "target", 1000, "lstd").score
    ratios = (f"{error / peer(problem, 'target', 1000).score:.2f}" for peer in (peers.tuned, peers.stock))
    assert f"| Mean | {', '.join(ratios)} |" in capsys.readouterr().out
