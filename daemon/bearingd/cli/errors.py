"""How commands report bad input: one line on stderr, and exit status 2."""

from typing import Any

import click

from bearingd.errors import InputError
from bearingd.report.text import printable

EXIT_BAD_INPUT = 2


def complain(error: InputError | OSError) -> None:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    click.echo(f"error: {printable(message)}", err=True)


class Commands(click.Group):
    """A group whose commands may raise InputError or OSError instead of printing and exiting."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
            raise  # click ends quietly on `| head`, and prints the help of a bare `bearingd alarm`
        except (InputError, OSError) as error:
            complain(error)
        except click.UsageError as error:
            complain(InputError(error.format_message()))
        ctx.exit(EXIT_BAD_INPUT)
