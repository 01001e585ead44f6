"""What the user can fix is reported as one line, never as a traceback."""

import re
import sqlite3
from collections.abc import Mapping
from typing import Any

import click


class OneLineErrors(click.Group):
    """Exits with 2 where the command line is wrong, and with 1 where the input or the environment is."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from error  # without its context, it prints no usage
        except (click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise  # click reports these itself, and a closed pipe quietly
        except Exception as error:
            command = self.commands.get(ctx.invoked_subcommand or "", self)
            raise click.ClickException(_with_flags(" ".join(_explain(error).split()), command)) from error


def _with_flags(message: str, command: click.Command) -> str:
    """A refusal names a field of the request. Where the command has a flag for it, that is what the user must type."""
    flags = {param.name: param.opts[0] for param in command.params if isinstance(param, click.Option)}
    return re.sub(r"`(?:columns|options)\.(\w+)`", lambda field: flags.get(field[1], field[0]), message)


def _explain(error: Exception) -> str:
    """The message of an error in the input or the environment. Any other error is a bug, and keeps its traceback."""
    from pydantic import ValidationError
    from sqlalchemy.exc import OperationalError

    from kbb.errors import InputError

    match error:
        case click.ClickException():
            return error.format_message()
        case InputError():
            return error.detail
        case ValidationError():
            return "; ".join(map(_explain_field, error.errors()))
        case OperationalError():
            return f"The database does not answer: {error.orig}"
        case sqlite3.Error():
            return f"The database cannot be read or copied: {error}"
        case OSError():
            return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    raise error


def _explain_field(fault: Mapping[str, Any]) -> str:
    message = "there is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return f"`{'.'.join(map(str, fault['loc']))}`: {message.removeprefix('Value error, ')}"
