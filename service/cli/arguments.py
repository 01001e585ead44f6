"""Argument types and options that several commands share."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _writable(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """Refuse a destination that cannot be written before the work is done, not after."""
    if path and not path.exists() and not os.access(path.parent, os.W_OK):
        raise click.BadParameter(f"{path.parent} is not a folder that you can write to.")
    return path


def output_option(help: str) -> Callable[[Command], Command]:
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option("-o", "--output", type=file, callback=_writable, help=help)


def refuse_overwriting(output: Path | None, *inputs: str | Path) -> None:
    if output and any(output.resolve() == Path(path).resolve() for path in inputs):
        raise click.UsageError(f"--output would overwrite the input {output}; choose another name.")


def names(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """`--state a,b --state c` gives three names. A name that holds a comma goes in double quotes, as in CSV."""
    return [name for row in csv.reader(values, skipinitialspace=True) for name in row] if values else None


def assignments(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    """Repeated NAME=VALUE. Values stay text: the schema that receives them knows their types."""
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"write {value!r} as {param.metavar}.")
    return dict(value.split("=", 1) for value in values) or None


def policy(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    from kbb.errors import InputError
    from kbb.question import policy_from_text  # imports pydantic, which `--help` does not need

    try:
        return policy_from_text(text)
    except InputError as error:
        raise click.BadParameter(error.detail) from error


def alternatives(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any] | None:
    """Repeated NAME=POLICY, or JSON of policies by name, inline or as @FILE."""
    named: dict[str, Any] = {}
    for value in values:
        if value.startswith(("{", "@")):
            more = policy(ctx, param, value) or {}
        else:
            more = {name: policy(ctx, param, text) for name, text in (assignments(ctx, param, (value,)) or {}).items()}
        if twice := named.keys() & more.keys():
            raise click.BadParameter(f"{twice.pop()!r} is given twice. Give each policy its own name.")
        named |= more
    return named or None


read_option = click.option(
    "--read",
    metavar="FIELD=VALUE",
    multiple=True,
    callback=assignments,
    help="How to read the file, by the fields of an upload, such as encoding=cp1252 or sheet=2024.",
)
server_option = click.option(
    "--server", metavar="URL", envvar="KBB_SERVER", help="Use a running service, with the token in KBB_TOKEN."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the service keeps everything.  [default: KBB_DATA_DIR, or kbb-data]",
)
