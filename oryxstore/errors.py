"""Errors that oryx raises on purpose, each with the exit code that the command line gives it."""

from enum import IntEnum


class Exit(IntEnum):
    """The exit codes of the `oryx` command."""

    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_ENOUGH_EVIDENCE = 3
    MANUAL_REVIEW = 4
    INCOMPLETE = 5
    INTERRUPTED = 130


class OryxError(Exception):
    """A problem that its message explains in full: no traceback is needed."""

    exit_code: int = Exit.BAD_INPUT


class InputError(OryxError, ValueError):
    """An argument or a file cannot be used. The message names the place and the cure."""


class StoreError(OryxError):
    """The store cannot be read or written."""


class IncompleteError(OryxError):
    """Results are missing. Whatever was paid for is kept."""

    exit_code = Exit.INCOMPLETE
