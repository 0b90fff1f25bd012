"""Exceptions from user code, as data: what to show, and whether trying again can help."""

import asyncio
import os
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from oryxeval import hook
from oryxeval.requests.trouble import Trouble, lowered, trouble_of
from oryxstore import secrets
from oryxstore.errors import OryxError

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
_LASTING = (
    *("Authentication", "PermissionDenied", "Unauthorized", "Credential"),
    *("UserError", "UsageLimitExceeded"),
)
_NOT_FROM_REPLIES = (OSError, NameError, ImportError, asyncio.CancelledError)
_MOST_CAUSES = 50
_PLUMBING = (os.path.join(os.path.dirname(os.__file__), "asyncio"), "<frozen ")


class Failure(NamedTuple):
    message: str
    frames: str
    retryable: bool
    throttled: bool
    """The service asked us to slow down."""
    retry_after: float
    passing: bool = True
    """It comes from a service, the network or a slip in the code, not from a model's reply."""

    @classmethod
    def of(cls, error: BaseException, trouble: Trouble | None = None) -> "Failure":
        """`trouble` is what went wrong with the last recorded request, which tells most."""
        causes = list(_causes(error))
        trouble = trouble or next(filter(None, map(_trouble, causes)), None)
        if trouble:
            passing = not trouble.about_content
        else:
            trouble = Trouble(retryable=not all(map(_will_recur, _leaves(error))))
            passing = any(isinstance(cause, _NOT_FROM_REPLIES) for cause in causes)
        message = secrets.message(f"{type(error).__name__}: {error}".removesuffix(": "))
        return cls(
            message.encode("utf-8", "backslashreplace").decode(),
            # It opens source files, which the failed call does not depend on for that.
            secrets.message(hook.unobserved(user_traceback, error)),
            trouble.retryable,
            trouble.throttled,
            trouble.wait,
            passing,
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


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error, what it was raised from or during, and the members of any group."""
    found = [error]
    for each in found:
        yield each
        behind = each.__cause__ or each.__context__
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        if len(found) < _MOST_CAUSES:  # a chain can be made to loop
            found += filter(None, (behind, *members))


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in _leaves(member)]
    return [error]


def _will_recur(error: BaseException) -> bool:
    return isinstance(error, _BUGS) or any(word in type(error).__name__ for word in _LASTING)


def _trouble(error: BaseException) -> Trouble | None:
    """For a service that oryx does not record: the status and headers that its error carries."""
    response = getattr(error, "response", None)
    boto = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
    names = ("status_code", "status", "code")
    statuses = [getattr(holder, name, None) for holder in (error, response) for name in names]
    statuses.append(boto.get("HTTPStatusCode"))
    status = next((each for each in statuses if isinstance(each, int) and 400 <= each < 600), None)
    given = getattr(error, "headers", None) or getattr(response, "headers", boto.get("HTTPHeaders"))
    headers = lowered(given.items()) if given is not None and hasattr(given, "items") else {}
    if wait := getattr(error, "retry_after", None):
        headers.setdefault("retry-after", str(wait))
    return trouble_of(status or 429, headers, str(error)) if status or wait else None
