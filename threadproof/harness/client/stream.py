"""A run's event stream. Nothing is read until a check asks, so a check can be a slow reader."""

import math
import re
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Self

from threadproof.harness.client.connection import Answer, Connection
from threadproof.harness.client.reply import Json, parse_json
from threadproof.harness.sse import Event, Reader, token_of
from threadproof.harness.verdicts import NotObservable, Violation, expect

MAX_EVENTS = 100_000


def data_of(event: Event) -> Any:
    return parse_json(event.data, f"the event {event.name!r}") if event.data else None


def text_in(event: Event) -> str:
    """The visible text of the token in an event, if it has one."""
    try:
        token = token_of(event)
    except ValueError, RecursionError:
        raise Violation(f"JSON in the event {event.name!r}", repr(event.data)) from None
    return token.text if token else ""


class Stream:
    def __init__(self, connection: Connection, answer: Answer, seconds: float) -> None:
        self.reply = answer.reply  # has a body only if the request was refused
        self.started = answer.exchange.started
        self.first_token_at = math.inf
        self.uses_crlf = False
        self.events: list[Event] = []
        self.ended = not answer.reply.succeeded
        self._connection = connection
        self._answer = answer
        self._seconds = seconds
        self._reader = Reader()
        self._unread: deque[Event] = deque()

    async def until(self, wanted: Callable[[Event], object], what: str) -> Event:
        """Read on to the next event that is wanted."""
        async with self._connection.deadline(f"{what} on {self.reply.route}", self._seconds):
            while event := await self._next():
                if wanted(event):
                    return event
        raise Violation(f"{what} before the stream's end", self.summary())

    async def next_token(self) -> str:
        token = text_in(await self.until(text_in, "a token"))
        self.first_token_at = min(self.first_token_at, time.monotonic())
        return token

    async def finish(self) -> Self:
        """Read until the server closes the stream."""
        async with self._connection.deadline(f"the end of {self.reply.route}", self._seconds):
            while await self._next():
                pass
        return self

    async def until_end(self) -> None:
        """Read up to the moment at which a client takes the run to be over."""
        async with self._connection.deadline(f"the end of {self.reply.route}", self._seconds):
            while (event := await self._next()) and event.name != "end":
                pass

    async def sign_of_life(self, seconds: float) -> bytes:
        """The next bytes of any kind, comments included."""
        async with self._connection.deadline(f"a heartbeat on {self.reply.route}", seconds):
            return await self._receive()

    async def close(self) -> None:
        await self._answer.close()

    async def _next(self) -> Event | None:
        while not self._unread:
            if self.ended or not await self._receive():
                return None
        self.events.append(self._unread.popleft())
        expect(len(self.events) < MAX_EVENTS, "a stream that ends", f"{MAX_EVENTS} events")
        return self.events[-1]

    async def _receive(self) -> bytes:
        chunk = await self._answer.read()
        self.ended = not chunk
        self.uses_crlf |= b"\r\n" in chunk
        self._unread += self._reader.feed(chunk)
        return chunk

    @property
    def answer(self) -> str:
        """The tokens read so far, joined."""
        return "".join(map(text_in, self.events))

    @property
    def text(self) -> str:
        """Everything read so far, for looking for a word in."""
        return self.reply.text + b"\n".join(e.data for e in self.events).decode(errors="replace")

    def data(self, name: str) -> list[Any]:
        return [data_of(event) for event in self.events if event.name == name]

    @property
    def failed(self) -> bool:
        """Whether the stream says, in either of the ways in use, that its run failed."""
        return any(event.name == "error" for event in self.events) or self.status == "error"

    @property
    def status(self) -> Any:
        """The outcome that an `end` event states, if any."""
        return next((end.get("status") for end in self.data("end") if isinstance(end, Json)), None)

    async def run_id(self) -> str:
        if named := re.search(r"/runs/([^/?]+)", self.reply.headers.get("content-location", "")):
            return named[1]
        if not self.events:
            await self.until(bool, "a first event")
        for metadata in self.data("metadata"):
            if isinstance(metadata, Json) and "run_id" in metadata:
                return str(metadata["run_id"])
        raise NotObservable("neither the stream's headers nor its metadata name the run")

    def summary(self) -> str:
        last = [f"{e.name} {e.data[:300].decode(errors='replace')}" for e in self.events[-3:]]
        return f"{len(self.events)} events, ending with: {'; '.join(last)}" if last else "no event"
