"""One caller's HTTP connection: bounded in time and size, traced, and held to one origin."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from threadproof.harness.client.reply import Reply
from threadproof.harness.client.trace import Exchange
from threadproof.harness.client.transport import Lanes
from threadproof.harness.verdicts import NotObservable, Violation, expect

MAX_ANSWER_BYTES = 32 * 2**20
MAX_REDIRECTS = 3
# A route that hangs would otherwise cost every later clause a whole timeout.
HANGS_BEFORE_GIVING_UP = 2
SECONDS_AFTER_GIVING_UP = 1.0

_ID = re.compile(
    r"(/(?:threads|runs|state|assistants))/"
    r"(?!(?:search|count|prune|stream|wait|cancel|batch|checkpoint)(?:/|$))[^/]+"
)


@dataclass
class Routes:
    """What earlier checks have learnt of a server's routes."""

    working: set[str] = field(default_factory=set)
    hangs: Counter[str] = field(default_factory=Counter)


class Answer:
    """A response whose headers have come and whose body is read on demand."""

    def __init__(self, reply: Reply, response: httpx.Response, exchange: Exchange) -> None:
        self.reply = reply
        self.exchange = exchange
        self._response = response
        self._chunks = response.aiter_bytes()
        self._size = 0

    async def read(self) -> bytes:
        """The next bytes to arrive; none at the end."""
        chunk = b"" if self._response.is_closed else await anext(self._chunks, b"")
        self._size += len(chunk)
        self.exchange.keep(chunk)
        expect(
            self._size <= MAX_ANSWER_BYTES,
            f"an answer of bounded size from {self.reply.route}",
            f"more than {MAX_ANSWER_BYTES // 2**20} MiB",
        )
        # After a crash, servers often drop the connection unannounced, so it is not used again.
        if not chunk or self.reply.status >= 500:
            await self.close()
        return chunk

    async def read_all(self) -> Reply:
        chunks = []
        while chunk := await self.read():
            chunks.append(chunk)
        self.reply.body = b"".join(chunks)
        return self.reply

    async def close(self) -> None:
        self.exchange.ended = self.exchange.ended or time.monotonic()
        await self._response.aclose()


class Connection:
    def __init__(
        self,
        name: str,
        url: str,
        credentials: Mapping[str, str],
        timeout: float,
        trace: list[Exchange],
        routes: Routes,
    ) -> None:
        self.name = name
        self.url = url.rstrip("/")
        self.credentials = dict(credentials)
        self.timeout = timeout
        self._trace = trace
        self._routes = routes
        self._answers: set[Answer] = set()
        self.http = httpx.AsyncClient(
            headers={"Accept-Encoding": "gzip", **self.credentials},
            timeout=None,
            trust_env=False,
            transport=Lanes(),
        )

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Reply:
        """Make a request and give its answer, whatever the status."""
        async with self.deadline(route_of(method, path), timeout):
            answer = await self.begin(method, path, body, headers)
            try:
                return await answer.read_all()
            finally:
                self._answers.discard(answer)
                await answer.close()

    async def request(self, method: str, path: str, body: Any = None, **options: Any) -> Reply:
        """As `send`, for valid input: a 5xx is a failure."""
        return judged(await self.send(method, path, body, **options))

    async def begin(
        self, method: str, path: str, body: Any, headers: Mapping[str, str] | None
    ) -> Answer:
        text = None if body is None else json.dumps(body)
        sent = {**({} if text is None else {"Content-Type": "application/json"}), **(headers or {})}
        request = self.http.build_request(method, self.url + path, content=text, headers=sent)
        credentials = [*self.credentials] or (["Cookie"] if "cookie" in request.headers else [])
        exchange = Exchange(self.name, method, str(request.url), credentials, sent, text)
        self._trace.append(exchange)
        response = await self._follow(request)
        exchange.status = response.status_code
        route = route_of(method, path)
        known = route in self._routes.working
        if response.is_success:
            self._routes.working.add(route)
        reply = Reply(route, response.status_code, response.headers, b"", known)
        answer = Answer(reply, response, exchange)
        self._answers.add(answer)
        # One layer of gzip grows a thousandfold at most. Each further layer would multiply that.
        encoding = response.headers.get("content-encoding", "identity").lower()
        expect(encoding in ("identity", "gzip", "deflate"), "an answer compressed once", encoding)
        return answer

    async def _follow(self, request: httpx.Request) -> httpx.Response:
        for _ in range(MAX_REDIRECTS):
            response = await self.http.send(request, stream=True)
            if response.next_request is None:
                return response
            await response.aclose()
            moved = response.next_request.url
            same_origin = (moved.scheme, moved.netloc) == (request.url.scheme, request.url.netloc)
            expect(same_origin, "an answer from the target itself", f"a redirect to {moved}")
            request = response.next_request
        raise Violation("an answer", f"{MAX_REDIRECTS} redirects in a row")

    @asynccontextmanager
    async def deadline(self, awaited: str, seconds: float | None = None) -> AsyncIterator[None]:
        """Turn a hang or a broken connection into a verdict."""
        given_up = self._routes.hangs[awaited] >= HANGS_BEFORE_GIVING_UP
        seconds = SECONDS_AFTER_GIVING_UP if given_up else seconds or self.timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            if given_up:
                raise NotObservable(f"{awaited} keeps hanging, as earlier clauses show") from None
            self._routes.hangs[awaited] += 1
            raise Violation(f"{awaited} within {seconds:g} s", "still waiting") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Violation(f"{awaited} to complete", f"{type(error).__name__}: {error}") from None

    @asynccontextmanager
    async def listening(self, seconds: float | None = None) -> AsyncIterator[asyncio.Timeout]:
        """As `deadline`, for checks of what an answer shows: running out of time is no fault."""
        try:
            with suppress(TimeoutError, httpx.RemoteProtocolError, httpx.ReadError):
                async with asyncio.timeout(seconds or self.timeout) as limit:
                    yield limit
        except httpx.HTTPError as error:
            raise Violation("an answer", repr(error)) from None

    async def hang_up(self) -> None:
        """Drop every stream that is still open."""
        while self._answers:
            await self._answers.pop().close()


def route_of(method: str, path: str) -> str:
    return f"{method} " + _ID.sub(r"\1/{id}", path.partition("?")[0])


def judged(reply: Reply) -> Reply:
    if reply.status == 429:
        raise NotObservable(f"the server limits the rate of {reply.route}")
    expect(reply.status < 500 or reply.status == 501, f"no 5xx from {reply.route}", str(reply))
    return reply
