"""What the user can fix is reported as one line, never as a traceback."""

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
        except BrokenPipeError:  # as in `kbb predict ... | head`; click exits quietly
            raise
        except OSError as error:
            reason = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(reason) from error
        except ValueError as error:
            raise click.ClickException(" ".join(_explain(error).split())) from error


def _explain(error: ValueError) -> str:
    """The message of an error in the input. Any other error is a bug, and keeps its traceback."""
    from pydantic import ValidationError

    from kbb.errors import InputError

    if isinstance(error, InputError):
        return error.detail
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    raise error
