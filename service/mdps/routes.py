from __future__ import annotations

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from kbb.errors import LimitError
from kbb.mdp.specs import Spec
from kbb.question import ModelPolicy, Policy
from kbb.tables import ReadOptions
from service import openapi, resources
from service.bodies import api_router, stream_body
from service.context import Context
from service.datasets import service as datasets
from service.datasets.tables import DatasetRow
from service.dependencies import ContextDep, SessionDep
from service.mdps.service import Mdp, SampleRequest, build, import_file, sample, show
from service.mdps.tables import MdpRow
from service.models.service import read_artifact
from service.pagination import CursorDep, Page, paginate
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


@router.get("")
def list_mdps(session: SessionDep, cursor: CursorDep) -> Page[Mdp]:
    """List the MDPs, newest first."""
    return paginate(session, MdpRow, cursor, show)


@router.get("/{id}")
def get_mdp(id: str, session: SessionDep) -> Mdp:
    """An MDP's kind, size and actions."""
    return show(MdpRow.get(session, id))


@router.post("/{id}/sample", status_code=201)
async def sample_mdp(id: str, wanted: SampleRequest, context: ContextDep) -> datasets.Dataset:
    """Draw transitions from an MDP, and store them as a dataset."""
    if wanted.rows > (limit := context.settings.max_sample_rows):
        detail = f"`rows` is {wanted.rows:,}, over the limit of {limit:,}. Ask for fewer, or raise KBB_MAX_SAMPLE_ROWS."
        raise LimitError("too_large", detail)
    key, artifact = await run_in_threadpool(_sources, context, id, wanted.policy)
    row = await resources.add(context, DatasetRow, f"sample of {id}", sample, key, wanted, artifact, context.settings)
    return datasets.show(row)


def _sources(context: Context, id: str, policy: Policy | None) -> tuple[str, bytes | None]:
    with context.database.session() as session:
        key = MdpRow.get(session, id).file_key
        return key, read_artifact(session, policy.model) if isinstance(policy, ModelPolicy) else None


@router.delete("/{id}", status_code=204)
def delete_mdp(id: str, context: ContextDep) -> None:
    """Delete an MDP, unless an unfinished job needs it. The models fitted on it stay."""
    resources.delete(context, MdpRow, id)
