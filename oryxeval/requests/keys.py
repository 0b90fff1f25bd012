"""What makes two requests the same: the address, the headers and the body, less credentials.

Changing any of this would bill every user again, so tests pin the resulting keys.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from oryxeval.requests.settings import Requests
from oryxstore import secrets
from oryxstore.keys import Key, digest
from oryxstore.records import Request

Headers = Iterable[tuple[str, str]]
Period = tuple[float, float]
"""From and until, in seconds since the epoch."""

# These say how a request travels, or which program sent it. They cannot change its reply.
TRANSPORT_HEADERS = frozenset(
    """
    accept accept-encoding connection content-length date expect keep-alive transfer-encoding
    user-agent x-ms-useragent
    baggage sentry-trace traceparent tracestate x-amzn-trace-id x-cloud-trace-context
    idempotency-key x-client-request-id x-correlation-id x-ms-client-request-id x-request-id
    amz-sdk-invocation-id amz-sdk-request x-amz-content-sha256 x-amz-date x-amz-user-agent
    x-goog-api-client x-server-timeout
    x-stainless-custom-event-handler x-stainless-custom-poll-interval x-stainless-poll-helper
    x-stainless-arch x-stainless-async x-stainless-helper x-stainless-helper-method
    x-stainless-lang x-stainless-os x-stainless-package-version x-stainless-raw-response
    x-stainless-read-timeout x-stainless-retry-count x-stainless-runtime
    x-stainless-runtime-version x-stainless-stream-helper x-stainless-timeout
    """.split()  # noqa: SIM905
)
_CREDENTIAL_NAME = re.compile(
    r"(.*-)?(authorization|auth|api[-_]?key|subscription-key|cookie"
    r"|(access|api|auth|security|session)[-_]token)"
)
_BODY_FIELD = re.compile(r'''"([\w-]{3,40})"\s*:\s*"([^"\\\s]{8,})"''')
# Each request has its own signature. Remembering them all would slow every later request down.
_AWS_SIGNATURE = re.compile(r"AWS4-\S+ Credential=([^/]*)/")
_SECONDS_TO_PREPARE = 5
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
        if name.lower() == "key" or _CREDENTIAL_NAME.fullmatch(name.lower()):
            credentials.append(unquote(value))
        else:
            _learn(name, unquote(value))
            kept.append(pair)
    clean = parts._replace(netloc=host, query="&".join(kept), fragment="").geturl()
    return Address(clean, host, tuple(credentials))


def headers_key(method: str, headers: Headers, address: Address, settings: Requests) -> Key:
    """What a request's method and headers add to its key. Its credentials become known."""
    kept = tuple(pair for pair in headers if pair[0].lower() not in TRANSPORT_HEADERS)
    return _headers_key(method, kept, address, settings)


@lru_cache(maxsize=256)
def _headers_key(
    method: str, headers: tuple[tuple[str, str], ...], address: Address, settings: Requests
) -> Key:
    keyed = []
    for name, value in ((name.lower(), value) for name, value in headers):
        if _CREDENTIAL_NAME.fullmatch(name):
            secrets.remember(signed[1] if (signed := _AWS_SIGNATURE.match(value)) else value)
        elif (name, value) != ("host", address.host):
            keyed.append((name, settings.masked(value)))
            _learn(name, value)
    for credential in address.credentials:
        secrets.remember(credential)
    return digest(method.upper(), sorted(keyed))


def without_credentials(body: str) -> str:
    """For the user's own endpoints, some of which take their key in the body."""

    def mask(field: re.Match[str]) -> str:
        _learn(field[1], field[2])
        return f'"{field[1]}"' if _CREDENTIAL_NAME.fullmatch(field[1].lower()) else field[0]

    return _BODY_FIELD.sub(mask, body)


@lru_cache(maxsize=1024)
def _learn(name: str, value: str) -> None:
    """What only may be a credential stays in the key, but is kept out of the store."""
    secrets.learn({name: value})


def undated(text: str, periods: Sequence[Period]) -> str:
    """The text with the ISO dates and times that fall in these periods masked.

    Other dates and times stay, since they are data.
    """
    if not (days := days_in(text, periods)):
        return text

    def mask(found: re.Match[str]) -> str:
        current = found[2] and _falls_in(found[0], 1 if found[3] else 60, periods)
        return "<now>" if current else f"{days[found[1]]}{found[2] or ''}"

    return re.sub(f"({'|'.join(days)}){_TIME_OF_DAY}", mask, text)


def period_of(request: Request) -> Period:
    """When a recorded request's prompt may have read the clock, until its reply came."""
    sent = request.created / 1000
    return sent - _SECONDS_TO_PREPARE, sent + request.duration


def days_in(text: str, periods: Sequence[Period]) -> dict[str, str]:
    """The periods' dates that a text holds, each with its mask.

    Where the date in UTC is not the local one, it may as well stand for yesterday or tomorrow.
    """
    pairs = [_days(int(moment // 60)) for period in periods for moment in period]
    masks = {utc: "<today in UTC>" for _, utc in pairs} | {here: "<today>" for here, _ in pairs}
    return {day: mask for day, mask in masks.items() if day in text}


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
