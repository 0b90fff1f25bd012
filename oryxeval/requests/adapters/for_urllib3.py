"""urllib3, which carries requests and boto3."""

import io
from collections.abc import Iterator
from functools import cache
from inspect import signature
from typing import Any

from oryxeval.requests import exchange
from oryxeval.requests.adapters.live import Tap
from oryxeval.requests.threads import Method, Patch


def patches(urllib3: Any) -> list[Patch]:
    def wrap(send: Method) -> Method:
        names = list(signature(send).parameters)[3:]

        def urlopen(pool: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
            if not exchange.in_call():
                return send(pool, method, url, *args, **options)
            options |= dict(zip(names, args, strict=False))
            headers = pool.headers if options.get("headers") is None else options["headers"]
            pairs = [(_text(name), _text(value)) for name, value in headers.items()]
            live = exchange.begin(method, _address(pool, url), pairs, _bytes(options.get("body")))
            if live is None:
                return send(pool, method, url, **options)
            preload = options.pop("preload_content", True)
            if reply := live.stored():
                return urllib3.HTTPResponse(
                    io.BytesIO(reply.body),
                    reply.headers,
                    reply.status,
                    version=11,
                    reason="OK",
                    preload_content=preload,
                    request_url=url,
                )
            if preload:
                options["release_conn"] = False  # reading the body, just below, releases it
            with live.sending():
                response = send(pool, method, url, preload_content=False, **options)
            response.__class__ = _tapped_class(response.__class__)
            response.tap = Tap(live, response.status, response.headers.items())
            if preload:
                response.read(cache_content=True)
            return response

        return urlopen

    return [(urllib3.HTTPConnectionPool, "urlopen", wrap)]


def _address(pool: Any, url: str) -> str:
    if not url.startswith("/"):  # through a proxy
        return url
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    port = "" if pool.port in (None, {"http": 80, "https": 443}[pool.scheme]) else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}{url}"


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _bytes(body: object) -> bytes | None:
    if isinstance(body, io.BytesIO):  # boto3 takes a file as invoke's body
        return body.getvalue()[body.tell() :]
    if isinstance(body, str):
        return body.encode()
    if isinstance(body, bytes | bytearray):
        return bytes(body)
    return b"" if body is None else None


@cache
def _tapped_class(base: Any) -> type:
    """A response that copies what is read from it. Its other ways to read all use these."""

    class TappedResponse(base):  # type: ignore[misc]
        tap: Tap

        def read(self, amt: int | None = None, decode_content: Any = None, **more: Any) -> Any:
            data = self._copy(super().read, amt, decode_content, **more)
            if amt is None or amt < 0:
                self.tap.end()
            return data

        def read1(self, amt: int | None = None, decode_content: Any = None) -> Any:
            return self._copy(super().read1, amt, decode_content)

        def read_chunked(self, amt: int | None = None, decode_content: Any = None) -> Any:
            chunks = super().read_chunked(amt, decode_content)
            return self.tap.copy(chunks, decoded=bool(decode_content))

        def stream(self, *args: Any, **options: Any) -> Iterator[bytes]:
            with self.tap.reading():
                yield from super().stream(*args, **options)
            self.tap.end()

        def close(self) -> None:
            super().close()
            self.tap.close()

        def _copy(self, read: Method, amt: int | None, decode: bool | None, **more: Any) -> Any:
            with self.tap.reading():
                data = read(amt, decode, **more)
            if data:
                self.tap.add(data, decoded=self.decode_content if decode is None else decode)
            elif amt != 0:
                self.tap.end()
            return data

    return TappedResponse
