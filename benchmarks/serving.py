"""What a prediction costs over HTTP: one state against /healthz, and a batch against XGBoost behind bare FastAPI."""

from __future__ import annotations

import io
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import uvicorn
import xgboost
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.server import Server, free_port, serving

ROWS, GAMMA = 50_000, 0.95
COLUMNS = [f"x{i}" for i in range(8)]

Call = Callable[[], None]


def transitions(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States, rewards and next states. The reward has a step, so that the model needs trees as well."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(COLUMNS)))
    reward = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + 2 * (x[:, 3] > 0.5) + rng.normal(0, 0.3, rows)
    return x, reward, 0.8 * x + 0.6 * rng.normal(size=x.shape)


def fit(server: Server) -> str:
    x, reward, after = transitions(ROWS)
    names, file = [*COLUMNS, "reward", *(f"next_{name}" for name in COLUMNS)], io.BytesIO()
    pq.write_table(pa.table([*x.T, reward, *after.T], names), file)
    dataset = server.upload("log.parquet", file.getvalue())["id"]
    return server.run(dataset=dataset, gamma=GAMMA, columns={"state": COLUMNS})["model"]


def body_of(count: int) -> bytes:
    states = transitions(count, seed=1)[0].tolist()
    return orjson.dumps({"states": [dict(zip(COLUMNS, state, strict=True)) for state in states]})


class States(BaseModel):
    states: list[dict[str, float]]


def serve_xgboost(port: int) -> None:
    """The route that a user would write by hand: 600 trees of depth 6, and no access check, log or metric."""
    x, reward, _ = transitions(ROWS)
    trees, app = xgboost.train({"max_depth": 6, "eta": 0.05}, xgboost.DMatrix(x, reward), 600), FastAPI()

    @app.post("/predict")
    async def predict(request: States) -> dict[str, list[float]]:
        states = np.array([[state[name] for name in COLUMNS] for state in request.states], np.float32)
        return {"values": trees.inplace_predict(states).tolist()}

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", timeout_keep_alive=600)


@contextmanager
def bare_xgboost() -> Iterator[int]:
    port = free_port()
    process = multiprocessing.get_context("spawn").Process(target=serve_xgboost, args=(port,))
    process.start()
    try:
        while process.is_alive():
            with suppress(ConnectionError):
                caller(port, "/openapi.json")()
                break
            time.sleep(0.2)
        yield port
    finally:
        process.kill()


def caller(port: int, path: str, body: bytes | None = None, token: str = "") -> Call:
    """One request on a kept connection. The lightest client leaves the server's share of the time largest."""
    connection = HTTPConnection("127.0.0.1", port)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"} if body else {}

    def call() -> None:
        connection.request("POST" if body else "GET", path, body, headers)
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path}: {response.status} {answer!r}")

    return call


def milliseconds(call: Call) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def medians(calls: list[Call], repeats: int) -> list[float]:
    """The calls take turns, so that a busy moment slows them alike."""
    rounds = [[milliseconds(call) for call in calls] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def meanwhile(call: Call, slow: Call) -> tuple[float, list[float]]:
    """The time of `slow`, and those of `call`, repeated all the while."""
    with ThreadPoolExecutor(1) as pool:
        running, times = pool.submit(milliseconds, slow), [milliseconds(call)]
        while not running.done():
            times.append(milliseconds(call))
    return running.result(), times


def main() -> None:
    with serving() as server, bare_xgboost() as bare_port:
        path = f"/v1/models/{fit(server)}/predict"
        one, batch, large = (caller(server.port, path, body_of(count), server.token) for count in (1, 1000, 100_000))
        health_ms, one_ms = medians([caller(server.port, "/healthz"), one], 3000)
        bare_ms, batch_ms = medians([caller(bare_port, "/predict", body_of(1000)), batch], 200)
        large()
        large_ms, beside = meanwhile(one, large)

    print("| Request | Milliseconds | |\n| --- | ---: | --- |")
    print(f"| `/healthz` | {health_ms:.2f} | |")
    print(f"| One state | {one_ms:.2f} | {one_ms / health_ms:.1f} times `/healthz` |")
    print(f"| 1,000 states, XGBoost behind bare FastAPI | {bare_ms:.1f} | |")
    print(f"| 1,000 states | {batch_ms:.1f} | {bare_ms / batch_ms:.1f} times as fast |")
    print(f"| 100,000 states | {large_ms:.0f} | |")
    print(f"| One state during that batch | {statistics.median(beside):.2f} | slowest {max(beside):.1f} |")


if __name__ == "__main__":
    main()
