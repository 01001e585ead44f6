"""Time, memory and error as a log in monthly Parquet parts grows: `python -m benchmarks.warehouse [ROWS ...]`.

Each of a customer's six readings drifts back towards 0, and a month earns their sum and the product of the first two,
so the true values have a closed form. 100 million rows take about 12 GB of temporary disk.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import kbb
from benchmarks.scaling import apart

SIZES = (3_000_000, 10_000_000, 30_000_000, 100_000_000)
MONTHS, GAMMA, FEE = 20, 0.92, 4.0
PERSISTENCE = np.array([0.85, 0.8, 0.7, 0.55, 0.4, 0.2], np.float32)
STATE = [f"reading_{number}" for number in range(len(PERSISTENCE))]


def write(rows, folder):
    rng, ids = np.random.default_rng(5), np.arange(rows // MONTHS)
    readings = rng.standard_normal((len(STATE), len(ids)), np.float32)
    for month in range(MONTHS):
        earned = FEE + readings.sum(0) + readings[0] * readings[1] + rng.standard_normal(len(ids), np.float32)
        (partition := folder / f"month={month}").mkdir(parents=True)
        pq.write_table(pa.table([ids, *readings, earned], ["id", *STATE, "reward"]), partition / "part.parquet")
        readings *= PERSISTENCE[:, None]
        readings += np.sqrt(1 - PERSISTENCE[:, None] ** 2) * rng.standard_normal(readings.shape, np.float32)


def evaluate(folder, **more):
    return kbb.evaluate(folder, GAMMA, state=STATE, episode="id", time="month", **more)


def error_of(model):
    """In percent of the true values' root mean square."""
    readings = np.random.default_rng(6).standard_normal((len(STATE), 2000))
    product = readings[0] * readings[1] / (1 - GAMMA * PERSISTENCE[0] * PERSISTENCE[1])
    truth = FEE / (1 - GAMMA) + (1 / (1 - GAMMA * PERSISTENCE)) @ readings + product
    values = model.predict(dict(zip(STATE, readings, strict=True))).values
    return 100 * np.linalg.norm(values - truth) / np.linalg.norm(truth)


def measure(folder):
    started = time.perf_counter()
    model = evaluate(folder)
    seconds = time.perf_counter() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return seconds, 1e6 * seconds / model.summary.data.rows, gigabytes, error_of(model)


def main(sizes):
    print("| Rows | Seconds | Microseconds a row | Peak GB | Error |\n| --- | --- | --- | --- | --- |")
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            apart(write, rows, Path(folder))
            print("| {:,} | {:.0f} | {:.1f} | {:.1f} | {:.3f}% |".format(rows, *apart(measure, folder)), flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or SIZES)
