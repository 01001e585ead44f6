"""One Dask worker against two, on a log in monthly parts: `python -m benchmarks.cluster [ROWS]`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from distributed import Client

from benchmarks import warehouse
from benchmarks.server import free_port

ROWS = 50_000_000


@dataclass
class Cluster:
    address: str
    client: Client
    workers: list[subprocess.Popen]


@contextmanager
def cluster(workers: int) -> Iterator[Cluster]:
    """A scheduler, and workers of one thread, each a process of its own that listens on loopback only."""
    port, environment = free_port(), os.environ | {"OMP_NUM_THREADS": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as running:

        def start(*arguments: str) -> subprocess.Popen:
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = running.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
            running.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        started = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(workers)]
        client = running.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(workers, timeout=120)
        yield Cluster(address, client, started)


def main(rows: int) -> None:
    print("| Workers | Seconds | Of those, on the cluster | Value |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        warehouse.write(rows, log := Path(folder, "log"))
        for workers in (1, 2):
            with cluster(workers) as running:
                marks = [(time.perf_counter(), False)]

                def mark(step, marks=marks):
                    marks.append(
                        (time.perf_counter(), step.stage in ("checking", "fitting") and step.done < step.total)
                    )

                model = warehouse.evaluate(log, scheduler=running.address, scratch=folder, on_headway=mark)
                seconds = time.perf_counter() - marks[0][0]
            shared = sum(end - start for (start, on_cluster), (end, _) in pairwise(marks) if on_cluster)
            print(f"| {workers} | {seconds:.0f} | {shared:.0f} | {model.policy_value.estimate:.6f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else ROWS)
