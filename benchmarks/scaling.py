"""Time, memory and error of the default as a log of 20 columns grows. Each size runs in a process of its own."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from matplotlib.figure import Figure

from benchmarks.problems import PROBLEMS
from benchmarks.simulation import Truth, evaluate, simulate

SIZES = (1000, 10_000, 50_000, 200_000, 1_000_000)
PROBLEM = PROBLEMS["sensors"]
PICTURE = Path(__file__).parents[1] / "docs/images/scaling.png"


def write(rows, path):
    pq.write_table(simulate(PROBLEM, rows, seed=1), path)


def measure(path):
    evaluate(PROBLEM, simulate(PROBLEM, 500, seed=0))  # imports are not the fit's time
    started = time.perf_counter()
    model = evaluate(PROBLEM, path)
    seconds = time.perf_counter() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return seconds, gigabytes, Truth(PROBLEM, "logged", states=1000).error_of(model), model.summary.settings["features"]


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def draw(sizes, results):
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, (index, title) in zip(figure.subplots(1, 2), ((0, "Seconds"), (2, "Error, %")), strict=True):
        axes.loglog(sizes, [result[index] for result in results], "o-")
        axes.set(title=title, xlabel="Rows")
        axes.grid(alpha=0.3)
    figure.savefig(PICTURE, dpi=110)


def main(sizes):
    print("| Rows | Seconds | Peak GB | Error | Kernel features |\n| --- | --- | --- | --- | --- |")
    results = []
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            apart(write, rows, path := Path(folder) / "log.parquet")
            results.append(apart(measure, path))
        print("| {:,} | {:.2f} | {:.1f} | {:.2f}% | {:.0f} |".format(rows, *results[-1]), flush=True)
    draw(sizes, results)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or SIZES)
