"""httpx and httpx2, which carry the OpenAI, Anthropic, Google and Ollama SDKs.

Transports built on aiohttp, such as LiteLLM's, are seen by that adapter instead.
"""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from oryxeval.requests import exchange
from oryxeval.requests.adapters import pools
from oryxeval.requests.adapters.live import Tap
from oryxeval.requests.exchange import Exchange, Reply
from oryxeval.requests.threads import Method, Patch


def patches(httpx: Any) -> list[Patch]:
    def wrap(send: Method) -> Method:
        def handle_request(transport: Any, request: Any) -> Any:
            if not exchange.in_call() or (live := _begin(httpx, request)) is None:
                return send(transport, request)
            if reply := live.stored():
                return _replayed(httpx, reply)
            with live.sending():
                response = send(transport, request)
            return _tapped(httpx, live, response)

        return handle_request

    def wrap_async(send: Method) -> Method:
        async def handle_async_request(transport: Any, request: Any) -> Any:
            if not exchange.in_call():
                return await send(transport, request)
            transport = await pools.for_this_loop(transport)
            if (live := _begin(httpx, request)) is None:
                return await send(transport, request)
            if reply := await live.astored():
                return _replayed(httpx, reply)
            with live.sending():
                response = await send(transport, request)
            return _tapped(httpx, live, response)

        return handle_async_request

    return [
        (httpx.HTTPTransport, "handle_request", wrap),
        (httpx.AsyncHTTPTransport, "handle_async_request", wrap_async),
        (httpx.AsyncHTTPTransport, "aclose", _closing_pools),
        (httpx.AsyncHTTPTransport, "__aexit__", _closing_pools),
    ]


def _closing_pools(close: Method) -> Method:
    async def aclose(transport: Any, *args: Any, **kwargs: Any) -> None:
        await pools.close(transport)
        await close(transport, *args, **kwargs)

    return aclose


def _begin(httpx: Any, request: Any) -> Exchange | None:
    body = request.read() if isinstance(request.stream, httpx.ByteStream) else None
    return exchange.begin(request.method, str(request.url), request.headers.multi_items(), body)


def _replayed(httpx: Any, reply: Reply) -> Any:
    stream = httpx.ByteStream(reply.body)
    return httpx.Response(reply.status, headers=reply.headers, stream=stream)


def _tapped(httpx: Any, live: Exchange, response: Any) -> Any:
    if "network_stream" not in response.extensions:
        # respx or vcr answered. Kept, that would pass for the model's reply once the mock is gone.
        live.end(RuntimeError("the reply came from a mock, not from the network"))
        return response
    tap = Tap(live, response.status_code, response.headers.multi_items())
    response.stream = _stream_class(httpx)(response.stream, tap)
    return response


@cache
def _stream_class(httpx: Any) -> type:
    class TappedStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, stream: Any, tap: Tap) -> None:
            self._stream = stream
            self._tap = tap

        def __iter__(self) -> Iterator[bytes]:
            return self._tap.copy(self._stream)

        def __aiter__(self) -> AsyncIterator[bytes]:
            return self._tap.acopy(self._stream)

        def close(self) -> None:
            self._stream.close()
            self._tap.close()

        async def aclose(self) -> None:
            try:
                await self._stream.aclose()
            finally:
                self._tap.close()

    return TappedStream
