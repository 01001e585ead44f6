from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Annotated, Any, get_args

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

import kbb
from kbb.models.profiles import Profile
from service import openapi, resources
from service.bodies import api_router, read_past, stream_body
from service.context import Context
from service.dependencies import ContextDep, SessionDep
from service.models import predictions
from service.models.cache import Loaded
from service.models.predictions import ARROW, Extra, Predictions, PredictRequest
from service.models.service import Model, read_artifact, save_model, show, summary_json
from service.models.tables import ModelRow
from service.offload import offload
from service.openapi import BYTES
from service.pagination import CursorDep, Page, paginate
from service.settings import MB
from service.uploads import receive_body, receive_upload

router = api_router("models")

EXAMPLE = {"states": [{"engagement": 0.7, "tenure": 3, "plan": "plus"}]}
INLINE_BYTES = 2048  # a few states take less time than handing them to a thread
THREAD_BYTES = 2 * MB  # parsing more would hold the interpreter lock for over a few milliseconds


@router.post(
    "/{id}/predict",
    response_model=Predictions,
    responses={200: {"description": "The answers.", "content": {ARROW: {"schema": openapi.BINARY}}}},
    openapi_extra=openapi.body(openapi.json_content(PredictRequest, EXAMPLE) | {BYTES: {"schema": openapi.BINARY}})
    | openapi.list_parameter("include", get_args(Extra), "Further answers to add, for a body in Arrow."),
)
async def predict(id: str, request: Request) -> Response:
    """The values of states.

    For large batches, send a table of states in Arrow's IPC format, as `application/vnd.apache.arrow.stream` or
    `application/octet-stream`. The answer is an Arrow stream if `Accept` names that type.
    """
    query = predictions.Query(
        arrow_in=request.headers.get("content-type", "").startswith(("application/vnd.apache.arrow", BYTES)),
        arrow_out=ARROW in request.headers.get("accept", ""),
        include=request.query_params.getlist("include"),
    )
    answer = await _answer(request, await request.app.state.models.loaded(id), query)
    return Response(answer, media_type=ARROW if query.arrow_out else "application/json")


async def _answer(request: Request, loaded: Loaded, query: predictions.Query) -> bytes:
    """On the event loop, in a thread or in a helper process: the cheapest place that keeps nobody else waiting."""
    settings, chunks = request.app.state.settings, stream_body(request, "max_body_bytes")
    body = await read_past(chunks, THREAD_BYTES)
    if query.arrow_in or len(body) > THREAD_BYTES:
        async with receive_body(request, chunks, start=body) as file:
            artifact = file.with_name("model")
            await run_in_threadpool(artifact.write_bytes, loaded.artifact)
            return await offload(settings, predictions.answer_from_files, artifact, file, query, settings)
    if len(body) > INLINE_BYTES:  # not FastAPI's threads, which may all be waiting for the database
        return await asyncio.to_thread(predictions.answer, loaded.model, body, query, settings)
    return predictions.answer(loaded.model, body, query, settings)


@router.post("", status_code=201, openapi_extra=openapi.upload_body("ModelUpload", "A file from `Model.save`."))
async def create_model(request: Request, context: ContextDep) -> Model:
    """Upload a saved model, to serve it."""
    async with receive_upload(request, "max_model_bytes") as upload:
        summary = await offload(context.settings, _summary_of, upload.path)
        return show(await run_in_threadpool(_save, context, summary, upload.path))


def _summary_of(file: Path) -> dict[str, Any]:
    return summary_json(kbb.load(file).summary)


def _save(context: Context, summary: dict[str, Any], file: Path) -> ModelRow:
    with context.database.session() as session:
        return save_model(session, summary, file.read_bytes())


@router.get("")
def list_models(session: SessionDep, cursor: CursorDep) -> Page[Model]:
    """List the models, newest first."""
    return paginate(session, ModelRow, cursor, show)


@router.get("/{id}")
def get_model(id: str, session: SessionDep) -> Model:
    """The policy's value with its interval, the warnings, the diagnostics, and the columns of a state."""
    return show(ModelRow.get(session, id))


@router.get("/{id}/artifact", response_class=Response, responses=openapi.download("The model's file."))
def download_model(id: str, session: SessionDep) -> Response:
    """The model as one file, which `kbb.load` opens without a server."""
    artifact = read_artifact(session, id)
    return Response(artifact, media_type=BYTES, headers={"Content-Disposition": f'attachment; filename="{id}.kbb"'})


@router.get("/{id}/profile")
async def get_profile(
    id: str, column: Annotated[str, Query(description="A state column.")], request: Request
) -> Profile:
    """How value varies with one state column."""
    return (await request.app.state.models.get(id)).profile(column)


@router.delete("/{id}", status_code=204)
async def delete_model(id: str, request: Request, context: ContextDep) -> None:
    """Delete a model, unless an unfinished job needs it. Other API processes stop serving it within a second."""
    await run_in_threadpool(resources.delete, context, ModelRow, id)
    request.app.state.models.drop(id)
