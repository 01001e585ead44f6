"""A real `kbb serve` on loopback, for benchmarks and tests."""

from __future__ import annotations

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

KBB = str(Path(sys.executable).with_name("kbb"))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """`kbb serve` with its data and log in `folder`. Keywords are settings, such as `max_columns=5`.

    `prefix` goes before the command, as `["prlimit", "--as=..."]` would. With `token=None` the server makes its own.
    """

    def __init__(self, folder: Path, *flags: str, prefix: tuple[str, ...] = (), **settings: Any) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.log_file = folder, folder / "server.log"
        self.settings = {"token": secrets.token_hex(16), "data_dir": folder / "data", **settings}
        self.token, self.data_dir, self.port = self.settings["token"], Path(self.settings["data_dir"]), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*prefix, KBB, "serve", "--port", str(self.port), *flags]
        self.http = self.client(self.token)

    @property
    def environment(self) -> dict[str, str]:
        """What the server runs with, for another `kbb` command that is to share its settings."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("KBB_")}
        chosen = {f"KBB_{name.upper()}": str(value) for name, value in self.settings.items() if value is not None}
        return inherited | chosen | {"AWS_EC2_METADATA_DISABLED": "true"}

    def client(self, token: str | None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=300, trust_env=False)

    def start(self, probe: str = "/readyz") -> Server:
        """Start, or start again with the same data, and wait until the probe succeeds."""
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.TransportError):
                if self.http.get(probe).is_success:
                    return self
            time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"kbb serve did not start:\n{self.log_file.read_text()[-4000:]}")

    def stop(self) -> None:
        """Shut down cleanly."""
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self) -> None:
        """End the server and all that it started at once, as a power cut would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def call(self, method: str, path: str, **arguments: Any) -> Any:
        """The JSON answer of a call under /v1 that must succeed."""
        response = self.http.request(method, f"/v1{path}", **arguments)
        if not response.is_success:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else None

    def upload(self, name: str, content: bytes | str, to: str = "/datasets", **fields: Any) -> dict[str, Any]:
        return self.call("POST", to, files={"file": (name, content)}, data=fields)

    def finish(self, job: dict[str, Any], patience: float = 600) -> dict[str, Any]:
        """The job once it has ended, in whichever way."""
        deadline = time.monotonic() + patience
        while job["status"] in ("queued", "running"):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{job['id']} is still {job['status']} after {patience} s")
            job = self.call("GET", f"/jobs/{job['id']}", headers={"Prefer": "wait=10"})
        return job

    def run(self, **request: Any) -> dict[str, Any]:
        """Submit a job that must succeed, and return it."""
        job = self.finish(self.call("POST", "/jobs", json=request))
        if job["status"] != "succeeded":
            raise RuntimeError(f"{job['id']} {job['status']}: {job['error']}")
        return job

    def predict(self, model: str, states: list[dict[str, Any]], **more: Any) -> dict[str, Any]:
        return self.call("POST", f"/models/{model}/predict", json={"states": states, **more})


@contextmanager
def serving(*flags: str, **settings: Any) -> Iterator[Server]:
    """A server in a temporary folder, for the length of the block."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), *flags, **settings).start()
        try:
            yield server
        finally:
            server.kill()
