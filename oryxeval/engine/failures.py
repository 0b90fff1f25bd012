"""Exceptions from user code, as data: what to show, and whether trying again can help."""

import os
import time
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from oryxeval.identity import hook
from oryxstore.errors import OryxError
from oryxstore.secrets import Scrubber

_BUGS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    FileNotFoundError,
    ImportError,
    LookupError,
    NameError,
    NotImplementedError,
    OryxError,
    PermissionError,
    RecursionError,
    SyntaxError,
    SystemExit,
    TypeError,
)
# SDKs share no base class, but they agree on names.
_SETUP_ERRORS = ("Authentication", "PermissionDenied", "Unauthorized", "Credential", "UserError")
_PASSING_STATUSES = (408, 409, 425, 429)
_LONGEST_WAIT = 600
_PLUMBING = (os.path.join(os.path.dirname(os.__file__), "asyncio"), "<frozen ")


class Failure(NamedTuple):
    message: str
    frames: str
    retryable: bool
    throttled: bool
    """The service asked us to slow down."""
    retry_after: float

    @classmethod
    def of(cls, error: BaseException, scrubber: Scrubber) -> "Failure":
        chain = list(_causes(error))
        status = next(filter(None, map(_status, chain)), None)
        wait = next(filter(None, map(_retry_after, chain)), 0.0)
        if status is None:
            setup = any(word in type(error).__name__ for word in _SETUP_ERRORS)
            retryable = not setup and not isinstance(error, _BUGS)
        else:
            retryable = status in _PASSING_STATUSES or status >= 500
        message = scrubber.message(f"{type(error).__name__}: {error}".removesuffix(": "))
        return cls(
            message.encode("utf-8", "backslashreplace").decode(),
            # It opens source files, which the failed call does not depend on for that.
            scrubber.message(hook.unobserved(user_traceback, error)),
            retryable and wait <= _LONGEST_WAIT,
            status == 429 or wait > 0,
            wait,
        )


def user_traceback(error: BaseException) -> str:
    """A traceback without the frames of oryx itself."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        link.stack[:] = [frame for frame in link.stack if not _is_ours(frame.filename)]
        link = link.__cause__ or link.__context__
    return "".join(report.format()).rstrip()


def _is_ours(filename: str) -> bool:
    return filename.startswith(_PLUMBING) or hook.origin(filename) == hook.OWN


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):  # a chain can be made to loop
        if error is None:
            return
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _retry_after(error: BaseException) -> float:
    headers = getattr(error, "headers", None) or getattr(
        getattr(error, "response", None), "headers", None
    )
    pairs = headers.items() if headers is not None and hasattr(headers, "items") else ()
    given = {str(name).lower(): value for name, value in pairs}
    value = given.get("retry-after", getattr(error, "retry_after", None)) or 0
    try:
        return max(float(value), 0.0)
    except (TypeError, ValueError):
        from email.utils import mktime_tz, parsedate_tz

        moment = parsedate_tz(str(value))
        return max(mktime_tz(moment) - time.time(), 0.0) if moment else 0.0
