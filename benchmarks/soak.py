"""Mixed jobs and steady predictions while workers are killed: `python -m benchmarks.soak`.

It passes if every job succeeds exactly once, no answer is a 5xx, and memory stays flat. Of two workers, one is killed
every few seconds and replaced. The other lives throughout, so that a leak in a worker would show.

With `--outages`, PostgreSQL and S3 also go away and come back. A call may then get 503 and is sent again, but a
prediction may not. KBB_DATABASE_URL and KBB_STORAGE_URL must name servers on 127.0.0.1, and an empty database.
"""

from __future__ import annotations

import argparse
import io
import os
import secrets
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any

import psutil
import pyarrow.parquet as pq

from benchmarks.outages import Relay, read_only
from benchmarks.server import Server, serving
from benchmarks.workers import Worker
from kbb.examples import subscribers

COLUMNS = {
    "state": ["engagement", "tenure", "plan"],
    "reward": "revenue",
    "terminal": "churned",
    "episode": "customer",
    "time": "month",
}
STATE = {"engagement": 0.5, "tenure": 3, "plan": "basic"}
CHAIN = "state,reward,next_state,terminal\nA,0,B,false\nB,1,B,true\n"
PAUSE_SECONDS = 0.1  # between one client's predictions
MOST_SECONDS = 3600
PATIENCE_SECONDS = 180  # for one job
CALM_SECONDS = 45  # between outages
FLAT_MB = 30  # the most that a process may grow between the second and the last quarter of the run


@dataclass(frozen=True)
class Outage:
    name: str
    seconds: float
    cause: Callable[[], AbstractContextManager[None]]


class Soak:
    def __init__(self, server: Server, kill_seconds: float, outages: list[Outage]) -> None:
        self.server, self.kill_seconds, self.outages = server, kill_seconds, outages
        self.suffered: Counter[str] = Counter()
        self.retries = 0
        self.done = threading.Event()
        self.statuses: list[int] = []
        self.memory: dict[str, list[float]] = {"API": [], "worker": []}
        self.kills = 0

    def call(self, method: str, path: str, **arguments: Any) -> dict[str, Any]:
        send = partial(self.server.http.request, method, f"/v1{path}", **arguments)
        while (response := send()).status_code == 503 and self.outages:
            self.retries += 1
            time.sleep(0.5)
        self.statuses.append(response.status_code)
        return response.raise_for_status().json()

    def cause_outages(self) -> None:
        for outage in cycle(self.outages):
            if self.done.wait(CALM_SECONDS):
                return
            with outage.cause():
                self.suffered[outage.name] += not self.done.wait(outage.seconds)

    def predict(self, model: str) -> None:
        with self.server.client(self.server.token) as http:
            while not self.done.wait(PAUSE_SECONDS):
                self.statuses.append(http.post(f"/v1/models/{model}/predict", json={"states": [STATE]}).status_code)

    def kill_workers(self) -> None:
        """Each victim is killed once it has worked for a while, since one that is still starting holds no job."""
        log = self.server.folder / "workers.log"
        while not self.done.is_set():
            ready = log.read_text().count("worker ready")
            victim = Worker(self.server)
            while log.read_text().count("worker ready") == ready and not self.done.wait(0.2):
                if victim.process.poll() is not None:  # it found no database
                    victim = Worker(self.server)
            self.kills += not self.done.wait(self.kill_seconds)
            victim.kill()

    def watch_memory(self, worker: Worker) -> None:
        while not self.done.wait(0.5):
            for name, owner in (("API", self.server), ("worker", worker)):
                self.memory[name].append(psutil.Process(owner.process.pid).memory_info().rss / 2**20)

    def run(self, count: int, clients: int, steady: Worker) -> list[dict[str, Any]]:
        model, requests = mixed_requests(self.server)
        background: list[Callable[[], None]] = [
            self.kill_workers,
            self.cause_outages,
            lambda: self.watch_memory(steady),
        ]
        background += [lambda: self.predict(model)] * clients
        with ThreadPoolExecutor(len(background)) as pool, ThreadPoolExecutor(8) as users:
            running = [pool.submit(work) for work in background]
            try:
                jobs = list(users.map(self.finish, islice(requests, count), timeout=MOST_SECONDS))
            finally:
                self.done.set()
        for work in running:
            work.result()
        return jobs

    def finish(self, request: tuple[str, dict[str, Any]]) -> dict[str, Any]:
        path, body = request
        job = self.call("POST", path, json=body, headers={"Idempotency-Key": secrets.token_hex(8)})
        deadline = time.monotonic() + PATIENCE_SECONDS
        while job["status"] in ("queued", "running") and time.monotonic() < deadline:
            job = self.call("GET", f"/jobs/{job['id']}", headers={"Prefer": "wait=10"})
        return job


