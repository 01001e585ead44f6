"""Uploading a large CSV file over HTTP: the time against pyarrow's own read, the memory, and predictions meanwhile."""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import orjson
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.server import Server, serving
from benchmarks.serving import body_of, caller, fit

MB = 10**6
REPEATS = 3
PREDICTIONS_PER_SECOND = 20


def write_log(path: Path, size: int) -> int:
    """Write about `size` bytes of a subscriber log with ids, numbers, labels and flags, and return its rows."""
    rng, step, rows = np.random.default_rng(0), np.arange(100_000), 0
    columns = {"month": step % 20, **{f"x{index}": rng.normal(size=len(step)).round(5) for index in range(8)}}
    columns |= {"plan": rng.choice(["basic", "plus", "pro"], len(step)), "offer": rng.integers(0, 3, len(step))}
    columns |= {"revenue": rng.gamma(2, 10, len(step)).round(2), "churned": rng.random(len(step)) < 0.05}
    with path.open("wb") as file:
        while file.tell() < size:
            block = pa.table({"customer": (rows + step) // 20, **columns})
            pyarrow.csv.write_csv(block, file, pyarrow.csv.WriteOptions(include_header=not rows))
            rows += len(step)
    return rows


def pyarrow_seconds(path: Path) -> float:
    started = time.perf_counter()
    pyarrow.csv.read_csv(path)
    return time.perf_counter() - started


def upload(server: Server, path: Path, rows: int) -> float:
    """Seconds until the dataset is acknowledged. The kernel sends the file, which leaves the cores to the server."""
    opening = b'--kbb\r\nContent-Disposition: form-data; name="file"; filename="log.csv"\r\n\r\n'
    ending = b"\r\n--kbb--\r\n"
    headers = {
        "Authorization": f"Bearer {server.token}",
        "Content-Type": "multipart/form-data; boundary=kbb",
        "Content-Length": str(len(opening) + path.stat().st_size + len(ending)),
    }
    started = time.perf_counter()
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection, path.open("rb") as file:
        connection.request("POST", "/v1/datasets", opening, headers)
        connection.sock.sendfile(file)
        connection.send(ending)
        dataset = orjson.loads(connection.getresponse().read())
    seconds = time.perf_counter() - started
    if dataset.get("rows") != rows:
        raise RuntimeError(f"expected {rows} rows: {dataset}")
    server.call("DELETE", f"/datasets/{dataset['id']}")
    return seconds


def resident_bytes(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def measure(server: Server, model: str, path: Path, size: int) -> str:
    rows = write_log(path, size)
    own = statistics.median(pyarrow_seconds(path) for _ in range(REPEATS))
    predict = caller(server.port, f"/v1/models/{model}/predict", body_of(1), server.token)
    predict()
    root, waits, memory = psutil.Process(server.process.pid), [], []
    with ThreadPoolExecutor(1) as pool:
        uploads = pool.submit(lambda: [upload(server, path, rows) for _ in range(REPEATS)])
        while not uploads.done():
            started = time.perf_counter()
            predict()
            waits.append(1000 * (time.perf_counter() - started))
            memory.append(resident_bytes([root, *root.children(recursive=True)]))
            time.sleep(1 / PREDICTIONS_PER_SECOND)
    seconds = statistics.median(uploads.result())
    return (
        f"| {path.stat().st_size / MB:,.0f} MB | {rows:,} | {seconds:.2f} s | {own:.2f} s | {seconds / own:.1f} "
        f"| {max(memory) / MB:,.0f} MB | {statistics.median(waits):.1f} ms | {max(waits):.0f} ms |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="?", type=int, default=1000, help="the size of the larger file")
    size = parser.parse_args().megabytes * MB
    print(
        "| File | Rows | Upload | pyarrow's read | Ratio | Peak memory, all processes | Median prediction | Slowest |"
    )
    print("| --- " * 8 + "|")
    with serving() as server, tempfile.TemporaryDirectory() as folder:
        model = fit(server)
        for each in (size // 4, size):
            print(measure(server, model, Path(folder) / "log.csv", each), flush=True)


if __name__ == "__main__":
    main()
