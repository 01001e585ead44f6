from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Annotated, get_args

import pyarrow as pa
from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

import kbb
from kbb.models.profiles import Profile
from service import openapi, resources
from service.answers import JSON, file_answer
from service.bodies import api_router, read_past, stream_body
from service.context import shared_context
from service.dependencies import ContextDep, SessionDep
from service.models import predictions
from service.models.cache import Loaded
from service.models.predictions import ARROW, Extra, Predictions, PredictRequest
from service.models.service import MODELS, Model, save_model, stream_artifact, summary_json
from service.models.tables import ModelRow
from service.openapi import BYTES
from service.pagination import CursorDep, Page
from service.processes.offload import offload
from service.settings import MB, Settings
from service.uploads import receive_body, receive_upload

router = api_router("models")

EXAMPLE = {"states": [{"engagement": 0.7, "tenure": 3, "plan": "plus"}]}
INLINE_BYTES = 2048  # a few states take less time than handing them to a thread
THREAD_BYTES = 2 * MB  # parsing more would hold the interpreter lock for over a few milliseconds
INLINE_CELLS, THREAD_CELLS = 2000, 1_000_000  # of states times actions, which the work grows with too


@router.post(
    "/{id}/predict",
    response_model=Predictions,
    responses={200: {"description": "The answers.", "content": {ARROW: {"schema": openapi.BINARY}}}},
    openapi_extra=openapi.body(openapi.json_content(PredictRequest, EXAMPLE) | {BYTES: {"schema": openapi.BINARY}})
    | openapi.list_parameter("include", get_args(Extra), "Further answers to add, for a body in Arrow."),
)
async def predict(
    id: str,
    request: Request,
    steps_left: Annotated[int | None, Query(ge=1, description="As in the JSON body, for a body in Arrow.")] = None,
) -> Response:
    """The values of states.

    For large batches, send a table of states in Arrow's IPC format, as `application/vnd.apache.arrow.stream` or
    `application/octet-stream`. The answer is an Arrow stream if `Accept` names that type.
    """
    query = predictions.Query(
        arrow_in=request.headers.get("content-type", "").startswith(("application/vnd.apache.arrow", BYTES)),
        arrow_out=ARROW in request.headers.get("accept", ""),
        include=request.query_params.getlist("include"),
        steps_left=steps_left,
    )
    return await _answer(request, await request.app.state.models.loaded(id), query)


async def _answer(request: Request, loaded: Loaded, query: predictions.Query) -> Response:
    """On the event loop, in a thread or in a helper process: the cheapest place that keeps nobody else waiting."""
    settings, chunks = request.app.state.settings, stream_body(request, "max_body_bytes")
    body = await read_past(chunks, THREAD_BYTES)
    cells = body.count(b"{") * len(loaded.model.summary.actions)  # at least those of Q
    if query.arrow_in or len(body) > THREAD_BYTES or cells > THREAD_CELLS:
        async with receive_body(request, chunks, start=body) as file:
            artifact, answers = file.with_name("model"), file.with_name("answers")
            await run_in_threadpool(artifact.write_bytes, loaded.artifact)
            await offload(settings, predictions.answer_in_file, answers, artifact, file, query, settings)
            return file_answer(pa.OSFile(str(answers)), query.media_type)  # which stays readable while it is open
    if len(body) > INLINE_BYTES or cells > INLINE_CELLS:  # not FastAPI's threads, which may all await the database
        answer = await asyncio.to_thread(predictions.answer, loaded.model, body, query, settings)
    else:
        answer = predictions.answer(loaded.model, body, query, settings)
    return Response(answer, media_type=query.media_type)


@router.post(
    "",
    status_code=201,
    response_model=Model,
    openapi_extra=openapi.upload_body("ModelUpload", "A file from `Model.save`."),
)
async def create_model(request: Request, context: ContextDep) -> Response:
    """Upload a saved model, to serve it."""
    async with receive_upload(request, "max_model_bytes") as upload:
        return Response(await offload(context.settings, _store, context.settings, upload.path), 201, media_type=JSON)


def _store(settings: Settings, file: Path) -> bytes:
    artifact = file.read_bytes()
    summary = summary_json(kbb.load(artifact).summary)
    with shared_context(settings).database.session() as session:
        return MODELS.item(session, save_model(session, summary, artifact).id)


@router.get("", response_model=Page[Model])
def list_models(context: ContextDep, cursor: CursorDep) -> Response:
    """List the models, newest first."""
    return MODELS.page(context.database, cursor)


@router.get("/{id}", response_model=Model)
def get_model(id: str, context: ContextDep) -> Response:
    """The policy's value with its interval, the warnings, the diagnostics, and the columns of a state."""
    return MODELS.answer(context.database, id)


@router.get("/{id}/artifact", response_class=Response, responses=openapi.download("The model's file."))
def download_model(id: str, context: ContextDep, session: SessionDep) -> Response:
    """The model as one file, which `kbb.load` opens without a server."""
    size = ModelRow.get(session, id).artifact_bytes
    headers = {"Content-Disposition": f'attachment; filename="{id}.kbb"', "Content-Length": str(size)}
    return StreamingResponse(stream_artifact(context.database, id, size), media_type=BYTES, headers=headers)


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
