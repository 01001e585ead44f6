"""Error against time for each method and for a stock XGBoost loop, on logs of 50,000 rows, in one run."""

import time
from pathlib import Path

import numpy as np
import xgboost
from matplotlib.figure import Figure

from benchmarks.problems import PROBLEMS, mostly
from benchmarks.simulation import Truth, evaluate, mean_return, simulate, state_table

ROWS, SEED = 50_000, 7
METHODS = ("kbb", "lstd", "brm", "fvi")
GIVEN = [(name, "logged") for name in ("warehouse", "lender", "pendulum", "tariff")]
GIVEN += [(name, "target") for name in ("warehouse", "turbine")]
SEARCHED = ("warehouse", "turbine")
PICTURE = Path(__file__).parents[1] / "docs/images/accuracy.png"


def stock_loop(problem, log, policy):
    """What a user would write: fitted iteration on XGBoost's defaults, until the discount has left 1% of the error.

    Yields each round's Q as a function of states.
    """
    log = log.sort_by([("episode", "ascending"), ("step", "ascending")])
    x = np.column_stack([log[name] for name in problem.columns]).astype(float)
    steps = np.flatnonzero(log["reward"].is_valid())
    reward, taken, ended = (log[name].take(steps).to_numpy() for name in ("reward", "action", "terminal"))
    after, actions = x[np.minimum(steps + 1, len(x) - 1)], 1 if policy == "logged" else problem.n_actions
    kinds = ["c" if name in problem.categorical else "q" for name in problem.columns] + ["q"]
    inputs = np.column_stack([x[steps], taken % actions])
    matrix, following = xgboost.QuantileDMatrix(inputs, feature_types=kinds, enable_categorical=True), 0
    for _ in range(int(np.log(0.01) / np.log(problem.gamma))):
        matrix.set_label(reward + problem.gamma * ~ended * following)
        trees = xgboost.train({}, matrix, 100)

        def q(x, trees=trees):
            return np.column_stack([trees.inplace_predict(np.insert(x, x.shape[1], a, 1)) for a in range(actions)])

        following = value_of(q, problem, policy, after)
        yield q


def value_of(q, problem, policy, x):
    return (q(x) * problem.target(x)).sum(1) if policy == "target" else q(x).max(1)


def timed(work, *arguments, **settings):
    started = time.perf_counter()
    return work(*arguments, **settings), time.perf_counter() - started


def compare_errors(name, policy, axes):
    problem = PROBLEMS[name]
    log, truth, started = simulate(problem, ROWS, SEED), Truth(problem, policy), time.perf_counter()
    rounds = [(time.perf_counter() - started, q) for q in stock_loop(problem, log, policy)]
    curve = [(seconds, truth.error(value_of(q, problem, policy, truth.x))) for seconds, q in rounds]
    axes.loglog(*zip(*curve, strict=True), color="grey", label="stock XGBoost")
    cells = []
    for method in METHODS:
        model, seconds = timed(evaluate, problem, log, policy, method=method)
        error = truth.error_of(model)
        axes.loglog(seconds, error, "o", label=method)
        cells.append(f"{error:.1f}%, {seconds:.1f} s")
    axes.set_title(f"{name}, {policy}")
    return [f"{name}, {policy}", *cells, f"{curve[-1][1]:.1f}%, {curve[-1][0]:.0f} s"]


def compare_returns(name):
    problem = PROBLEMS[name]
    log, cells = simulate(problem, ROWS, SEED), []

    def earned(choose):
        return mean_return(problem, lambda x: mostly(choose(x), problem.n_actions, 0), starts=500)

    for method in METHODS:
        model, seconds = timed(evaluate, problem, log, "optimal", method=method)
        value = earned(lambda x, model=model: np.array(model.predict(state_table(problem, x)).actions, int))
        cells.append(f"{value:.0f} ({model.policy_value.estimate:.0f}), {seconds:.1f} s")
    rounds, seconds = timed(list, stock_loop(problem, log, "optimal"))
    stock = f"{earned(lambda x: rounds[-1](x).argmax(1)):.0f}, {seconds:.0f} s"
    return [f"{name} (logged: {mean_return(problem, problem.logged):.0f})", *cells, stock]


def print_table(title, rows):
    header = [title, *(f"`{method}`" for method in METHODS), "Stock XGBoost"]
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main():
    evaluate(PROBLEMS["turbine"], simulate(PROBLEMS["turbine"], 500, seed=0))  # imports are not the fit's time
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True).ravel()
    print_table("Error, time", (compare_errors(*case, axes) for case, axes in zip(GIVEN, panels, strict=True)))
    print_table("Return (claimed), time", map(compare_returns, SEARCHED))
    figure.supxlabel("Seconds")
    figure.supylabel("Error, % of the true values")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
