"""Database servers in containers, through testcontainers."""

import os
import secrets
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import docker
from docker.errors import DockerException, ImageNotFound
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import get_docker_host
from testcontainers.core.utils import inside_container

from threadproof.errors import DatabaseError
from threadproof.harness.databases.server import SUPERUSERS, Starting
from threadproof.harness.databases.storage import PORTS, PRODUCTS, Address, Kind
from threadproof.harness.lifetime import LOOPBACK, Cleanup, if_orphaned, telling_line, uninterrupted

_PASSWORD_VARIABLES = {"postgres": "POSTGRES_PASSWORD", "mysql": "MYSQL_ROOT_PASSWORD"}


def engine_answers() -> bool:
    """Only an engine on this machine counts: another machine's loopback is out of reach."""
    host = get_docker_host() or "unix:///var/run/docker.sock"
    if not host.startswith("unix://") or not os.access(Path(host.removeprefix("unix://")), os.W_OK):
        return False
    try:
        with closing(docker.DockerClient(base_url=host, timeout=5)) as engine:
            return bool(engine.ping())
    except DockerException, OSError:
        return False


def launch(cleanup: Cleanup, kind: Kind, version: str) -> Starting:
    pattern = os.environ.get(f"THREADPROOF_{kind.upper()}_IMAGE") or f"{kind}:{{version}}"
    image = pattern.replace("{version}", version)
    try:
        return _launch(cleanup, kind, image)
    except (DockerException, OSError) as error:
        reason = " ".join(str(getattr(error, "explanation", None) or error).split())
        raise DatabaseError(
            f"{PRODUCTS[kind]} can't start in a container from {image} ({reason}); "
            "set THREADPROOF_DB_PROVIDER=conda to do without containers"
        ) from None


def _launch(cleanup: Cleanup, kind: Kind, image: str) -> Starting:
    password, name = secrets.token_hex(16), f"threadproof-{kind}-{secrets.token_hex(4)}"
    container = DockerContainer(image, name=name, env={_PASSWORD_VARIABLES[kind]: password})
    # with_bind_ports can't name an interface, and the engine's default is every interface.
    container.ports[f"{PORTS[kind]}/tcp"] = (LOOPBACK, None)  # type: ignore[assignment]
    engine = container.get_docker_client().client
    try:
        engine.images.get(container.image)
    except ImageNotFound:
        print(f"Pulling {container.image}", file=sys.stderr)
        engine.images.pull(container.image)
    with uninterrupted():
        cleanup.enter_context(if_orphaned("docker", "rm", "--force", "--volumes", name))
        cleanup.callback(_remove, container)
        # Ryuk would open a port on every interface, to a container that holds the engine's socket.
        was_disabled = testcontainers_config.ryuk_disabled
        testcontainers_config.ryuk_disabled = True
        try:
            container.start()
        finally:
            testcontainers_config.ryuk_disabled = was_disabled
    running = container.get_wrapped_container()

    def why_dead() -> str | None:
        running.reload()
        if running.status == "running":
            return None
        return telling_line(running.logs(tail=100).decode(errors="replace"))

    if reason := why_dead():
        raise DockerException(reason)
    port = int(running.ports[f"{PORTS[kind]}/tcp"][0]["HostPort"])
    addresses = [Address(kind, LOOPBACK, port, SUPERUSERS[kind], password)]
    if inside_container():  # a sibling container has another loopback, but may share our bridge
        with suppress(KeyError):
            bridge = running.attrs["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]
            addresses.append(replace(addresses[0], host=bridge, port=PORTS[kind]))
    return Starting(addresses, f"in a container ({image})", why_dead)


def _remove(container: DockerContainer) -> None:
    with suppress(docker.errors.NotFound):
        container.stop()
