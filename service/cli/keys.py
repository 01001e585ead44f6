"""Named keys, managed in the service's database. A running service follows within a second."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from service.cli.arguments import data_dir_option, json_option
from service.cli.operate import existing_service

if TYPE_CHECKING:
    from sqlalchemy.orm import Session


@click.group()
def keys() -> None:
    """Create, list and revoke named keys."""


@keys.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(["predict", "read", "write"]),
    multiple=True,
    required=True,
    help="What the key may do. Repeat it for several; none implies another.",
)
@data_dir_option
@json_option
def create(name: str, scopes: tuple[str, ...], data_dir: Path | None, as_json: bool) -> None:
    """Make a key called NAME. Its token is printed only this once."""
    from service.keys.routes import KeyRequest, create_key

    with _session(data_dir) as session:
        key = create_key(KeyRequest.model_validate({"name": name, "scopes": scopes}), session)
    click.echo(key.model_dump_json(indent=2) if as_json else key.token)


@keys.command("list")
@data_dir_option
@json_option
def list_keys(data_dir: Path | None, as_json: bool) -> None:
    """List the keys, oldest first."""
    from sqlalchemy import select

    from service.keys.routes import Key
    from service.keys.tables import KeyRow

    with _session(data_dir) as session:
        found = [Key.model_validate(row) for row in session.scalars(select(KeyRow).order_by(KeyRow.id))]
    if as_json:
        click.echo(json.dumps([key.model_dump(mode="json") for key in found], indent=2))
        return
    for key in found:
        click.echo(f"{key.id}  {key.created_at:%Y-%m-%d}  {','.join(key.scopes):18}  {key.name}")


@keys.command()
@click.argument("id")
@data_dir_option
def revoke(id: str, data_dir: Path | None) -> None:
    """Revoke the key ID, and the dashboard sign-ins made with it."""
    from service.keys.tables import KeyRow

    with _session(data_dir) as session:
        key = session.get(KeyRow, id)
        if key is None:
            raise click.ClickException(f"There is no key {id!r}. `kbb keys list` shows their ids.")
        session.delete(key)
    click.echo(f"Revoked {key.name}")


def _session(data_dir: Path | None) -> AbstractContextManager[Session]:
    from service.database import Database

    database = Database(existing_service(data_dir=data_dir))
    database.migrate()
    return database.session()
