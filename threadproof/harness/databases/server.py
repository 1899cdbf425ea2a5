"""A running database server, wherever it came from."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from threadproof.errors import DatabaseError
from threadproof.harness.databases.connection import execute
from threadproof.harness.databases.storage import PRODUCTS, Address, Kind
from threadproof.harness.lifetime import Cleanup, uninterrupted

START_SECONDS = 180
SUPERUSERS: dict[Kind, str] = {"postgres": "postgres", "mysql": "root"}


@dataclass(frozen=True)
class DatabaseServer:
    address: Address
    version: str
    source: str  # "from conda-forge", "in a container (postgres:18)", "given by URL"

    @property
    def description(self) -> str:
        return f"{PRODUCTS[self.address.kind]} {self.version} {self.source}"

    def scratch_database(self, cleanup: Cleanup) -> Address:
        """A new, empty database, which is all that the harness ever touches on a server."""
        name = f"threadproof_{secrets.token_hex(6)}"
        charset = " CHARACTER SET utf8mb4" if self.address.kind == "mysql" else ""
        with uninterrupted():
            execute(self.address, f"CREATE DATABASE {name}{charset}")
            cleanup.callback(self._drop, name)
        return replace(self.address, name=name)

    def _drop(self, name: str) -> None:
        force = " WITH (FORCE)" if self.address.kind == "postgres" else ""
        try:
            execute(self.address, f"DROP DATABASE IF EXISTS {name}{force}")
        except DatabaseError as error:
            raise DatabaseError(f"the scratch database {name} was not dropped: {error}") from None


def ask_version(address: Address) -> str:
    query = "SHOW server_version" if address.kind == "postgres" else "SELECT version()"
    return str(execute(address, query)[0][0]).split()[0].removesuffix("-log")


@dataclass(frozen=True)
class Starting:
    """A server that has been launched. Several can start side by side before any is awaited."""

    addresses: list[Address]  # the first that answers is used
    source: str
    why_dead: Callable[[], str | None]

    def wait(self) -> DatabaseServer:
        failed = f"{PRODUCTS[self.addresses[0].kind]} {self.source} can't start"
        deadline = time.monotonic() + START_SECONDS
        while (reason := self.why_dead()) is None:
            for address in self.addresses:
                try:
                    return DatabaseServer(address, ask_version(address), self.source)
                except DatabaseError as error:
                    if time.monotonic() > deadline:
                        raise DatabaseError(f"{failed} in {START_SECONDS} s: {error}") from None
            time.sleep(0.1)
        raise DatabaseError(f"{failed}: {reason}")
