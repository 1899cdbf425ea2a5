"""A proxy whose behaviour a test can swap. Broken servers and other dialects are built on it."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager, suppress
from copy import copy
from urllib.parse import parse_qsl, unquote, urlencode

import httpx
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from threadproof.harness.client.connection import route_of
from threadproof.harness.sse import Event, Reader

HOP_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "date", "server"}
CREDENTIALS = ("authorization", "x-api-key", "cookie")


class Answer:
    """What goes back: `body` is JSON data or bytes, and `chunks` a stream's bytes."""

    def __init__(self, status=200, body=None, headers=None, chunks=None):
        self.status, self.body, self.chunks = status, body, chunks
        self.headers = {"content-type": "application/json"} if headers is None else headers

    @property
    def ok(self):
        return self.status < 300

    def events(self, change, newline="\n", heartbeats=False):
        """Pass a stream's events through `change`, an async generator over them."""

        async def parsed(chunks):
            reader = Reader()
            async for chunk in chunks:
                comments = reader.comments
                for event in reader.feed(chunk):
                    yield event
                if heartbeats and reader.comments > comments:
                    yield Event("heartbeat", b"{}")

        async def written(events):
            async for event in events:
                lines = [f"event: {event.name}", f"data: {event.data.decode()}"]
                lines += [f"id: {event.id}"] if event.id else []
                yield newline.join([*lines, "", ""]).encode()

        if self.chunks:
            self.chunks = written(change(parsed(self.chunks)))
        return self

    def response(self):
        if self.chunks:
            return StreamingResponse(self.chunks, self.status, self.headers)
        is_raw = self.body is None or isinstance(self.body, bytes)
        return Response(self.body if is_raw else json.dumps(self.body), self.status, self.headers)


def refusal(status):
    return Answer(status, {"detail": "refused"})


class Call:
    """A request on its way to the real server. Change `path`, `query`, `headers` or `body`."""

    def __init__(self, proxy, request, raw):
        self.proxy = proxy
        self.memory = proxy.memory  # a dict that lasts as long as the behaviour
        self.method = request.method
        self.path = request.scope["raw_path"].decode()
        self.query = dict(parse_qsl(request.url.query))
        self.headers = {k: v for k, v in request.headers.items() if k not in HOP_HEADERS}
        self.body = raw or None
        with suppress(ValueError):
            self.body = json.loads(raw)
        self.route = route_of(self.method, self.path)
        self.user = {name: self.headers[name] for name in CREDENTIALS if name in self.headers}
        self.opened = []

    @property
    def thread(self):
        """The thread id in the path."""
        return unquote(self.path.split("/")[2]) if " /threads/{id}" in self.route else None

    async def forward(self):
        is_raw = self.body is None or isinstance(self.body, bytes)
        request = httpx.Request(
            self.method,
            self.proxy.upstream + self.path + (f"?{urlencode(self.query)}" if self.query else ""),
            headers=self.headers,
            content=self.body if is_raw else json.dumps(self.body),
        )
        response = await self.proxy.transport.handle_async_request(request)
        self.opened.append(response)
        headers = {k: v for k, v in response.headers.items() if k not in HOP_HEADERS}
        if "event-stream" in headers.get("content-type", ""):
            return Answer(response.status_code, None, headers, response.aiter_raw())
        body = await response.aread() or None
        if body and "json" in headers.get("content-type", ""):
            body = json.loads(body)
        return Answer(response.status_code, body, headers)

    async def ask(self, method, path, body=None, user=None):
        """A request of the proxy's own, as this caller or with another's `user` headers."""
        other = copy(self)
        other.method, other.path, other.query, other.body = method, path, {}, body
        other.headers = {"content-type": "application/json", **(user or self.user)}
        return await other.forward()


class Proxy:
    def __init__(self, upstream, url):
        self.upstream, self.url = upstream, url
        self.transport = httpx.AsyncHTTPTransport(
            limits=httpx.Limits(
                max_connections=None, max_keepalive_connections=12, keepalive_expiry=0.9
            )
        )
        self.behave(Call.forward)

    def behave(self, behaviour):
        """From now on, `await behaviour(call)` gives each request's Answer."""
        self.behaviour, self.memory, self.errors = behaviour, {}, []

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            call = Call(self, request, await request.body())
            errors = self.errors
            try:
                await (await self.behaviour(call)).response()(scope, receive, send)
            except Exception as error:
                # A bug in a fault would otherwise show as a 500, which fails any clause.
                errors.append(error)
                raise
            finally:
                for response in call.opened:
                    await response.aclose()


@contextmanager
def proxy_for(upstream):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        proxy = Proxy(upstream, f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = uvicorn.Config(
            proxy, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)

        async def serve():
            async with proxy.transport:
                await server.serve([listener])

        thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        thread.start()
        try:
            yield proxy
        finally:
            server.should_exit = True
            thread.join()
