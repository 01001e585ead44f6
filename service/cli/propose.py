"""`kbb propose`: the guess that the dashboard's form starts from, as a command to read and then run."""

from __future__ import annotations

import csv
import io
import shlex
from typing import TYPE_CHECKING, Any

import click

from service.cli import arguments
from service.cli.roles import ROLES, flag_of
from service.processes.importing import for_good

if TYPE_CHECKING:
    from kbb.question import Layout


@click.command()
@click.argument("file")
@click.option("--layout", help="Guess the roles for this layout.", **ROLES["layout"][0])
@arguments.read_option
def propose(file: str, layout: Layout | None, read: dict[str, str] | None) -> None:
    """Guess the layout and roles of the table in FILE, and print the command that would evaluate it.

    What the rows do not settle is left out. It is only a guess, so read it before you run it.
    """
    with for_good():
        from kbb import tables
        from kbb.data import proposal

    found = proposal.propose(tables.read(file, tables.ReadOptions.model_validate(read or {})), layout).keywords
    if found.keys() == {"gamma"}:
        raise click.ClickException("The rows do not settle what the table is. Say what a row is with --layout.")
    words = [word for name, value in found.items() for word in (flag_of(name), _as_argument(value))]
    words += [word for field, value in (read or {}).items() for word in ("--read", f"{field}={value}")]
    click.echo(shlex.join(["kbb", "evaluate", file, *words]))


def _as_argument(value: Any) -> str:
    """The inverse of `arguments.names`, for a list."""
    from kbb.tables import label

    if not isinstance(value, list):
        return value if isinstance(value, str) else label(value)
    csv.writer(line := io.StringIO()).writerow(each if isinstance(each, str) else label(each) for each in value)
    return line.getvalue().removesuffix("\r\n")
