"""The thread API as one user calls it. Every thread that the user makes is removed afterwards."""

import asyncio
import json
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from threadproof.harness.client.connection import Connection, Routes, judged, route_of
from threadproof.harness.client.reply import Json, Reply, as_object, as_objects
from threadproof.harness.client.stream import Stream
from threadproof.harness.client.trace import Exchange
from threadproof.harness.script import Script
from threadproof.harness.sse import text_of
from threadproof.harness.target import Target
from threadproof.harness.verdicts import (
    NotObservable,
    Unsupported,
    Violation,
    expect,
    expect_equal,
    together,
)

MARK = "threadproof"  # a metadata key on every thread made here; its value is the check's tag
LIVE = ("pending", "running")
RUN_ROUTES = ("/runs/stream", "/runs", "/runs/wait")
BRIEF = Script(tokens=3)
# Runs until it is cancelled, yet ends by itself if the harness is killed first.
ENDLESS = Script(tokens=1200, pace=0.1)
REAL_MODEL_PATIENCE = 4  # times the target's timeout, for a run whose length no script sets


def new_id() -> str:
    return str(uuid.uuid4())


def without_nulls(body: Mapping[str, Any]) -> dict[str, Any]:
    """Checks leave a default option out by passing None for it."""
    return {key: value for key, value in body.items() if value is not None}


def path_of(thread: str | None, rest: str = "") -> str:
    return rest if thread is None else f"/threads/{quote(thread, safe='')}{rest}"


def messages_in(state: Json) -> list[Json]:
    values = as_object(state.get("values") or Json(), "the state's values")
    return as_objects(values.get("messages") or [], "the state's messages")


def texts_in(state: Json) -> list[str]:
    return [text_of(message) for message in messages_in(state)]


