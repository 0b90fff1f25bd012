"""One request on its way: what the adapters for HTTP clients talk to.

An adapter calls `begin`, then `stored`. If that gives no reply, it sends the request inside
`sending()`, and passes on what comes back through `answered`, `add` and `end`.
"""

import asyncio
import itertools
import math
import re
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, NamedTuple

from oryxeval import hook
from oryxeval.requests import deadlines, threads
from oryxeval.requests.claims import Answer, Claim, Outcome, Refused, was_answered
from oryxeval.requests.formats import FIGURES, Asked, Usage, read_reply, recognise
from oryxeval.requests.keys import (
    Headers,
    address_of,
    days_in,
    headers_key,
    period_of,
    undated,
    without_credentials,
)
from oryxeval.requests.quotes import price_range, rough_cost
from oryxeval.requests.traffic import CALL, SENDING, STALL_SECONDS, Traffic
from oryxeval.requests.trouble import nearly_spent, trouble_of
from oryxstore import secrets
from oryxstore.keys import digest
from oryxstore.records import Request, new_id
from oryxstore.values import to_json

_ERROR_LENGTH = 500
_PIECE = re.compile(
    r'"(?:content|text|delta|partial_json|arguments|input|response|thinking|reasoning\w*)"'
    r'\s*:\s*"((?:[^"\\]|\\.)*)"'
)


class Reply(NamedTuple):
    """A stored reply, as a client is given it."""

    status: int
    headers: dict[str, str]
    body: bytes


def in_call() -> bool:
    """Whether a request made here and now belongs to a call, and no adapter has taken it yet."""
    threads.leave_if_serving_others()
    return CALL.get() is not None and not SENDING.get()


def begin(method: str, url: str, headers: Headers, body: bytes | None) -> "Exchange | None":
    """The exchange for a request to a model. Anything else gives None, and goes out untouched."""
    traffic = CALL.get()
    if traffic is None or SENDING.get() or (traffic.closed and not traffic.abandoned):
        return None
    context = headers_key(method, headers, address_of(url), traffic.settings)
    asked = None if body is None else recognise(method, url, body)
    if asked is None and traffic.settings.adds(url) and (body is not None or method == "GET"):
        asked = Asked("other")
    if asked is None:
        traffic.services = True
        return None
    return Exchange(traffic, asked, url, context, _text(body or b""))


