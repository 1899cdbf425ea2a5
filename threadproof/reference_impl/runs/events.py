"""A run's events, kept in order so that any number of readers can follow or rejoin."""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessageChunk, message_chunk_to_message

from threadproof.reference_impl import jsontext

HEARTBEAT = b": heartbeat\n\n"
_BYTES_PER_ENTRY = 150
_ENTRIES_PER_WRITE = 256


def frame(name: str, data: Any, event_id: int | None = None) -> bytes:
    numbered = b"" if event_id is None else b"id: %d\n" % event_id
    return b"event: %b\ndata: %b\n%b\n" % (name.encode(), jsontext.dump(data), numbered)


class _Partial(NamedTuple):
    """Sent as the whole message so far. Keeping those would take the square of its length."""

    name: str
    chunk: BaseMessageChunk


class EventLog:
    def __init__(self) -> None:
        self.size = 0
        self.closed = False
        self._entries: list[tuple[str | None, bytes | _Partial]] = []  # an event's id is its index
        self._readers: list[asyncio.Future[None]] = []

    def add(self, name: str, data: Any, mode: str | None = None) -> None:
        """An event without a mode goes to every reader."""
        encoded = frame(name, data, len(self._entries))
        self._append(mode, encoded, len(encoded))

    def add_partial(self, name: str, chunk: BaseMessageChunk) -> None:
        self._append("messages", _Partial(name, chunk), 1000)

    def _append(self, mode: str | None, entry: bytes | _Partial, size: int) -> None:
        self._entries.append((mode, entry))
        self.size += size + _BYTES_PER_ENTRY
        self._wake()

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _wake(self) -> None:
        for reader in self._readers:
            _resolve(reader)
        self._readers.clear()

    async def _changed(self, timeout: float) -> None:
        loop = asyncio.get_running_loop()
        self._readers.append(woken := loop.create_future())
        timer = loop.call_later(timeout, _resolve, woken)
        try:
            await woken
        finally:
            timer.cancel()

    async def read(
        self, after: int, modes: Collection[str] | None, heartbeat: float
    ) -> AsyncIterator[bytes]:
        position = 0
        messages: dict[str | None, Any] = {}
        clock = asyncio.get_running_loop().time
        last_sent = clock()
        while position < len(self._entries) or not self.closed:
            if position == len(self._entries):
                await self._changed(last_sent + heartbeat - clock())
            frames = []
            for mode, entry in self._entries[position : position + _ENTRIES_PER_WRITE]:
                wanted = position > after and (not mode or not modes or mode in modes)
                if isinstance(entry, _Partial):
                    earlier = messages.get(entry.chunk.id)
                    whole = earlier + entry.chunk if earlier else entry.chunk
                    messages[entry.chunk.id] = whole
                    if wanted:
                        frames.append(
                            frame(entry.name, [message_chunk_to_message(whole)], position)
                        )
                elif wanted:
                    frames.append(entry)
                position += 1
            if frames or clock() - last_sent >= heartbeat * 0.99:
                yield b"".join(frames) or HEARTBEAT
                last_sent = clock()


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
