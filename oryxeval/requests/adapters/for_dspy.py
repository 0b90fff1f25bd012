"""DSPy's own HTTP transports, which use sockets directly."""

from collections.abc import AsyncIterator
from typing import Any

from oryxeval.requests import exchange
from oryxeval.requests.adapters.live import Tap
from oryxeval.requests.exchange import Exchange, Reply
from oryxeval.requests.threads import Method, Patch


def patches(transports: Any) -> list[Patch]:
    def wrap(send: Method) -> Method:
        def stream(transport: Any, request: Any) -> Any:
            if (live := _begin(request)) is None:
                return send(transport, request)
            if reply := live.stored():
                chunks = iter([reply.body])
                return transports.TransportResponse(
                    **_head(reply), chunks=chunks, release=lambda consumed: None
                )
            with live.sending():
                response = send(transport, request)
            tap, release = Tap(live, response.status, response.headers), response._release

            def released(consumed: bool) -> None:
                release(consumed)
                tap.close()

            response._chunks = tap.copy(response._chunks, decoded=True)
            response._release = released
            return response

        return stream

    def wrap_async(send: Method) -> Method:
        async def stream(transport: Any, request: Any) -> Any:
            if (live := _begin(request)) is None:
                return await send(transport, request)
            if reply := await live.astored():
                return transports.AsyncTransportResponse(
                    **_head(reply), chunks=_one(reply.body), release=_nothing
                )
            with live.sending():
                response = await send(transport, request)
            tap, release = Tap(live, response.status, response.headers), response._release

            async def released(consumed: bool) -> None:
                try:
                    await release(consumed)
                finally:
                    tap.close()

            response._chunks = tap.acopy(response._chunks, decoded=True)
            response._release = released
            return response

        return stream

    return [
        (transports.StdlibTransport, "stream", wrap),
        (transports.StdlibAsyncTransport, "_do_stream", wrap_async),
    ]


def _begin(request: Any) -> Exchange | None:
    if not exchange.in_call():
        return None
    return exchange.begin(request.method, request.url, request.headers, request.body)


def _head(reply: Reply) -> dict[str, Any]:
    headers = list(reply.headers.items())
    return {"status": reply.status, "reason": "OK", "headers": headers, "http_version": "HTTP/1.1"}


async def _one(body: bytes) -> AsyncIterator[bytes]:
    yield body


async def _nothing(consumed: bool) -> None: ...
