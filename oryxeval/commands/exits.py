"""How a command ends when something goes wrong."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from oryxstore.errors import Exit, OryxError


@contextmanager
def clean_exit() -> Iterator[None]:
    """Turn our errors into one message and an exit code."""
    try:
        yield
    except OryxError as error:
        from oryxeval.render.escape import block

        click.echo(block(f"Error: {error}"), err=True)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
