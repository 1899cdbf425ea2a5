"""Reuses connections at a constant cost. httpx's own pool polls all of them for each request."""

import functools
from collections.abc import AsyncIterator, Callable

import httpx

_ssl_context = functools.cache(httpx.create_ssl_context)
# An idle connection is dropped before any server would, so no request meets a dead one.
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=0.9)


class Lanes(httpx.AsyncBaseTransport):
    """Each lane is a pool that serves one request at a time."""

    def __init__(self) -> None:
        self._all: list[httpx.AsyncHTTPTransport] = []
        self._free: list[httpx.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if not self._free:
            self._all.append(httpx.AsyncHTTPTransport(_ssl_context(), limits=_LIMITS))
            self._free.append(self._all[-1])
        lane = self._free.pop()
        response = await lane.handle_async_request(request)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, on_close=lambda: self._free.append(lane))
        return response

    async def aclose(self) -> None:
        for lane in self._all:
            await lane.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, on_close: Callable[[], None]) -> None:
        self._stream = stream
        self._on_close = on_close

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()
        self._on_close()
