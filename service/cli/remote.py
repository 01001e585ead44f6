"""A running service, as `--server` uses it."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import click
import httpx

from service.cli.output import replacing

Json = dict[str, Any]


class Remote:
    def __init__(self, url: str) -> None:
        token = os.environ.get("KBB_TOKEN", "").strip()
        if not token:
            raise click.UsageError("--server needs KBB_TOKEN. Set it to a key, or to the service's file `token`.")
        if not url.startswith(("http://", "https://")):
            raise click.UsageError(f"--server needs a URL such as http://127.0.0.1:8000, not {url!r}.")
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"}
        self._http = httpx.Client(timeout=httpx.Timeout(None, connect=10))  # a large upload is read before its answer

    @contextmanager
    def _request(self, method: str, path: str, wait: int = 0, **arguments: Any) -> Iterator[httpx.Response]:
        headers = self._headers | ({"Prefer": f"wait={wait}"} if wait else {})
        try:
            with self._http.stream(method, f"{self.url}/v1{path}", headers=headers, **arguments) as response:
                if not response.is_success:
                    raise click.ClickException(_refusal(response))
                yield response
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise click.ClickException(f"Cannot reach {self.url}: {error}. Is `kbb serve` running there?") from error

    def call(self, method: str, path: str, **arguments: Any) -> Json:
        with self._request(method, path, **arguments) as response:
            return response.json() if response.read() else {}

    def upload(self, path: str, file: Path, fields: dict[str, str] | None = None) -> Json:
        with _as_one_file(file) as content:
            return self.call("POST", path, data=fields, files={"file": (file.name or "parts", content)})

    def download(self, path: str, file: Path) -> None:
        with self._request("GET", path) as response, replacing(file) as draft, draft.open("wb") as content:
            content.writelines(response.iter_bytes())

    @contextmanager
    def deleting(self, path: str) -> Iterator[None]:
        """Remove, afterwards, what the command stored only for its own use."""
        try:
            yield
        finally:
            with suppress(click.ClickException):
                self.call("DELETE", path)

    def finish(self, job: Json, on_poll: Callable[[Json], None] = lambda _: None) -> Json:
        """Wait for a job to succeed. Ctrl-C cancels it."""
        try:
            while job["status"] in ("queued", "running"):
                job = self.call("GET", f"/jobs/{job['id']}", wait=1)
                on_poll(job)
        except KeyboardInterrupt:
            self.call("POST", f"/jobs/{job['id']}/cancel")
            raise
        if job["status"] != "succeeded":
            raise click.ClickException(job["error"]["detail"] if job["error"] else "The job was cancelled.")
        return job


@contextmanager
def _as_one_file(path: Path) -> Iterator[IO[bytes]]:
    """A folder or a glob goes as a zip archive."""
    from kbb.tables.readers.parts import data_names, files_at

    parts = files_at(path)
    with path.open("rb") if parts is None else TemporaryFile() as content:
        if parts is not None:
            with zipfile.ZipFile(content, "w", strict_timestamps=False) as archive:
                for name in data_names(parts):
                    archive.write(parts[name], name)
        yield content


def _refusal(response: httpx.Response) -> str:
    response.read()
    if response.headers.get("content-type") == "application/problem+json":
        return response.json()["detail"]
    return f"{response.url} answered {response.status_code} {response.reason_phrase}. Is that a kbb service?"