class User(Connection):
    def __init__(
        self,
        name: str,
        url: str,
        credentials: Mapping[str, str],
        target: Target,
        tag: str,
        trace: list[Exchange],
        routes: Routes,
    ) -> None:
        super().__init__(name, url, credentials, target.timeout, trace, routes)
        self.target = target
        self.scope = {MARK: tag}  # as a filter, it finds this check's threads and no others
        self.made: set[str] = set()
        self._making: set[asyncio.Task[Reply]] = set()

    async def make(self, path: str, body: Mapping[str, Any] | None) -> Reply:
        """POST a request that may make a thread, and note that thread for removal."""

        async def post() -> Reply:
            if body and isinstance(named := body.get("thread_id"), str):
                self.made.add(named)
            reply = await self.request("POST", path, body)
            if reply.succeeded:
                made = reply.object()["thread_id"]
                expect(made and isinstance(made, str), "a thread id that is a string", made)
                self.made.add(made)
            return reply

        # Shielded, because only the answer can tell which id the server chose.
        task = asyncio.create_task(post())
        self._making.add(task)
        return await asyncio.shield(task)

    async def try_create(
        self, id: str | None = None, metadata: Mapping[str, Any] | None = None, **options: Any
    ) -> Reply:
        body = {"thread_id": id or new_id(), "metadata": {**self.scope, **(metadata or {})}}
        return await self.make("/threads", body | options)

    async def create_thread(
        self, id: str | None = None, metadata: Mapping[str, Any] | None = None, **options: Any
    ) -> str:
        reply = await self.try_create(id, metadata, **options)
        return str((reply.accepted() if options else reply.ok()).object()["thread_id"])

    async def get(self, thread: str) -> Json:
        return (await self.request("GET", path_of(thread))).ok().object()

    async def patch(self, thread: str, metadata: Mapping[str, Any]) -> Reply:
        return (await self.request("PATCH", path_of(thread), {"metadata": metadata})).offered()

    async def delete(self, thread: str) -> Reply:
        return (await self.request("DELETE", path_of(thread))).offered()

    async def copy(self, thread: str) -> str:
        return str(
            (await self.make(path_of(thread, "/copy"), None)).offered().object()["thread_id"]
        )

    async def search(self, metadata: Mapping[str, Any] | None = None, **options: Any) -> list[Json]:
        """Search among this check's threads."""
        body = {"metadata": {**self.scope, **(metadata or {})}, "limit": 100, **options}
        reply = await self.request("POST", "/threads/search", without_nulls(body))
        return (reply.accepted() if metadata or options else reply.offered()).objects()

    async def found(self, metadata: Mapping[str, Any] | None = None, **options: Any) -> list[str]:
        return [str(thread["thread_id"]) for thread in await self.search(metadata, **options)]

    async def count(self, metadata: Mapping[str, Any] | None = None, **options: Any) -> int:
        body = {"metadata": {**self.scope, **(metadata or {})}, **options}
        answer = (await self.request("POST", "/threads/count", body)).accepted().json()
        count = answer["count"] if isinstance(answer, Json) else answer
        expect(type(count) is int, "a count that is an integer", answer)
        return int(count)

    async def expect_count(
        self, wanted: int, metadata: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        """For checks whose subject is not count, and which hold on a server that has none."""
        with suppress(Unsupported):
            expect_equal(await self.count(metadata, **options), wanted, "the count")

    async def state(self, thread: str) -> Json:
        return (await self.request("GET", path_of(thread, "/state"))).ok().object()

    async def state_text(self, thread: str) -> str:
        return json.dumps(await self.state(thread))

    async def texts(self, thread: str) -> list[str]:
        """The text of each message in the thread's state."""
        return texts_in(await self.state(thread))

    async def write_state(self, thread: str, values: Mapping[str, Any], **options: Any) -> Reply:
        body = {"values": values, **options}
        return (await self.request("POST", path_of(thread, "/state"), body)).accepted()

    async def history(self, thread: str, **options: Any) -> list[Json]:
        reply = await self.request("POST", path_of(thread, "/history"), {"limit": 100, **options})
        return (reply.accepted() if options else reply.offered()).objects()

    def run_body(
        self, text: str = "hello", script: Script | None = None, **options: Any
    ) -> dict[str, Any]:
        """A request for one turn. A check that passes a script needs a model that obeys it."""
        if script and not self.target.scripted:
            raise NotObservable("this needs the probe graph or the scripted model")
        message = (script or BRIEF).message(text) if self.target.scripted else text
        body = {
            "assistant_id": self.target.assistant,
            "input": self.target.input(message),
        } | options
        return without_nulls(body)

    def patience(self, script: Script | None = None) -> float:
        """How long to wait for a run."""
        if not self.target.scripted:
            return self.timeout * REAL_MODEL_PATIENCE
        if script is None or script.tokens == ENDLESS.tokens:
            return self.timeout
        return self.timeout + script.delay + script.block + script.pace * script.tokens

    async def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Stream:
        """Open an event stream. A refusal is in its `reply`."""
        async with self.deadline(route_of(method, path), timeout):
            answer = await self.begin(method, path, body, headers)
            if not answer.reply.succeeded:
                judged(await answer.read_all())
        return Stream(self, answer, timeout or self.patience())

    async def try_stream(
        self, thread: str | None, text: str = "hello", script: Script | None = None, **options: Any
    ) -> Stream:
        modes = {"stream_mode": ["messages-tuple", "values"]}
        body = self.run_body(text, script, **modes | options)
        path = path_of(thread, "/runs/stream")
        return await self.open("POST", path, body, timeout=self.patience(script))

    async def stream(
        self, thread: str | None, text: str = "hello", script: Script | None = None, **options: Any
    ) -> Stream:
        """Start a streamed run, and return when its headers have come."""
        stream = await self.try_stream(thread, text, script, **options)
        (stream.reply.accepted if options or thread is None else stream.reply.ok)()
        return stream

    async def chat(
        self, thread: str | None, text: str = "hello", script: Script | None = None, **options: Any
    ) -> Stream:
        """One whole turn, which must succeed."""
        stream = await (await self.stream(thread, text, script, **options)).finish()
        expect(stream.events and not stream.failed, "a run that succeeds", stream.summary())
        return stream

    async def occupy(self, thread: str | None, text: str = "hello", **options: Any) -> Stream:
        """Start a run that goes on until it is stopped, and return at its first token."""
        stream = await self.stream(thread, text, ENDLESS, **options)
        await stream.next_token()
        return stream

    async def start(
        self, thread: str, text: str = "hello", script: Script | None = None, **options: Any
    ) -> str:
        """Start a background run, and give its id."""
        body = self.run_body(text, script, **options)
        reply = await self.request("POST", path_of(thread, "/runs"), body)
        return str(reply.accepted().object()["run_id"])

    async def wait(
        self, thread: str | None, text: str = "hello", script: Script | None = None, **options: Any
    ) -> Reply:
        body = self.run_body(text, script, **options)
        path = path_of(thread, "/runs/wait")
        return (await self.request("POST", path, body, timeout=self.patience(script))).accepted()

    async def turn_by(
        self,
        route: str,
        thread: str,
        text: str = "hello",
        script: Script | None = None,
        **options: Any,
    ) -> None:
        """One whole turn by any of RUN_ROUTES."""
        if route == "/runs":
            await self.outcome(thread, await self.start(thread, text, script, **options))
        else:
            await (self.wait if route == "/runs/wait" else self.chat)(
                thread, text, script, **options
            )

    async def join(self, thread: str, run: str) -> Reply:
        path = path_of(thread, f"/runs/{run}/join")
        return (await self.request("GET", path, timeout=self.patience())).offered()

    async def rejoin(self, thread: str, run: str, after: str | None = None) -> Stream:
        headers = {} if after is None else {"Last-Event-ID": after}
        return await self.open("GET", path_of(thread, f"/runs/{run}/stream"), headers=headers)

    async def run(self, thread: str, run: str) -> Json:
        return (await self.request("GET", path_of(thread, f"/runs/{run}"))).offered().object()

    async def runs(self, thread: str, query: str = "limit=100") -> list[Json]:
        return (await self.request("GET", path_of(thread, f"/runs?{query}"))).accepted().objects()

    async def cancel(self, thread: str, run: str, query: str = "wait=0") -> Reply:
        path = path_of(thread, f"/runs/{run}/cancel?{query}")
        return (await self.request("POST", path)).accepted()

    async def outcome(self, thread: str, run: str) -> str:
        """A run's status, once it is final."""
        record = await self.eventually(
            lambda: self.run(thread, run), lambda seen: seen["status"] not in LIVE, "the run to end"
        )
        return str(record["status"])

    async def eventually[T](
        self,
        read: Callable[[], Awaitable[T]],
        holds: Callable[[T], object],
        expected: str,
        seconds: float | None = None,
    ) -> T:
        """Poll for something that a correct server may do a moment after it answers."""
        seconds = seconds or self.patience()
        deadline, pause = time.monotonic() + seconds, 0.01
        while not holds(seen := await read()):
            expect(time.monotonic() < deadline, f"{expected} within {seconds:g} s", seen)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 1)
        return seen

    async def clean_up(self) -> list[str]:
        """Remove this user's threads, and give the ids of those that would not go."""
        await asyncio.gather(*self._making, return_exceptions=True)
        await self.hang_up()
        waiting, left = list(self.made), []
        runs_asked = " ".join(e.url for e in self._trace if e.method == "POST" and "/runs" in e.url)

        async def work() -> None:
            while waiting:
                thread = waiting.pop()
                try:
                    await self._remove(thread, has_run=f"{thread}/runs" in runs_asked)
                except Violation, NotObservable:
                    left.append(thread)
                self.made.discard(thread)

        await together(*(work() for _ in range(4)))
        return left

    async def _remove(self, thread: str, has_run: bool) -> None:
        # Some servers refuse to delete a busy thread, and others would leave its run going.
        if has_run:
            with suppress(Violation):
                listed = await self.send("GET", path_of(thread, "/runs?limit=100"))
                for run in listed.objects() if listed.succeeded else []:
                    if run["status"] in LIVE:
                        await self.send("POST", path_of(thread, f"/runs/{run['run_id']}/cancel"))
        reply = await self.eventually(
            lambda: self.send("DELETE", path_of(thread)),
            lambda reply: reply.status not in (409, 429),
            "the thread to be deleted",
        )
        if not reply.succeeded and reply.status not in (403, 404):
            after = await self.send("GET", path_of(thread))
            expect(after.status in (400, 403, 404, 410, 422), "the thread to be gone", str(after))
