"""aiohttp, which carries async LiteLLM and google-genai. The adapter is its last middleware."""

import asyncio
from functools import cache, partial
from inspect import signature
from typing import Any

from oryxeval.requests import exchange
from oryxeval.requests.adapters.live import Tap
from oryxeval.requests.exchange import Reply
from oryxeval.requests.threads import Method, Patch


def patches(aiohttp: Any) -> list[Patch]:
    def wrap(send: Method) -> Method:
        async def request(session: Any, *args: Any, **options: Any) -> Any:
            if exchange.in_call():
                own, decoded = options.get("middlewares"), options.get("auto_decompress")
                decoded = session.auto_decompress if decoded is None else decoded
                options["middlewares"] = (
                    *((session._middlewares or ()) if own is None else own),
                    partial(_middleware, aiohttp, decoded),
                )
            return await send(session, *args, **options)

        return request

    has_middlewares = hasattr(aiohttp, "ClientMiddlewareType")  # since aiohttp 3.12
    return [(aiohttp.ClientSession, "_request", wrap)] if has_middlewares else []


async def _middleware(aiohttp: Any, decoded: bool, request: Any, send: Method) -> Any:
    body = request.body
    if body != b"":
        body = bytes(await body.as_bytes()) if isinstance(body, aiohttp.BytesPayload) else None
    live = exchange.begin(request.method, str(request.url), request.headers.items(), body)
    if live is None:
        return await send(request)
    if reply := await live.astored():
        return _replayed(aiohttp, request, reply)
    with live.sending():
        response = await send(request)
    _tap(aiohttp, response.content, Tap(live, response.status, response.headers.items()), decoded)
    return response


def _tap(aiohttp: Any, reader: Any, tap: Tap, decoded: bool) -> None:
    """Copy what has arrived with the headers, and then each piece as it arrives."""
    for chunk in getattr(reader, "_buffer", ()):
        tap.add(chunk, decoded=decoded)
    if reader.is_eof() or reader.exception():
        tap.end(reader.exception())
    else:
        reader.__class__ = _tapped_class(aiohttp)
        _taps[reader] = (tap, decoded)


# The readers that are still being fed. They have slots, so they cannot hold this themselves.
_taps: dict[Any, tuple[Tap, bool]] = {}


@cache
def _tapped_class(aiohttp: Any) -> type:
    class TappedReader(aiohttp.StreamReader):  # type: ignore[misc]
        __slots__ = ()

        def feed_data(self, data: bytes, *size: int) -> Any:
            tap, decoded = _taps[self]
            tap.add(data, decoded=decoded)
            return super().feed_data(data, *size)

        def feed_eof(self) -> None:
            tap = self._untap()
            self.feed_eof()
            tap.end()

        def set_exception(self, error: BaseException, *cause: Any) -> None:
            tap = self._untap()
            self.set_exception(error, *cause)
            tap.end(error)

        def _untap(self) -> Tap:
            self.__class__ = aiohttp.StreamReader
            return _taps.pop(self)[0]

    return TappedReader


class _NoConnection:
    """Stands for the connection that a stored reply does not have."""

    output_size = 0

    def pause_reading(self) -> None: ...

    def resume_reading(self, **options: Any) -> None: ...


def _replayed(aiohttp: Any, request: Any, reply: Reply) -> Any:
    loop = asyncio.get_running_loop()
    parts = dict.fromkeys(["writer", "continue100", "timer"]) | _version_parts(aiohttp)
    parts |= {"request_info": request.request_info, "traces": [], "session": request.session}
    response = request.response_class(request.method, request.original_url, loop=loop, **parts)
    response.version, response.status, response.reason = request.version, reply.status, "OK"
    response._headers = type(request.request_info.headers)(type(request.headers)(reply.headers))
    response._raw_headers = tuple((k.encode(), v.encode()) for k, v in reply.headers.items())
    response.content = aiohttp.StreamReader(_NoConnection(), max(len(reply.body), 1), loop=loop)
    response.content.feed_data(reply.body)
    response.content.feed_eof()
    return response


@cache
def _version_parts(aiohttp: Any) -> dict[str, Any]:
    """What a response needs in recent versions only."""
    needed = "stream_writer" in signature(aiohttp.ClientResponse).parameters
    return {"stream_writer": _NoConnection()} if needed else {}
