"""What makes two requests the same: the address, the headers and the body, less credentials.

Changing any of this would bill every user again, so tests pin the resulting keys.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

Headers = Iterable[tuple[str, str]]
Period = tuple[float, float]
"""From and until, in seconds since the epoch."""

# These say how a request travels, or which program sent it. They cannot change its reply.
TRANSPORT_HEADERS = frozenset(
    """
    accept accept-encoding connection content-length date expect keep-alive transfer-encoding
    user-agent x-ms-useragent
    baggage sentry-trace traceparent tracestate x-amzn-trace-id x-cloud-trace-context
    idempotency-key x-client-request-id x-ms-client-request-id x-request-id
    amz-sdk-invocation-id amz-sdk-request x-amz-content-sha256 x-amz-date x-amz-user-agent
    x-goog-api-client x-server-timeout
    x-stainless-custom-event-handler x-stainless-custom-poll-interval x-stainless-poll-helper
    x-stainless-arch x-stainless-async x-stainless-helper x-stainless-helper-method
    x-stainless-lang x-stainless-os x-stainless-package-version x-stainless-raw-response
    x-stainless-read-timeout x-stainless-retry-count x-stainless-runtime
    x-stainless-runtime-version x-stainless-stream-helper x-stainless-timeout
    """.split()  # noqa: SIM905
)
_CREDENTIAL_HEADER = re.compile(
    r"(.*-)?(authorization|auth|api[-_]?key|subscription-key|security-token|auth-token|cookie)"
)
# Each request has its own signature. Remembering them all would slow every later request down.
_AWS_SIGNATURE = re.compile(r"AWS4-\S+ Credential=([^/]*)/")
_CREDENTIAL_PARAMETERS = ("key", "api_key", "api-key", "apikey", "access_token")
_TIME_OF_DAY = r"([T ]\d\d:\d\d(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?"


class Address(NamedTuple):
    url: str
    """Without credentials."""
    host: str
    credentials: tuple[str, ...]


@lru_cache(maxsize=1024)
def address_of(url: str) -> Address:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    kept, credentials = [], [unquote(parts.password)] if parts.password else []
    for pair in filter(None, parts.query.split("&")):
        name, _, value = pair.partition("=")
        if name.lower() in _CREDENTIAL_PARAMETERS:
            credentials.append(unquote(value))
        else:
            kept.append(pair)
    clean = parts._replace(netloc=host, query="&".join(kept), fragment="").geturl()
    return Address(clean, host, tuple(credentials))


def split_headers(headers: Headers, host: str) -> tuple[list[tuple[str, str]], list[str]]:
    """The headers that belong in a request's key, and the values of those that are credentials."""
    keyed, credentials = [], []
    for name, value in headers:
        name = name.lower()
        if name in TRANSPORT_HEADERS or (name, value) == ("host", host):
            continue
        if not _CREDENTIAL_HEADER.fullmatch(name):
            keyed.append((name, value))
        elif signed := _AWS_SIGNATURE.match(value):
            credentials.append(signed[1])
        else:
            credentials.append(value)
    return sorted(keyed), credentials


def undated(text: str, periods: Sequence[Period]) -> str:
    """The text with the ISO dates and times that fall in these periods masked.

    Other dates and times stay, since they are data.
    """
    days = {day for period in periods for moment in period for day in _days(int(moment // 60))}
    if not (present := sorted(day for day in days if day in text)):
        return text

    def mask(found: re.Match[str]) -> str:
        current = found[1] and _falls_in(found[0], 1 if found[2] else 60, periods)
        return "<now>" if current else f"<today>{found[1] or ''}"

    return re.sub(f"(?:{'|'.join(present)}){_TIME_OF_DAY}", mask, text)


@lru_cache(maxsize=1024)
def _days(minute: int) -> tuple[str, str]:
    """The date at that minute, here and in UTC."""
    utc = datetime.fromtimestamp(minute * 60, UTC)
    return date.fromtimestamp(minute * 60).isoformat(), utc.date().isoformat()


def _falls_in(written: str, precision: int, periods: Sequence[Period]) -> bool:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        return False
    readings = [moment] if moment.tzinfo else [moment, moment.replace(tzinfo=UTC)]
    return any(
        start - precision <= reading.timestamp() <= end
        for reading in readings
        for start, end in periods
    )
