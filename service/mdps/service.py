"""MDPs: building, importing and sampling them. Each function that writes a file runs in a helper process."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

from pydantic import Field, ValidationError

import kbb
from kbb import mdp, tables
from kbb.mdp.building import SPEC
from kbb.mdp.logs import EPISODE_STEPS
from kbb.mdp.specs import MdpInfo
from kbb.question import Policy, Strict
from kbb.tables import ReadOptions, TableInfo
from service.bodies import parse_json
from service.mdps.tables import MdpRow
from service.problems import invalid
from service.settings import Settings
from service.storage import Storage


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


def sample(destination: Path, key: str, wanted: SampleRequest, artifact: bytes | None, settings: Settings) -> TableInfo:
    """`artifact` is that of the model which a `model` policy names."""
    source, policy_model = mdp.load(Storage(settings).read(key)), kbb.load(artifact) if artifact else None
    return tables.store(mdp.sample_table(source, **dict(wanted), policy_model=policy_model), destination)
