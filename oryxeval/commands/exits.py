"""How a command prints, and how it ends when something goes wrong."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from oryxeval.escape import block
from oryxeval.render.streams import spell_out_what_streams_lack
from oryxstore.errors import Exit, OryxError


@contextmanager
def clean_exit() -> Iterator[None]:
    """Turn our errors into one message and an exit code."""
    spell_out_what_streams_lack()
    try:
        with quiet_if_unread():
            yield
            sys.stdout.flush()
    except OryxError as error:
        click.echo(block(f"Error: {error}"), err=True)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)


@contextmanager
def quiet_if_unread() -> Iterator[None]:
    """End without a traceback when the reader of stdout has gone, as `head` does."""
    try:
        yield
    except OSError as error:
        # Windows reports a closed pipe as EINVAL. A bad path does too, but names its file.
        if error.errno == errno.EPIPE or (
            error.errno == errno.EINVAL and error.filename is None and sys.platform == "win32"
        ):
            # Python flushes stdout as it exits, which would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(1)
        raise
