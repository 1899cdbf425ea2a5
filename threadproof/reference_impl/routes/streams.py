"""A response that is sent as it is made, and that notices when its client leaves."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from threadproof.reference_impl.refusals import Refusal

_UNBUFFERED = {"cache-control": "no-store, no-transform", "x-accel-buffering": "no"}


class Streamed(Response):
    """The status goes out with the first chunk, so a refusal until then is still a refusal."""

    def __init__(
        self,
        chunks: AsyncGenerator[bytes],
        media_type: str,
        headers: dict[str, str],
        on_disconnect: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._chunks = chunks
        self._on_disconnect = on_disconnect
        self.media_type = media_type
        self.status_code = 200
        self.init_headers({**_UNBUFFERED, **headers})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.current_task()
        assert sending

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            sending.cancel()

        watching = asyncio.create_task(watch())
        try:
            await self._send_all(send)
        except asyncio.CancelledError:
            if not watching.done():
                raise
            sending.uncancel()
            if self._on_disconnect:
                await self._on_disconnect()
        finally:
            watching.cancel()

    async def _send_all(self, send: Send) -> None:
        async with aclosing(self._chunks) as chunks:
            first = await anext(chunks, b"")
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": first, "more_body": True})
            try:
                async for chunk in chunks:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            except Refusal:
                return  # too late for a status: the cut connection tells the client to rejoin
        await send({"type": "http.response.body"})
