"""Every setting of the service. Each is also read from the variable `KBB_<NAME>`."""

from __future__ import annotations

import os
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import psutil
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from kbb.errors import InputError
from kbb.mdp.specs import SpecLimits
from kbb.shards.workplace import SHARD_ROWS
from kbb.tables import ReadLimits

MB = 1024**2
GB = 1024**3
TOKEN_PREFIX = "kbb_"
READ, SPEC = ReadLimits(), SpecLimits()


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota if it has one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores


def usable_memory() -> int:
    """The machine's bytes of memory, or its container's limit if that is less."""
    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # no cgroup, or a limit of "max"
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


class Settings(BaseSettings):
    # A refused value may be a secret, so errors do not quote it.
    model_config = SettingsConfigDict(env_prefix="KBB_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(Path("kbb-data"), description="Holds the token, and by default the database and files.")
    token: SecretStr | None = Field(None, description="The first token. By default one is made in `data_dir`.")
    database_url: str | None = Field(None, repr=False, description="`postgresql://...`. By default SQLite.")
    storage_url: str | None = Field(None, repr=False, description="A folder, or `s3://bucket/prefix`.")
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    model_cache_bytes: PositiveInt = Field(1 * GB, description="Memory for the models that answer predictions.")
    api_helpers: PositiveInt = Field(4, description="How many uploads, checks or large batches run at once, each.")
    poll_seconds: PositiveFloat = Field(0.5, description="How soon a deletion through another API process shows.")

    cores: PositiveInt = Field(usable_cores(), description="The threads that a worker's running jobs share.")
    jobs_per_worker: PositiveInt | None = Field(None, description="By default one for each core, and at least 2.")
    worker_lost_seconds: PositiveFloat = Field(30, description="How long a silent worker keeps its jobs.")
    dask_scheduler: str | None = Field(None, description="A Dask scheduler, whose workers share the storage.")
    shard_rows: int = Field(SHARD_ROWS, ge=1000, description="A dataset of eight shards or more is fitted by shard.")

    max_upload_bytes: PositiveInt = Field(5 * GB, description="An uploaded dataset or MDP file.")
    max_body_bytes: PositiveInt = Field(256 * MB, description="The body of a prediction or an MDP spec.")
    max_request_bytes: PositiveInt = Field(32 * MB, description="Any other JSON body, such as a job's.")
    max_predict_states: PositiveInt = Field(100_000, description="The states of one prediction.")
    max_model_bytes: PositiveInt = Field(1 * GB, description="An uploaded model.")
    max_read_seconds: PositiveFloat = Field(3600, description="The time to read an upload, or to answer a batch.")
    max_stall_seconds: PositiveFloat = Field(75, description="How long a client that should be sending may be silent.")
    max_helper_memory_bytes: PositiveInt = Field(usable_memory() // 2, description="An API process's helpers, in all.")
    max_sample_rows: PositiveInt = Field(10_000_000, description="The rows sampled from an MDP into a dataset.")
    max_queued_jobs: PositiveInt = Field(10_000, description="Jobs that wait to run.")
    max_job_seconds: PositiveFloat = Field(6 * 3600, description="One attempt at a job.")
    max_job_memory_bytes: PositiveInt = Field(usable_memory() * 3 // 4, description="One job's process.")

    # The library's limits, which its refusals name without the `max_`.
    max_decompressed_bytes: PositiveInt = READ.decompressed_bytes
    max_expansion: PositiveInt = READ.expansion
    max_memory_bytes: PositiveInt = READ.memory_bytes
    max_columns: PositiveInt = READ.columns
    max_nesting: int = Field(READ.nesting, ge=8)
    max_states: PositiveInt = SPEC.states
    max_pairs: PositiveInt = SPEC.pairs
    max_entries: PositiveInt = SPEC.entries
    max_dimensions: PositiveInt = SPEC.dimensions

    @cached_property
    def read_limits(self) -> ReadLimits:
        return ReadLimits(**{name: getattr(self, f"max_{name}") for name in ReadLimits.model_fields})

    @cached_property
    def spec_limits(self) -> SpecLimits:
        return SpecLimits(**{name: getattr(self, f"max_{name}") for name in SpecLimits.model_fields})

    @model_validator(mode="after")
    def _limits_suit_the_library(self) -> Self:
        """So that a limit beyond what the library can honour stops the start, and not a later request."""
        _ = self.read_limits, self.spec_limits
        return self

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().resolve()

    def make_data_dir(self) -> Path:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir

    @property
    def token_file(self) -> Path:
        return self.data_dir / "token"

    def first_token(self) -> str:
        """`KBB_TOKEN`, or else the token in the data folder, which the first call makes."""
        if self.token is None and not self.token_file.exists():
            self._make_token_file()
        token = (self.token.get_secret_value() if self.token else self.token_file.read_text()).strip()
        if not token:
            detail = f"The token is empty. Set KBB_TOKEN, or remove {self.token_file} to have one made."
            raise InputError("bad_setting", detail)
        return token

    def _make_token_file(self) -> None:
        """Linking a finished file lets processes that start together agree on one token."""
        with tempfile.NamedTemporaryFile("w", dir=self.make_data_dir()) as draft:  # readable by its owner alone
            print(new_token(), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, self.token_file)


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(24)
