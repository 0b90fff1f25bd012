"""What a provider means by a failed request: whether to try again, when, and how fast."""

import re
import time
from collections.abc import Iterable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

_PASSING = (408, 409, 425, 429)
_OVERLOADED = (503, 529)
_ABOUT_CONTENT = (400, 404, 410, 413, 422)
_LONGEST_WAIT = 600
_NEARLY_SPENT = 0.02
_NO_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit_reached|credit balance is too low")
_TOO_BUSY = re.compile(r"overloaded|rate.?limit|throttl|resource.?exhausted", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"""retryDelay\\?['"]\s*:\s*\\?['"](\d+(?:\.\d+)?)s""")
_ALLOWANCES = [
    (remaining.format(unit), limit.format(unit))
    for unit in ("requests", "tokens", "input-tokens", "output-tokens")
    for remaining, limit in [
        ("x-ratelimit-remaining-{}", "x-ratelimit-limit-{}"),
        ("anthropic-ratelimit-{}-remaining", "anthropic-ratelimit-{}-limit"),
    ]
]


class Trouble(NamedTuple):
    retryable: bool
    throttled: bool = False
    """The provider asked us to slow down."""
    wait: float = 0.0
    """The seconds that it asked for."""
    about_content: bool = False
    """It objects to what was sent, which an earlier reply may have caused."""
    out_of_credit: bool = False
    overloaded: bool = False
    """It is too busy, for reasons that may have nothing to do with us."""


def trouble_of(status: int | None, headers: Mapping[str, str], text: str) -> Trouble:
    """Read a failure. With no status it went unanswered; with 200 it broke off or held an error."""
    if _NO_CREDIT.search(text):
        return Trouble(retryable=False, out_of_credit=True)
    wait = _wait(headers, text)
    if status is None or status < 400:
        return Trouble(True, wait=wait, overloaded=bool(_TOO_BUSY.search(text)))
    throttled = status == 429 or wait > 0 or "ThrottlingException" in text
    usual = throttled or status in _PASSING or status >= 500
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), usual)
    about_content = status in _ABOUT_CONTENT and not throttled
    if wait > _LONGEST_WAIT:
        return Trouble(retryable=False)
    return Trouble(retryable, throttled, wait, about_content, overloaded=status in _OVERLOADED)


def nearly_spent(headers: Mapping[str, str]) -> bool:
    """Whether a reply's headers say that a rate limit is about to be reached."""
    return any(
        _seconds(headers[remaining]) <= _NEARLY_SPENT * _seconds(headers.get(limit, ""))
        for remaining, limit in _ALLOWANCES
        if headers.get(remaining, "").isdigit()
    )


def lowered(headers: Iterable[tuple[Any, Any]]) -> dict[str, str]:
    return {str(name).lower(): str(value) for name, value in headers}


def _wait(headers: Mapping[str, str], text: str) -> float:
    if milliseconds := _seconds(headers.get("retry-after-ms", "")):
        return milliseconds / 1000
    if given := headers.get("retry-after"):
        moment = parsedate_tz(given)
        return max(mktime_tz(moment) - time.time(), 0.0) if moment else _seconds(given)
    return float(found[1]) if (found := _RETRY_DELAY.search(text)) else 0.0


def _seconds(text: str) -> float:
    try:
        return max(0.0, float(text))
    except ValueError:
        return 0.0
