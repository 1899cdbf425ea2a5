"""Chooses where each database server comes from."""

import os

from threadproof.errors import DatabaseError, InputError
from threadproof.harness.databases import binaries
from threadproof.harness.databases.server import DatabaseServer, Starting, ask_version
from threadproof.harness.databases.storage import DEFAULT_VERSIONS, PRODUCTS, Address, Wanted
from threadproof.harness.lifetime import Cleanup


def start_servers(cleanup: Cleanup, *wanted: Wanted) -> list[DatabaseServer]:
    """One server for each that is wanted, started side by side and removed by `cleanup`."""
    launched = [_given(one) or _launch(cleanup, one) for one in wanted]
    return [server.wait() if isinstance(server, Starting) else server for server in launched]


def _given(wanted: Wanted) -> DatabaseServer | None:
    variable, product = f"THREADPROOF_{wanted.kind.upper()}_URL", PRODUCTS[wanted.kind]
    address = wanted.given
    if address is None:
        if not (url := os.environ.get(variable)):
            return None
        try:
            address = Address.parse(url)
        except InputError as error:
            raise InputError(f"{variable}: {error}") from None
        if address.kind != wanted.kind:
            raise InputError(f"{variable} must be the URL of a {product} server")
    version = ask_version(address)
    if wanted.version and not f"{version.partition('-')[0]}.".startswith(f"{wanted.version}."):
        raise DatabaseError(
            f"{product} {wanted.version} was asked for, but {variable} leads to version {version}"
        )
    return DatabaseServer(address, version, "given by URL")


def _launch(cleanup: Cleanup, wanted: Wanted) -> Starting:
    version = wanted.version or DEFAULT_VERSIONS[wanted.kind]
    provider = os.environ.get("THREADPROOF_DB_PROVIDER") or "auto"
    if provider not in ("auto", "containers", "conda"):
        raise InputError(
            f"THREADPROOF_DB_PROVIDER must be auto, containers or conda, not {provider!r}"
        )
    if provider != "conda":
        from threadproof.harness.databases import containers  # slow to import

        if containers.engine_answers():
            return containers.launch(cleanup, wanted.kind, version)
        if provider == "containers":
            raise DatabaseError(
                f"{PRODUCTS[wanted.kind]} can't start: THREADPROOF_DB_PROVIDER asks for "
                "containers, but no container engine answers on this machine"
            )
    return binaries.launch(cleanup, wanted.kind, version)
