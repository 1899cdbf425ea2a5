"""A reference that restarts in a moment, because it forks from a process that has its imports."""

import multiprocessing
import os
import socket
import time
from contextlib import suppress

from threadproof.reference_impl.serve import serve

_IMPORTS = [
    "pytest",
    "asyncpg",
    "aiomysql",
    "sqlalchemy.dialects.mysql",
    "sqlalchemy.dialects.postgresql",
    "langgraph.checkpoint.mysql.aio",
    "langgraph.checkpoint.postgres.aio",
    "langgraph.store.mysql.aio",
    "langgraph.store.postgres.aio",
    "threadproof.harness.probe_graph",
    "threadproof.reference_impl.serve",
]


def _serve(settings, log):
    with log.open("ab") as file:
        os.dup2(file.fileno(), 2)
    serve(settings)


class ForkedServer:
    def __init__(self, settings, log):
        self._forks = multiprocessing.get_context("forkserver")
        self._forks.set_forkserver_preload(_IMPORTS)
        self._arguments = settings, log
        self._address = settings.server.host, settings.server.port

    def start(self):
        self._process = self._forks.Process(target=_serve, args=self._arguments, daemon=True)
        self._process.start()
        while self._process.is_alive():
            with suppress(ConnectionError), socket.create_connection(self._address):
                return
            time.sleep(0.02)
        raise AssertionError(f"the server ended with code {self._process.exitcode}")

    def kill(self):
        self._process.kill()
        self._process.join()
