"""A request's key is a contract, and the clock is masked only where it is the clock."""

import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oryxeval.requests.claims import NoLedger, Sender
from oryxeval.requests.exchange import Exchange
from oryxeval.requests.formats import Asked
from oryxeval.requests.keys import address_of, headers_key, undated
from oryxeval.requests.settings import Requests
from oryxeval.requests.traffic import Traffic

NOW = datetime(2026, 3, 14, 12, 30, 15, 500_000, UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("2026-03-14T12:30:15.612345+00:00", "<now>"),
        ("at 2026-03-14 12:30:15.", "at <now>."),
        ("2026-03-14T14:30+02:00", "<now>"),
        ("on 2026-03-14", "on <today>"),
        ("2026-03-14T09:01:00Z", "<today>T09:01:00Z"),
        ("due 2026-03-17 12:30:15", "due 2026-03-17 12:30:15"),
    ],
)
def test_only_the_present_is_masked(text, masked):
    assert undated(text, [(NOW, NOW + 1)]) == masked


@given(st.datetimes(datetime(2001, 1, 1), datetime(2099, 1, 1), timezones=st.just(UTC)))
def test_any_two_days_give_one_form(moment):
    period = moment.timestamp(), moment.timestamp() + 0.01
    assert undated(f"{moment.date()} | {moment.isoformat()}", [period]) == "<today> | <now>"


def test_an_address_loses_its_credentials_and_nothing_else():
    address = address_of("https://me:pass@host:8/v1/m:generateContent?alt=sse&key=abc")
    assert address == ("https://host:8/v1/m:generateContent?alt=sse", "host:8", ("pass", "abc"))


def test_the_date_here_and_the_date_in_utc_are_told_apart(monkeypatch):
    moment = NOW + 86_400 * 400
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "<+14>-14")
        time.tzset()
        masked = undated("2027-04-19 2027-04-18", [(moment, moment)])
    time.tzset()
    assert masked == "<today> <today in UTC>"


def test_a_requests_key_never_changes():
    sender = Sender(1, "eval", "arm", "name", "call", bytes(16), 0)
    traffic = Traffic(sender, NoLedger(), Requests())
    url, headers = "https://host/v1/chat/completions", [("Content-Type", "application/json")]
    context = headers_key("POST", headers, address_of(url), traffic.settings)
    exchange = Exchange(traffic, Asked("chat"), url, context, "{}")
    assert exchange._keys[0].hex() == "26b53ccb46e2923a447d4355f67aa138"
