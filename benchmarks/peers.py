"""What a user could do with XGBoost alone: its defaults, and the best of a few settings picked by the true answer."""

import time
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import xgboost

from benchmarks.cache import cached
from benchmarks.cases import log_of, truth_of
from benchmarks.simulation import earned, horizon, states_of

# (parameters, trees). The tuned peer tries a shape for noisy problems and one for sharp problems.
STOCK = ({}, 100)
SHAPES = {
    "shallow": ({"max_depth": 4, "min_child_weight": 50}, 40),
    "deep": ({"max_depth": 8, "min_child_weight": 10}, 20),
}


class Result(NamedTuple):
    """`score` is the error in percent or, for `optimal`, the learned policy's return. `seconds` are of CPU."""

    score: float
    seconds: float
    name: str


def timed(work, *arguments, **settings):
    started = time.process_time()
    return work(*arguments, **settings), time.process_time() - started


def transitions(problem, log):
    """The log's rows that are steps, in order, with their states and next states."""
    if problem.pairs:
        return log, states_of(problem, log), states_of(problem, log, "next_")
    log = log.sort_by([("episode", "ascending"), ("step", "ascending")])
    x, steps = states_of(problem, log), np.flatnonzero(log["reward"].is_valid())
    return log.take(steps), x[steps], x[np.minimum(steps + 1, len(x) - 1)]


def matrix(problem, inputs, labels=None):
    kinds = ["c" if name in problem.categorical else "q" for name in problem.columns] + ["q"]
    return xgboost.DMatrix(inputs, labels, feature_types=kinds[: inputs.shape[1]], enable_categorical=True)


def q_of(trees, x, action):
    return trees.inplace_predict(np.column_stack([x, np.broadcast_to(action, len(x))]))


def every_q(trees, problem, x):
    return np.column_stack([q_of(trees, x, action) for action in range(problem.n_actions)])


def value_of(trees, problem, policy, x, target):
    """`target` is the target policy at `x`."""
    if policy == "logged":
        return trees.inplace_predict(x)
    if policy == "optimal":
        return every_q(trees, problem, x).max(1)
    if problem.continuous:
        return q_of(trees, x, target[:, 0])
    rows, actions = target.nonzero()
    return np.bincount(rows, target[rows, actions] * q_of(trees, x[rows], actions))


def fitted_iteration(problem, log, policy, shape):
    """Regress r + gamma V(next) again and again, until the discount has left 1% of the starting error."""
    steps, x, after = transitions(problem, log)
    reward, taken, ended = (steps[name].to_numpy() for name in ("reward", "action", "terminal"))
    inputs = matrix(problem, x if policy == "logged" else np.column_stack([x, taken]))
    following, target = 0, problem.target(after)
    for _ in range(horizon(problem, 0.01)):
        inputs.set_label(reward + problem.gamma * ~ended * following)
        trees = xgboost.train(shape[0], inputs, shape[1])
        following = value_of(trees, problem, policy, after, target)
    return trees


def on_returns(problem, log, shape):
    """Regress the logged returns, and stop early on a fifth of the episodes, or on the end of a single path."""
    steps, x, _ = transitions(problem, log)
    returns, episode, step = (steps[name].to_numpy().copy() for name in ("reward", "episode", "step"))
    for row in np.flatnonzero(episode[:-1] == episode[1:])[::-1]:
        returns[row] += problem.gamma * returns[row + 1]
    # Rows near a cut-off lack part of their return. They go by their step, since to go by the outcome would bias.
    cut_off = pc.any(log["reward"].is_null()).as_py()
    whole = step <= step.max() - cut_off * min(horizon(problem, 0.02), 0.9 * step.max())
    x, returns = x[whole], returns[whole]
    split = int(0.8 * len(x))
    fitted, held = (matrix(problem, x[rows], returns[rows]) for rows in (slice(split), slice(split, None)))
    stop = xgboost.callback.EarlyStopping(rounds=20, save_best=True)
    parameters = shape[0] | {"learning_rate": 0.1}
    return xgboost.train(parameters, fitted, 500, evals=[(held, "held")], callbacks=[stop], verbose_eval=False)


def score(trees, problem, policy):
    if policy == "optimal":
        return earned(problem, lambda x: every_q(trees, problem, x[:, : len(problem.columns)]).argmax(1))
    truth = truth_of(problem, policy)
    x = states_of(problem, truth.table)
    return truth.error(value_of(trees, problem, policy, x, problem.target(x)))


@cached
def stock(problem, policy, rows):
    trees, seconds = timed(fitted_iteration, problem, log_of(problem, rows), policy, STOCK)
    return Result(score(trees, problem, policy), seconds, "stock")


@cached
def tuned(problem, policy, rows):
    """The best candidate by its true score, which no user could know, with the time of that candidate alone."""
    log, results = log_of(problem, rows), []
    for name, shape in SHAPES.items():
        fits = {f"{name} iteration": timed(fitted_iteration, problem, log, policy, shape)}
        if policy == "logged" and not problem.pairs:
            fits[f"{name} returns"] = timed(on_returns, problem, log, shape)
        results += [Result(score(trees, problem, policy), seconds, name) for name, (trees, seconds) in fits.items()]
    return max(results) if policy == "optimal" else min(results)
