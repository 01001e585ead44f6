"""Commands that run the service and look after its data."""

from __future__ import annotations

import json
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from service.cli.arguments import FILE, data_dir_option, output_option

if TYPE_CHECKING:
    from service.settings import Settings

LINK_MINUTES = 10
ADDRESS_FILE = "address"  # in the data folder: where its server last listened

host_option = click.option("--host", help="The address to listen on.  [default: KBB_HOST, or 127.0.0.1]")
port_option = click.option("--port", type=int, help="The port to listen on.  [default: KBB_PORT, or 8000]")


def load_settings(**flags: Any) -> Settings:
    """A flag that was given overrides its KBB_* variable."""
    from service.settings import Settings

    return Settings(**{name: value for name, value in flags.items() if value is not None})


def existing_service(**flags: Any) -> Settings:
    """The settings of a service that has run before. A mistyped folder must not become a new, empty one."""
    settings = load_settings(**flags)
    if not settings.database_url and not settings.data_dir.is_dir():
        raise click.ClickException(f"There is no data folder {settings.data_dir}. Name the service's with --data-dir.")
    return settings


@click.command()
@host_option
@port_option
@data_dir_option
@click.option("--no-worker", is_flag=True, help="Run only the API, and leave jobs to `kbb worker`.")
def serve(no_worker: bool, **flags: Any) -> None:
    """Run the API, the dashboard and a worker."""
    from service import serve as supervisor

    settings = load_settings(**flags)
    supervisor.serve(settings, worker=not no_worker, on_ready=lambda trouble: _welcome(settings, trouble))


def _welcome(settings: Settings, trouble: str | None) -> None:
    with suppress(OSError):  # with an outside database and storage, there need be no data folder
        (settings.data_dir / ADDRESS_FILE).write_text(_address(settings))
    state = f"is not ready. {trouble}" if trouble else f"is ready at {_address(settings)}"
    click.echo(
        f"kbb {state}\n"
        f"  Dashboard  {_sign_in_link(settings, _address(settings))}\n"
        f"             (signs you in once, within {LINK_MINUTES} minutes; `kbb link` prints another)\n"
        f"  API docs   {_address(settings)}/docs\n"
        f"  Token      in {'KBB_TOKEN' if settings.token else settings.token_file}"
    )


def _address(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def _sign_in_link(settings: Settings, address: str) -> str:
    """Standard output often ends up in a log, so the link holds a ticket for one sign-in, never the token."""
    from service.keys.keyring import make_ticket

    return f"{address}/sign-in?ticket={make_ticket(settings.first_token(), LINK_MINUTES * 60)}"


@click.command()
@host_option
@port_option
@data_dir_option
def link(**flags: Any) -> None:
    """Print a new link that signs you in to the dashboard."""
    settings = existing_service(**flags)
    noted = settings.data_dir / ADDRESS_FILE
    is_told = settings.model_fields_set & {"host", "port"}
    click.echo(_sign_in_link(settings, _address(settings) if is_told or not noted.exists() else noted.read_text()))


@click.command()
@data_dir_option
def worker(**flags: Any) -> None:
    """Run jobs for an API that was started with --no-worker."""
    from service.worker import run

    run(load_settings(**flags))


@click.command()
@click.argument("archive", type=click.Path(dir_okay=False, path_type=Path))
@data_dir_option
def backup(archive: Path, **flags: Any) -> None:
    """Copy a service's data into the file ARCHIVE. The service may be running."""
    from service import backup as backups

    _clean_up_when_stopped()
    backups.backup(existing_service(**flags), archive)
    click.echo(f"Backed up to {archive}")


@click.command()
@click.argument("archive", type=FILE)
@data_dir_option
def restore(archive: Path, **flags: Any) -> None:
    """Fill an empty data folder from the backup ARCHIVE."""
    from service import backup as backups

    settings = load_settings(**flags)
    _clean_up_when_stopped()
    backups.restore(settings, archive)
    click.echo(f"Restored to {settings.data_dir}")


def _clean_up_when_stopped() -> None:
    """By default only Ctrl-C lets a command remove its unfinished files."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # and not ignored, as under nohup
            signal.signal(number, signal.default_int_handler)


@click.command()
@output_option("Write the document here, not to standard output.")
def openapi(output: Path | None) -> None:
    """Print the API's OpenAPI document."""
    from service.app import create_app

    document = json.dumps(create_app(load_settings()).openapi(), indent=2)
    with click.open_file(output or "-", "w") as file:
        print(document, file=file)


COMMANDS = (serve, link, worker, backup, restore, openapi)
