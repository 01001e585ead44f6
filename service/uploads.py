"""Large bodies and multipart uploads, streamed to a scratch file.

FastAPI's own `UploadFile` spools to a nameless file in the system's temporary folder, which is often memory, and
which a helper process cannot open.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TypeVar

from fastapi import Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from pydantic import BaseModel, ValidationError
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from kbb.errors import InputError
from service.bodies import read_past, stream_body
from service.problems import RETRY, Problem, invalid
from service.settings import MB

Options = TypeVar("Options", bound=BaseModel)

HOW = "Send multipart/form-data with one part named `file`, as `curl -F file=@log.csv` does."
MAX_FORM_BYTES = 64 * 1024  # for all that is not the file's content


@dataclass
class Upload:
    path: Path
    name: str = ""  # the client's name for the file: shown, and a hint of the format, but never a path
    fields: dict[str, str] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)  # by name, of which `path` and `name` are the first

    @property
    def source(self) -> Path | dict[str, Path]:
        """The one file, or the parts of a table. A name such as `month=3/log.csv` makes a part of even one."""
        return self.files if len(self.files) > 1 or "=" in self.name.rpartition("/")[0] else self.path

    def options(self, kind: type[Options]) -> Options:
        """The fields beside the file. A browser sends those that were left alone as empty."""
        try:
            return kind.model_validate({name: value for name, value in self.fields.items() if value})
        except ValidationError as error:
            raise invalid(error) from None


@asynccontextmanager
async def receive_body(request: Request, chunks: AsyncIterator[bytes], start: bytes = b"") -> AsyncIterator[Path]:
    """A body as a file, whose `start` may have been read already. It is gone when the block ends."""
    async with _scratch(request) as folder:
        with (folder / "body").open("wb") as file:
            file.write(start)
            await _pour(chunks, file.write)
        yield folder / "body"


@asynccontextmanager
async def receive_upload(
    request: Request, setting: str = "max_upload_bytes", several: bool = False
) -> AsyncIterator[Upload]:
    """The request's file or files, no larger in all than the named setting allows. They go when the block ends."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise Problem(415, "not_multipart", f"The request is not a file upload. {HOW}")
    async with _scratch(request) as folder:
        upload = Upload(folder / "upload")
        with closing(_Form(upload, parameters[b"boundary"], several)) as form:
            try:
                await form.read(stream_body(request, setting))
            except FormParserError as error:
                raise InputError("invalid_upload", f"The multipart body is malformed: {error}. {HOW}") from None
        yield upload


@asynccontextmanager
async def _scratch(request: Request) -> AsyncIterator[Path]:
    places: asyncio.Semaphore = request.app.state.upload_places
    if places.locked():
        raise Problem(503, "busy", "The server has as many uploads under way as it can hold. Try again shortly.", RETRY)
    async with places, contextmanager_in_threadpool(request.app.state.context.storage.scratch()) as folder:
        yield folder


async def _pour(chunks: AsyncIterator[bytes], write: Callable[[bytes], object]) -> None:
    """Chunks are gathered, as handing each to a thread would cost more than writing it."""
    while piece := await read_past(chunks, 2 * MB):
        await run_in_threadpool(write, piece)


class _Form:
    """Sorts what the parser finds into the upload's file and fields."""

    def __init__(self, upload: Upload, boundary: bytes, several: bool) -> None:
        self.upload, self.several = upload, several
        self.file: BinaryIO | None = None
        self.header, self.value, self.part = b"", b"", ""
        self.form_bytes, self.ended = 0, False
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self.add_header(data[start:end]),
                "on_header_value": lambda data, start, end: self.add_value(data[start:end]),
                "on_header_end": self.end_header,
                "on_part_data": self.add_data,
                "on_part_end": self.end_part,
                "on_end": self.end,
            },
        )

    async def read(self, chunks: AsyncIterator[bytes]) -> None:
        await _pour(chunks, self.parser.write)
        if not self.ended:
            raise InputError("invalid_upload", "The upload stops before its closing boundary. Send it again.")
        if not self.upload.name:
            raise InputError("invalid_upload", f"The upload has no `file`. {HOW}")

    def add_header(self, data: bytes) -> None:
        self.header += self.counted(data)

    def add_value(self, data: bytes) -> None:
        self.value += self.counted(data)

    def counted(self, data: bytes) -> bytes:
        self.form_bytes += len(data)
        if self.form_bytes > MAX_FORM_BYTES:
            if len(self.upload.files) > 1 and not self.part:
                raise InputError("invalid_upload", "The upload has too many files. Send them as one zip archive.")
            raise InputError("invalid_upload", f"The field `{self.part}` is too long for an option. {HOW}")
        return data

    def end_header(self) -> None:
        if self.header.lower() == b"content-disposition":
            self.begin_part(parse_options_header(self.value)[1])
        self.header = self.value = b""

    def begin_part(self, disposition: dict[bytes, bytes]) -> None:
        self.part = _text(disposition.get(b"name", b""))
        if self.part == "file":
            self.begin_file(_text(disposition.get(b"filename", b""))[-255:] or "file")
        elif b"filename" in disposition:
            raise InputError("invalid_upload", f"The file's part is named `{self.part}`. {HOW}")

    def begin_file(self, name: str) -> None:
        upload = self.upload
        if upload.files and not self.several:
            raise InputError("invalid_upload", f"The upload has more than one `file`. {HOW}")
        if name in upload.files:
            remedy = "Name each with its folders, as `-F 'file=@part.csv;filename=month=3/part.csv'` does, or zip them."
            raise InputError("invalid_upload", f"The upload has more than one file named {name!r}. {remedy}")
        upload.files[name] = upload.path.with_name(f"part-{len(upload.files)}") if upload.files else upload.path
        upload.name = upload.name or name
        self.close()
        self.file = upload.files[name].open("wb")

    def close(self) -> None:
        if self.file:
            self.file.close()

    def add_data(self, data: bytes, start: int, end: int) -> None:
        if self.file and self.part == "file":
            self.file.write(memoryview(data)[start:end])
        else:
            self.add_value(data[start:end])

    def end_part(self) -> None:
        if self.part != "file":
            self.upload.fields[self.part] = _text(self.value)
        self.part, self.value = "", b""

    def end(self) -> None:
        self.ended = True


def _text(raw: bytes) -> str:
    return raw.replace(b"\0", b"").decode(errors="replace")
