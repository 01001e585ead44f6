"""The exact solver beside QuantEcon, and its memory on a million states: `python -m benchmarks.exact`.

Both sides are timed, in CPU seconds, from a built model to values within 1e-6, as the best of a few runs after a
warm-up. To evaluate a policy, both get its chain, which QuantEcon takes as a model with one action. Needs the `bench`
extra.
"""

import multiprocessing
import resource
import statistics
import time
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from kbb import mdp
from kbb.core.chain import evaluate_chain
from kbb.mdp.bellman import Bellman
from kbb.mdp.control import optimise
from kbb.mdp.entries import Entries, assemble, numbered
from kbb.mdp.specs import SpecLimits
from kbb.question import Question

TOLERANCE = 1e-6
GAMMAS = (0.99, 0.9999)
ACTIONS = 4
PATIENCE = 3  # seconds, after which one of QuantEcon's methods is given up
REPEATS = 3
METHODS = {"vi": "value iteration", "mpi": "modified policy iteration", "pi": "policy iteration"}


def random_mdp(size, successors=5):
    rng, pairs = np.random.default_rng(0), size * ACTIONS
    reached = rng.integers(size, size=(pairs, successors), dtype=np.int32)
    return _assembled(size, reached, rng.dirichlet(np.ones(successors), pairs), rng.random(pairs))


def slippery_grid(side):
    """Each step costs 1 until the far corner is reached. A move slips to either side with probability 0.1."""
    row, column = np.divmod(np.arange(side**2, dtype=np.int32), side)
    compass = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    moved = np.array([(row + down).clip(0, side - 1) * side + (column + on).clip(0, side - 1) for down, on in compass])
    moved[:, -1] = side**2 - 1
    reached = np.stack([np.roll(moved, turn, axis=0).ravel() for turn in (0, 1, -1)], axis=1)
    reward = np.tile(np.append(-np.ones(side**2 - 1), 0), ACTIONS)
    return _assembled(side**2, reached, np.tile([0.8, 0.1, 0.1], (len(reached), 1)), reward)


def _assembled(size, reached, probability, reward):
    """From a row of outcomes for each pair, in the order action * size + state."""
    action, state = np.divmod(np.repeat(np.arange(len(reached), dtype=np.int32), reached.shape[1]), size)
    outcomes = reached.ravel(), probability.ravel(), reward.repeat(reached.shape[1]), np.zeros(reached.size, bool)
    return assemble(Entries(numbered(size), numbered(ACTIONS), state, action, *outcomes), "tabular", SpecLimits())


def timed(run, report=lambda *_: None):
    """The least time of a few runs, and the values. `report` hears of each run."""
    times = []
    while len(times) < REPEATS and sum(times) < 1:
        started = time.process_time()
        values = run()
        times.append(time.process_time() - started)
        report(min(times), values)
    return min(times), values


def ours(moves, reward, gamma):
    """The call to time."""
    if len(reward) == 1:
        chain = gamma * moves
        return lambda: evaluate_chain(chain, reward[0], TOLERANCE).values
    return lambda: optimise(Bellman(moves, reward, gamma), TOLERANCE, 10_000).values


def quantecon_model(moves, reward, gamma):
    from quantecon.markov import DiscreteDP

    by_state = np.arange(reward.size).reshape(reward.shape).T.ravel()
    action, state = np.divmod(by_state, reward.shape[1])
    model = DiscreteDP(reward.ravel()[by_state], csr_matrix(moves[by_state]), gamma, state, action)
    for method in ("vi", "mpi"):
        model.solve(method, max_iter=1)  # compiles
    return model


def within_patience(model, method):
    """A method's time and values, or None. It runs in a process of its own, since a sparse LU cannot be interrupted."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        timed(lambda: model.solve(method, epsilon=TOLERANCE, max_iter=10**6).v, lambda *run: sender.send(run))
        sender.send(None)

    process, best = multiprocessing.get_context("fork").Process(target=work), None
    process.start()
    while receiver.poll(PATIENCE) and (run := receiver.recv()):
        best = run
    process.kill()
    process.join()
    return best


def compare(name, moves, reward, gamma):
    """Print one row, and return how many times faster kbb is, at the least."""
    model = quantecon_model(moves, reward, gamma)
    seconds, values = timed(ours(moves, reward, gamma))
    runs = [within_patience(model, method) for method in METHODS]
    finished = [run for run in runs if run]
    ratio = min((run[0] for run in finished), default=PATIENCE) / seconds
    gap = f"{max(np.abs(run[1] - values).max() for run in finished):.0e}" if finished else ""
    cells = [f"{run[0]:.3f}" if run else f"> {PATIENCE}" for run in runs]
    print(f"| {name} | {gamma} | {seconds:.3f} | {' | '.join(cells)} | {ratio:.1f} | {gap} |", flush=True)
    return ratio


def compare_all():
    print(f"| Problem | gamma | kbb (s) | {' | '.join(METHODS.values())} | Times faster | Largest difference |")
    print("| --- " * (len(METHODS) + 5) + "|")
    ratios = []
    for name, source in {"random": random_mdp(100_000), "grid": slippery_grid(300)}.items():
        problem = source.bellman(1)
        chain, earned = problem.mix(np.full(problem.reward.shape, 1 / ACTIONS))
        for gamma in GAMMAS:
            ratios.append(compare(f"{name}, uniform policy", chain, earned[None], gamma))
            ratios.append(compare(f"{name}, optimal policy", problem.moves, problem.reward, gamma))
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f} times as fast as the best of the three.")


def solve_large(make, gamma, policy):
    """Seconds to a model, its error bound, and this process's peak memory in GB, building the MDP included."""
    source, started = make(), time.process_time()
    question = Question(gamma=gamma, method="exact", policy={"kind": policy}, options={"tolerance": TOLERANCE})
    bound = mdp.solve(source, question).summary.error_bound
    return time.process_time() - started, bound, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def a_million_states():
    print("| A million states | gamma | Seconds | Error bound | Peak memory (GB) |\n" + "| --- " * 5 + "|")
    random, grid = partial(random_mdp, 1_000_000), partial(slippery_grid, 1000)
    cases = [
        ("random", random, 0.9999, "optimal"),
        ("grid", grid, 0.9999, "optimal"),
        ("grid", grid, 0.9999, "uniform"),
    ]
    for name, make, gamma, policy in cases:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            seconds, bound, peak = fresh.apply(solve_large, (make, gamma, policy))
        print(f"| {name}, {policy} policy | {gamma} | {seconds:.1f} | {bound:.0e} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    a_million_states()
    print()
    compare_all()
