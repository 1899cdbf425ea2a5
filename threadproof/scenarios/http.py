"""A keep-alive HTTP client that notes when bytes arrive.

Locust's own clients either stop the clock at the headers or buffer the body, so neither can time
a first token. This one never retries and never follows a redirect: both would hide a fault, and
the second could carry credentials to another origin.
"""

import errno
import socket
import ssl
from collections import deque
from collections.abc import Callable, Mapping
from select import POLLIN
from time import perf_counter
from urllib.parse import quote, urlsplit

import gevent
import httptools
from gevent import monkey

MAX_REPLY_BYTES = 64 * 2**20
_LARGE_BYTES = 2**18
_MAX_HELD_BYTES = 256 * 2**20  # by all large answers together
_READ_BYTES = 65536
_IDLE_SECONDS = 1.5  # below servers' keep-alive limits, so that a request never races a close
_OUR_LIMITS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # no fault of the server's
_poll = monkey.get_original("select", "poll")

Listener = Callable[[bytes, float], None]


class Failure(Exception):
    """An operation went wrong. `kind` is our own label; `detail` may quote the server."""

    def __init__(self, kind: str, detail: str, status: int | None = None) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind, self.detail, self.status = kind, detail, status


class Reply:
    """One answer. The `on_` methods are httptools' callbacks."""

    def __init__(self) -> None:
        self.status = self.size = 0
        self.chunks: list[bytes] = []
        self.ended = 0.0  # when its last byte came
        self.complete = False
        self.framed = False  # False: only the connection's end marks the body's end
        self.reusable = False
        self.parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() in (b"content-length", b"transfer-encoding"):
            self.framed = True

    def on_headers_complete(self) -> None:
        self.status = self.parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.complete = self.status >= 200
        self.reusable = self.parser.should_keep_alive()

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


def header_lines(headers: Mapping[str, str]) -> bytes:
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if any("\r" in line or "\n" in line for line in lines):
        raise Failure("bad-header", "a header holds a line break")
    return "".join(f"{line}\r\n" for line in lines).encode()


class Client:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._host = parts.hostname or ""
        self._address = (self._host, parts.port or (443 if self._tls else 80))
        self._prefix = quote(parts.path.rstrip("/"), safe="/%:@")
        self._host_line = b"Host: %b\r\n" % parts.netloc.rpartition("@")[2].encode("idna")
        self._idle: deque[tuple[socket.socket, float]] = deque()
        self._large: set[Reply] = set()

    def request(
        self,
        method: str,
        path: str,
        headers: bytes,
        body: bytes,
        timeout: float,
        listener: Listener | None = None,
    ) -> Reply:
        """A 2xx reply, or a Failure. A listener gets the body as it comes, with the time."""
        message = b"%b HTTP/1.1\r\n%b%bContent-Length: %d\r\n\r\n%b" % (
            f"{method} {self._prefix}{path}".encode(),
            self._host_line,
            headers,
            len(body),
            body,
        )
        reply, connection = Reply(), None
        try:
            with gevent.Timeout(timeout, TimeoutError):
                connection = self._take() or self._connect()
                connection.sendall(message)
                self._read(connection, reply, listener)
            if reply.reusable:
                self._idle.append((connection, reply.ended))
                connection = None
        except TimeoutError:
            raise Failure("timeout", f"{method} {path} took over {timeout:g} s") from None
        except OSError as error:
            if error.errno in _OUR_LIMITS:
                raise
            raise Failure("connection", f"{method} {path}: {error}") from None
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise Failure("bad-http", f"{method} {path}: {error}") from None
        finally:
            self._large.discard(reply)
            del reply.parser  # a cycle, which would leave large bodies to the collector
            if connection:
                connection.close()
        if not 200 <= reply.status < 300:
            said = reply.body[:4000].decode(errors="replace")
            detail = f"{method} {path} gave {reply.status}: {said}"
            raise Failure(f"http-{reply.status}", detail, reply.status)
        return reply

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    def _take(self) -> socket.socket | None:
        too_old = perf_counter() - _IDLE_SECONDS
        while self._idle and self._idle[0][1] < too_old:
            self._idle.popleft()[0].close()
        while self._idle:
            connection = self._idle.pop()[0]
            closed = _poll()
            closed.register(connection, POLLIN)
            if not closed.poll(0):
                return connection
            connection.close()
        return None

    def _connect(self) -> socket.socket:
        connection = socket.create_connection(self._address)
        self._address = connection.getpeername()[:2]  # spares later connections the look-up
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            return self._tls.wrap_socket(connection, server_hostname=self._host)
        return connection

    def _read(self, connection: socket.socket, reply: Reply, listener: Listener | None) -> None:
        while not reply.complete:
            data = connection.recv(_READ_BYTES)
            reply.ended = perf_counter()
            if not data:
                if reply.framed or reply.status < 200:
                    raise ConnectionError("the server hung up before its answer had ended")
                return
            reply.size += len(data)
            if reply.size > _LARGE_BYTES:
                self._admit_large(reply)
            reply.parser.feed_data(data)
            if listener and reply.chunks and reply.status < 300:
                listener(reply.body, reply.ended)
                reply.chunks.clear()
            if len(data) == _READ_BYTES:
                gevent.sleep(0)  # a flood never blocks, and would starve every other request

    def _admit_large(self, reply: Reply) -> None:
        if reply.size > MAX_REPLY_BYTES:
            raise Failure("too-large", f"an answer of more than {MAX_REPLY_BYTES} bytes")
        self._large.add(reply)
        sizes = [each.size for each in self._large]
        if sum(sizes) > _MAX_HELD_BYTES and reply.size < max(sizes):  # the largest may yet end
            raise OSError(errno.ENOMEM, "too many large answers at once")
