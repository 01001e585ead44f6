"""MDPs: building, importing and sampling them. Each function that writes a file runs in a helper process."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

from pydantic import Field, ValidationError

import kbb
from kbb import mdp, tables
from kbb.errors import LimitError
from kbb.mdp.building import SPEC
from kbb.mdp.logs import EPISODE_STEPS
from kbb.mdp.specs import MdpInfo
from kbb.question import ModelPolicy, Policy, Strict
from kbb.tables import ReadOptions, TableInfo
from service.answers import View, joined
from service.bodies import Unparsed, parse_json
from service.context import shared_context
from service.mdps.tables import MdpRow
from service.models.service import read_artifact
from service.problems import invalid
from service.settings import Settings


class Mdp(MdpInfo):
    """A stored MDP."""

    id: str = Field(examples=["mdp_066413b255d42555b7fa8dcc"])
    name: str = Field(description="The imported file's name; empty for a posted spec.")
    created_at: datetime


class SampleRequest(Strict):
    """What to draw from an MDP."""

    rows: int = Field(10_000, ge=1, description="The number of transitions.")
    policy: Policy | None = Field(None, description="The policy that acts. By default, `uniform`.")
    gamma: float | None = Field(None, ge=0, le=1, description="For `optimal`: the discount that it is optimal for.")
    explore: float = Field(0, ge=0, le=1, description="The chance that a step takes any allowed action instead.")
    episode_steps: int = Field(EPISODE_STEPS, ge=1, lt=2**31, description="Episodes are cut off after this many steps.")
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same rows.")


def show(row: MdpRow) -> Mdp:
    return Mdp(id=row.id, name=row.name, created_at=row.created_at, **row.info)


def _show_large(row: MdpRow, info: str) -> bytes:
    return joined(info, id=row.id, name=row.name, created_at=row.created_at)


MDPS = View(MdpRow, MdpRow.info, show, _show_large)


def build(destination: Path, body: Path, settings: Settings) -> MdpInfo:
    try:
        spec = SPEC.validate_python(parse_json(body.read_bytes(), settings))
    except ValidationError as error:
        raise invalid(error) from None
    return _write(mdp.build(spec, settings.spec_limits), destination)


def import_file(destination: Path, source: Path, name: str, options: ReadOptions, settings: Settings) -> MdpInfo:
    built = mdp.import_file(source, name, options, settings.spec_limits, settings.read_limits, destination.parent)
    return _write(built, destination)


def _write(built: mdp.Mdp, destination: Path) -> MdpInfo:
    destination.write_bytes(built.to_bytes())
    return built.info


def sample(destination: Path, id: str, body: Unparsed[SampleRequest], settings: Settings) -> TableInfo:
    wanted, context = body.parse(settings), shared_context(settings)
    if wanted.rows > (limit := settings.max_sample_rows):
        detail = f"`rows` is {wanted.rows:,}, over the limit of {limit:,}. Ask for fewer, or raise KBB_MAX_SAMPLE_ROWS."
        raise LimitError("too_large", detail)
    with context.database.session() as session:
        key = MdpRow.get(session, id).file_key
        artifact = read_artifact(session, wanted.policy.model) if isinstance(wanted.policy, ModelPolicy) else None
    source, policy_model = mdp.load(context.storage.read(key)), kbb.load(artifact) if artifact else None
    numbers = wanted.rows * (2 * len(source.info.state_columns) + 1)  # a state, a reward and a next state
    settings.read_limits.check("memory_bytes", 8 * numbers, f"The size in bytes of {wanted.rows:,} sampled rows")
    return tables.store(mdp.sample_table(source, **dict(wanted), policy_model=policy_model), destination)
