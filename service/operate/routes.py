from __future__ import annotations

from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from pydantic import BaseModel

from service.dependencies import ContextDep
from service.jobs.metrics import JobMetrics
from service.problems import Problem

router = APIRouter(tags=["operate"])


class Health(BaseModel):
    """The check passed."""

    status: Literal["ok"]


@router.get("/healthz")
async def get_health() -> Health:
    """Whether the process is alive."""
    return Health(status="ok")


@router.get("/readyz", responses={503: {}})
def get_readiness(request: Request, context: ContextDep) -> Health:
    """Whether the database and the file storage answer, and the server's own worker starts. If not, a 503 says why."""
    context.database.check()
    context.storage.check()
    if (supervisor := request.app.state.supervisor) and supervisor.trouble:
        raise Problem(503, "worker_unavailable", supervisor.trouble)
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(context: ContextDep) -> str:
    """Queue depth, job times and request times, in Prometheus's text format."""
    return (generate_latest() + generate_latest(JobMetrics(context))).decode()
