"""A TCP relay between a server and its database, which counts traffic and can disturb it.

Each direction of a connection has a blocking thread. An event loop's timers are too coarse for a
delay of one millisecond.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

from threadproof.harness.lifetime import LOOPBACK


@dataclass
class Traffic:
    connections: int = 0  # opened, or tried while the database was down
    round_trips: int = 0  # times that the server spoke first, or after the database had
    bytes_from_database: int = 0

    def __sub__(self, earlier: Traffic) -> Traffic:
        return Traffic(**{name: now - vars(earlier)[name] for name, now in vars(self).items()})


@dataclass(eq=False)
class _Link:
    server: socket.socket
    database: socket.socket
    awaiting_answer: bool = False
    silenced: bool = False
    ended: bool = False


class Tap:
    """Listens on loopback at `port`. Every method returns at once, from any thread."""

    def __init__(self, host: str, port: int, *, delay: float = 0.0) -> None:
        self.delay = delay  # seconds added to each round trip
        self._database = host, port
        self._listener = socket.create_server((LOOPBACK, 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        self._changed = threading.Condition()
        self._traffic = Traffic()
        self._links: set[_Link] = set()
        self._overheard: dict[object, bytearray] = {}
        self._stalled = self._down = self._closed = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        socket.create_connection((LOOPBACK, self.port)).close()  # wakes accept() on any system
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def traffic(self) -> Traffic:
        """Totals so far. Subtract two readings to get what lay between them."""
        with self._changed:
            return replace(self._traffic)

    @property
    def open_connections(self) -> int:
        return len(self._links)

    def cut(self) -> None:
        """Close every open connection. New ones succeed."""
        with self._changed:
            for link in self._links:
                self._end(link)

    def silence(self) -> None:
        """Drop all that the open connections carry from now on, as a firewall that forgot them."""
        with self._changed:
            for link in self._links:
                link.silenced = True

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Hold all traffic, on old and new connections, and deliver it afterwards."""
        self._stalled = True
        try:
            yield
        finally:
            with self._changed:
                self._stalled = False
                self._changed.notify_all()

    @contextmanager
    def down(self) -> Iterator[None]:
        """Close every connection, and each new one as it arrives."""
        self._down = True
        try:
            self.cut()
            yield
        finally:
            self._down = False

    @contextmanager
    def overhearing(self) -> Iterator[bytearray]:
        """Collect what the server sends to the database, even if it deletes that again."""
        key = object()
        with self._changed:
            heard = self._overheard[key] = bytearray()
        try:
            yield heard
        finally:
            with self._changed:
                del self._overheard[key]

    def _accept(self) -> None:
        while not self._closed:
            with suppress(ConnectionError):
                server, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[server], daemon=True).start()

    def _serve(self, server: socket.socket) -> None:
        with suppress(OSError), server:
            with self._changed:
                self._traffic.connections += 1
            if self._down or self._closed:
                return
            with socket.create_connection(self._database, timeout=10) as database:
                database.settimeout(None)
                for end in (server, database):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                link = _Link(server, database)
                with self._changed:
                    if self._down or self._closed:
                        return
                    self._links.add(link)
                answers = threading.Thread(target=self._relay, args=[link, False], daemon=True)
                answers.start()
                self._relay(link, True)
                answers.join()
                with self._changed:
                    self._links.remove(link)

    def _relay(self, link: _Link, asking: bool) -> None:
        source, sink = (link.server, link.database) if asking else (link.database, link.server)
        with suppress(OSError):
            while data := source.recv(65_536):
                with self._changed:
                    begins_round_trip = self._count(link, data, asking)
                    self._changed.wait_for(lambda: not self._stalled or link.ended)
                if begins_round_trip and self.delay:
                    time.sleep(self.delay)
                if not link.silenced:
                    sink.sendall(data)
        with self._changed:
            # A silenced server is not even told that the database has hung up.
            if asking or not link.silenced:
                self._end(link)

    def _count(self, link: _Link, data: bytes, asking: bool) -> bool:
        begins_round_trip = asking and not link.awaiting_answer
        link.awaiting_answer = asking
        self._traffic.round_trips += begins_round_trip
        if asking:
            for heard in self._overheard.values():
                heard += data
        else:
            self._traffic.bytes_from_database += len(data)
        return begins_round_trip

    def _end(self, link: _Link) -> None:
        link.ended = True
        for end in (link.server, link.database):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._changed.notify_all()
