from __future__ import annotations

from fastapi import Request, Response

from kbb.mdp.specs import Spec
from kbb.tables import ReadOptions
from service import openapi, resources
from service.bodies import Unparsed, api_router, stream_body
from service.datasets import service as datasets
from service.datasets.tables import DatasetRow
from service.dependencies import ContextDep
from service.mdps.service import MDPS, Mdp, SampleRequest, build, import_file, sample, show
from service.mdps.tables import MdpRow
from service.pagination import CursorDep, Page
from service.uploads import receive_body, receive_upload

router = api_router("mdps")

EXAMPLE = {"kind": "tabular", "state": ["A", "B"], "next_state": ["B", "A"], "probability": [1, 1], "reward": [0, 1]}
FORMATS = "A table of entries (CSV, Parquet), or a Gymnasium, pymdptoolbox or QuantEcon model as JSON or npz."


@router.post("", status_code=201, openapi_extra=openapi.body(openapi.json_content(Spec, EXAMPLE)))
async def create_mdp(request: Request, context: ContextDep) -> Mdp:
    """Store an MDP from its spec."""
    async with receive_body(request, stream_body(request, "max_body_bytes")) as body:
        return show(await resources.add(context, MdpRow, "", build, body, context.settings))


@router.post("/import", status_code=201, openapi_extra=openapi.upload_body("MdpUpload", FORMATS, ReadOptions))
async def import_mdp(request: Request, context: ContextDep) -> Mdp:
    """Store an MDP from a file."""
    async with receive_upload(request) as upload:
        arguments = (upload.path, upload.name, upload.options(ReadOptions), context.settings)
        return show(await resources.add(context, MdpRow, upload.name, import_file, *arguments))


@router.get("", response_model=Page[Mdp])
def list_mdps(context: ContextDep, cursor: CursorDep) -> Response:
    """List the MDPs, newest first."""
    return MDPS.page(context.database, cursor)


@router.get("/{id}", response_model=Mdp)
def get_mdp(id: str, context: ContextDep) -> Response:
    """An MDP's kind, size and actions."""
    return MDPS.answer(context.database, id)


@router.post("/{id}/sample", status_code=201)
async def sample_mdp(id: str, body: Unparsed[SampleRequest], context: ContextDep) -> datasets.Dataset:
    """Draw transitions from an MDP, and store them as a dataset."""
    row = await resources.add(context, DatasetRow, f"sample of {id}", sample, id, body, context.settings)
    return datasets.show(row)


@router.delete("/{id}", status_code=204)
def delete_mdp(id: str, context: ContextDep) -> None:
    """Delete an MDP, unless an unfinished job needs it. The models fitted on it stay."""
    resources.delete(context, MdpRow, id)
