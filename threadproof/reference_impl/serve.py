"""Runs the server in this process, until a signal ends it."""

import asyncio
import gc
import logging
import os
import resource
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import FrameType

import uvicorn
import uvloop

from threadproof.errors import InputError
from threadproof.reference_impl import graphs, limits
from threadproof.reference_impl.app import create_app
from threadproof.reference_impl.service import Service, open_service
from threadproof.reference_impl.settings import ServerSettings, Settings

log = logging.getLogger("threadproof")


class _Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        self._service = service
        runs = service.settings.runs
        config = uvicorn.Config(
            create_app(service),
            http="httptools",
            ws="none",
            lifespan="off",
            interface="asgi3",
            access_log=False,  # paths hold the ids that guests chose
            log_level="warning",
            server_header=False,
            forwarded_allow_ips=service.settings.server.trusted_proxies,
            timeout_keep_alive=75,  # longer than a proxy's, which must be the one to hang up
            timeout_graceful_shutdown=round(runs.drain_seconds + 3),
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again before the stores are closed."""
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Together, because uvicorn waits for open streams, and those wait for their runs.
        await asyncio.gather(super().shutdown(sockets), self._service.drain())


def _bind(settings: ServerSettings) -> socket.socket:
    """Not listening yet, so that a client finds either a ready server or none."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port)[0]
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise InputError(f"Can't listen on {where}: {error.strerror}.") from None
    return listener


async def _serve(settings: Settings, graph: graphs.Graph, listener: socket.socket) -> None:
    # Blocking nodes and the savers share these threads, so there must always be one more.
    # They are started only as needed.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * limits.LIVE_RUNS))
    async with open_service(settings, graph) as service:
        server = _Server(service)
        gc.freeze()  # or every full collection would walk all that was imported
        gc.enable()
        log.info("Serving on http://%s:%d", settings.server.host, listener.getsockname()[1])
        await server.serve([listener])
    # Everything is saved and closed. A node that still blocks in its thread can't be stopped, and
    # Python would wait for it.
    leave = threading.Timer(2, os._exit, [0])
    leave.daemon = True
    leave.start()


def serve(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # each open stream is a file, and the usual soft limit is 1,024
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    graph = graphs.load(settings.server.graph)
    with _bind(settings.server) as listener:
        uvloop.run(_serve(settings, graph, listener))
