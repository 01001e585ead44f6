from __future__ import annotations

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from pydantic import BaseModel

from service.dependencies import ContextDep
from service.jobs.metrics import JobMetrics

router = APIRouter(tags=["operate"])


class Health(BaseModel):
    """The check passed."""

    status: Literal["ok"]


@router.get("/healthz")
async def get_health() -> Health:
    """Whether the process is alive."""
    return Health(status="ok")


@router.get("/readyz", responses={503: {}})
def get_readiness(context: ContextDep) -> Health:
    """Whether the database and the file storage answer. If not, a 503 says which."""
    context.database.check()
    context.storage.check()
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(context: ContextDep) -> str:
    """Queue depth, job times and request times, in Prometheus's text format."""
    return (generate_latest() + generate_latest(JobMetrics(context))).decode()