class Exchange:
    """One request. `context` is whatever belongs in its key besides its address and body."""

    def __init__(
        self, traffic: Traffic, asked: Asked, url: str, context: object, body: str
    ) -> None:
        traffic.prepare()
        self._traffic, self.asked, self._body = traffic, asked, body
        self._address = address_of(url)
        self._id = new_id()
        self._status: int | None = None
        self._headers: Mapping[str, str] = {}
        self._chunks: list[bytes] = []
        self._sent_at = self._delay = self.skipped = 0.0
        self._rejected: set[int] = set()
        self._replayed = False
        self.queued = self.flown = (0.0, 0.0)
        self.unread_since = math.inf
        on_loop = asyncio._get_running_loop()
        self.strand: object = (on_loop and asyncio.current_task()) or threading.get_ident()
        deadlines.note(self)

        keyed = without_credentials(body) if asked.format == "other" else body
        exact = traffic.settings.masked(f"{self._address.url}\n{keyed}")
        dateless = undated(exact, traffic.periods())
        forms = [digest(context, text) for text in (exact, dateless)[: 1 + (dateless != exact)]]
        with traffic.lock:
            self._taken = taken = traffic.occurrences.setdefault(forms[-1], set())
            self._occurrence = next(n for n in itertools.count() if n not in taken)
            taken.add(self._occurrence)
        sender = traffic.sender
        draw = sender.case, sender.rep, sender.name, self._occurrence, traffic.version
        self._keys = tuple(digest("request", *draw, form) for form in forms)

    def stored(self) -> Reply | None:
        """The reply to use, or None once the request may be sent."""
        with self._waiting():
            reply = self._played_back()
            while not (reply or self._sent_at):
                # To block on an event loop would stop the tasks that this one waits for.
                claim = self._claim(patient=asyncio._get_running_loop() is None)
                while not (claim.done() or wait([claim], STALL_SECONDS).done):
                    self._hurry_if_stalled()
                reply = self._take(claim.result())
            if self._delay > 0:
                time.sleep(self._delay)
        return reply

    async def astored(self) -> Reply | None:
        with self._waiting():
            reply = self._played_back()
            while not (reply or self._sent_at):
                claim = self._claim(patient=True)
                pending = [] if claim.done() else [asyncio.wrap_future(claim)]
                while pending and not (await asyncio.wait(pending, timeout=STALL_SECONDS))[0]:
                    self._hurry_if_stalled()
                reply = self._take(claim.result())
            if self._delay > 0:
                await asyncio.sleep(self._delay)
        return reply

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Around the live send, whose connection is no other traffic. A failure is recorded."""
        token = SENDING.set(True)
        try:
            yield
        except BaseException as error:
            self.end(error)
            raise
        finally:
            SENDING.reset(token)

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        """`headers` has its names in lower case."""
        self._status, self._headers, self.unread_since = status, headers, time.time()
        self._traffic.streams.add(self)

    def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self.unread_since = time.time()

    def end(self, error: BaseException | None = None, usage: Usage | None = None) -> None:
        """Record the request. Only the first call counts. `usage` replaces reading the reply."""
        traffic = self._traffic
        with traffic.lock:
            if self not in traffic.in_flight:
                return
            traffic.in_flight.remove(self)
        traffic.streams.discard(self)
        self.flown = self._sent_at, time.time()
        outcome = hook.unobserved(self._outcome, error, usage)
        if outcome.trouble:  # so that the client's own retry counts as the same request
            self._taken.discard(self._occurrence)
        traffic.note(self._id, outcome.request)
        traffic.paid.add(self._id)
        traffic.trouble = outcome.trouble
        traffic.ledger.settle(self._id, outcome)

    def accepts(self, reply: str) -> bool:
        """Whether a stored reply still holds. One from a model always does."""
        return True

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        traffic, since = self._traffic, time.time()
        traffic.waits[self] = self.queued = since, math.inf
        try:
            yield
        except BaseException:
            self._taken.discard(self._occurrence)
            raise
        finally:
            if not self._sent_at and (traffic.timed or not self._replayed):
                traffic.ledger.settle(self._id, None)
            traffic.waits[self] = since, (now := time.time())
            self.queued = since, min(self.queued[1], now)

    def _claim(self, patient: bool) -> "Future[Answer]":
        traffic, asked = self._traffic, self.asked
        if traffic.abandoned:
            raise Refused
        sender, rejected = traffic.sender, self._rejected
        claim = Claim(
            self._id,
            sender._replace(rejected=sender.rejected | rejected) if rejected else sender,
            self._keys if traffic.settings.replay and not asked.stateful else (),
            (self._address.host, asked.model),
            hook.unobserved(price_range, asked, self._address.url, len(self._body))
            if traffic.ledger.needs_prices
            else None,
            patient and not traffic.streams,  # a stream that it holds open takes up room
            traffic.timed,
        )
        return hook.unobserved(traffic.ledger.claim, claim)

    def _hurry_if_stalled(self) -> None:
        """The call may read its open streams only after this request, which waits for them."""
        if self._traffic.stalled():
            hook.unobserved(self._traffic.ledger.hurry, self._id)

    def _take(self, answer: Answer) -> Reply | None:
        """Act on the ledger's answer. None means send, or with `_sent_at` unset, claim again."""
        traffic, request = self._traffic, answer.request
        if request:
            text = secrets.reveal(request.reply or "")
            if text is None or not self.accepts(text):
                self._rejected.add(request.id)
                traffic.ledger.settle(self._id, None)
                return None
            if answer.earlier:
                traffic.earlier.add(request.id)
            return self._replay(request, text)
        if answer.refused:
            traffic.refuse()
        if answer.refused or traffic.abandoned:
            raise Refused
        self._sent_at = time.time()
        self.flown = self._sent_at, math.inf
        traffic.in_flight.add(self)
        deadlines.bring_forward()
        return None

    def _replay(self, request: Request, text: str) -> Reply:
        traffic, start = self._traffic, request.created / 1000
        keeps = traffic.sender.keeps_texts  # a stored reply comes without its request's body
        traffic.note(
            self._id, request._replace(body=secrets.hide(self._body)) if keeps else request
        )
        traffic.replayed.append((start, start + request.duration))
        if days_in(text, [period := period_of(request)]):
            traffic.quoted.append(period)
        self.queued = self.queued[0], time.time()
        is_timed = traffic.timed or (traffic.sender.recorded and traffic.sender.recorded.timed)
        if _is_stream(text, request.content_type):  # when its first word came is not stored
            traffic.mistimed |= traffic.timed
        elif not is_timed:
            self.skipped = request.duration
        if is_timed or deadlines.is_missed():
            self._delay = traffic.waits[self][0] + request.duration - time.time()
        traffic.trouble, self._replayed = None, True
        body = text.encode("utf-8", "surrogateescape")
        kind = request.content_type or "application/json"
        headers = {"content-length": str(len(body)), "content-type": kind}
        return Reply(request.status or 503, headers, body)

    def _played_back(self) -> Reply | None:
        """In a re-check, the recorded reply. No request is sent there."""
        if (playback := self._traffic.playback) is None:
            return None
        with self._traffic.lock:
            request = playback.answer(self._keys, self._address.url, secrets.hide(self._body))
        stored = (request and request.reply) or ""
        if request is None or not self.accepts(text := secrets.reveal(stored) or stored):
            self._traffic.refuse()
            raise Refused
        if not was_answered(request):
            self._taken.discard(self._occurrence)
        return self._replay(request, text)

    def _outcome(self, error: BaseException | None, usage: Usage | None) -> Outcome:
        duration = round(time.time() - self._sent_at, 6)
        sender, asked, status = self._traffic.sender, self.asked, self._status
        content_type = self._headers.get("content-type")
        raw = b"".join(self._chunks)
        reply = _text(raw)
        usage = usage or self._usage(error, content_type, raw)
        trouble, refused = None, status is not None and status >= 400
        if not usage.complete:
            said = reply if refused else usage.error or ""
            trouble = trouble_of(status, self._headers, said)
        kept = _storable(reply, content_type) if status else None
        others: dict[str, Any] = dict(usage.figures)
        figures = {name: others.pop(name, None) for name in FIGURES}
        request = Request(
            id=self._id,
            key=self._keys[0],
            undated=self._keys[1] if len(self._keys) > 1 else None,
            case=sender.case,
            rep=sender.rep,
            created=int(self._sent_at * 1000),
            duration=duration,
            eval=sender.eval,
            arm=sender.arm,
            case_name=sender.case_name,
            sender=sender.name,
            call=sender.call,
            url=secrets.hide(self._address.url),
            format=asked.format,
            body=secrets.hide(self._body),
            reply=secrets.message(reply) if refused else kept,
            status=status,
            content_type=content_type,
            reusable=usage.complete and kept is not None and not asked.stateful,
            model=asked.model,
            version=usage.version,
            usage=to_json(others) if others else None,
            error=usage.error and secrets.message(usage.error)[:_ERROR_LENGTH],
            **figures,
        )
        rough = None
        if usage.complete and request.cost is None and self._traffic.ledger.needs_prices:
            rough = rough_cost(asked, self._address.url, self._body, _written_in(reply))
        return Outcome(request, trouble, nearly_spent(self._headers), rough)

    def _usage(self, error: BaseException | None, content_type: str | None, raw: bytes) -> Usage:
        broken = f"{type(error).__name__}: {error}".removesuffix(": ") if error else None
        if self._status is None or (broken and self.asked.format == "other"):
            return Usage(complete=False, error=broken or "there was no reply")
        usage = read_reply(self.asked, self._address.url, content_type, raw)
        if self._status >= 300:
            return Usage(complete=False, error=f"status {self._status}: {usage.error or ''}")
        return usage


def _is_stream(reply: str, content_type: str | None) -> bool:
    return reply.startswith("[") or any(
        word in (content_type or "") for word in ("stream", "ndjson")
    )


def _written_in(reply: str) -> str:
    """What the model wrote, with a stream's pieces joined."""
    return "".join(_PIECE.findall(reply))


def _storable(reply: str, content_type: str | None) -> str | None:
    """The reply with credentials hidden, or None if a stream spells one out in pieces."""
    hidden = secrets.hide(reply)
    if _is_stream(reply, content_type):
        joined = _written_in(hidden)
        if secrets.hide(joined) != joined:
            return None
    return hidden


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")