def mixed_requests(server: Server) -> tuple[str, Iterator[tuple[str, dict[str, Any]]]]:
    """A model to predict with, and endless (path, body) of fits on logs and on a spec, and of scorings."""
    pq.write_table(subscribers(customers=60), file := io.BytesIO())
    log = {"dataset": server.upload("log.parquet", file.getvalue())["id"], "gamma": 0.9, "columns": COLUMNS}
    chain = {"dataset": server.upload("chain.csv", CHAIN)["id"], "gamma": 0.9}
    spec = {"mdp": server.call("POST", "/mdps", json={"kind": "circle"})["id"], "gamma": 0.99}
    model = server.run(**log)["model"]
    fits = [log, log | {"method": "lstd"}, chain, chain | {"method": "fvi"}, chain | {"method": "brm"}]
    fits += [spec | {"method": "exact"}, spec | {"method": "vi"}]
    scoring = (f"/models/{model}/score", {"dataset": log["dataset"]})
    return model, cycle([*(("/jobs", fit) for fit in fits), scoring])


def models_by_job(server: Server) -> Counter[str]:
    counts: Counter[str] = Counter()
    page: dict[str, Any] = {"data": [{"id": ""}], "has_more": True}
    while page["has_more"]:
        page = server.call("GET", "/models", params={"limit": 100, "after": page["data"][-1]["id"]})
        counts.update(model["job"] for model in page["data"])
    return counts


def report(soak: Soak, jobs: list[dict[str, Any]], seconds: float) -> bool:
    models = models_by_job(soak.server)
    once = sum(job["status"] == "succeeded" and models[job["id"]] == (job["kind"] == "fit") for job in jobs)
    strays = len(models.keys() - {job["id"] for job in jobs}) - 1  # but for the one that predicts
    faults = sum(status >= 500 for status in soak.statuses)
    refusals = sum(400 <= status < 500 for status in soak.statuses)
    rows = {
        "Seconds": round(seconds),
        "Jobs that succeeded exactly once": f"{once} of {len(jobs)}",
        "Workers killed": soak.kills,
        **{f"Outages: {name}": count for name, count in soak.suffered.items()},
        "Calls sent again after a 503": soak.retries,
        "Models that belong to no acknowledged job": strays,
        "Jobs that started again": sum(job["attempt"] > 1 for job in jobs),
        "Requests": len(soak.statuses),
        "Answers that were 4xx, 5xx": f"{refusals}, {faults}",
    }
    flat = True
    for name, sizes in soak.memory.items():
        quarter = len(sizes) // 4
        early, late = statistics.median(sizes[quarter : 2 * quarter]), statistics.median(sizes[-quarter:])
        rows[f"Memory of the {name}, second and last quarter"] = f"{early:.0f} MB, {late:.0f} MB"
        flat &= late - early < FLAT_MB
    print("| Measure | Result |\n| --- | --- |", *(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    return once == len(jobs) and not strays and not faults and not refusals and flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--kill-seconds", type=float, default=2, help="how long each victim works")
    parser.add_argument("--outages", action="store_true", help="take the database and the storage away now and then")
    arguments = parser.parse_args()
    backends = {name: os.environ.get(f"KBB_{name.upper()}") for name in ("database_url", "storage_url")}
    if arguments.outages and not all(backends.values()):
        parser.error("--outages needs KBB_DATABASE_URL and KBB_STORAGE_URL")
    with ExitStack() as cleanup:
        outages = []
        if arguments.outages:
            database, storage = (cleanup.enter_context(closing(Relay(str(url)))) for url in backends.values())
            outages = [
                Outage("database away for 5 s", 5, database.away),
                Outage("database read-only for 5 s", 5, partial(read_only, str(backends["database_url"]))),
                Outage("storage away for 35 s", 35, storage.away),
            ]
            backends = {"database_url": database.url, "storage_url": storage.url}
        server = cleanup.enter_context(serving("--no-worker", **backends))
        steady = Worker(server)
        cleanup.callback(steady.kill)
        soak, started = Soak(server, arguments.kill_seconds, outages), time.monotonic()
        jobs = soak.run(arguments.jobs, arguments.clients, steady)
        sys.exit(0 if report(soak, jobs, time.monotonic() - started) else 1)


if __name__ == "__main__":
    main()
