"""A server that the harness started, and so may kill, restart and replicate."""

import os
import signal
import socket
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from threadproof.errors import InputError, TargetError
from threadproof.harness.fetch import fetch, origin_of
from threadproof.harness.lifetime import Cleanup, Process, free_port, telling_line
from threadproof.harness.target_model import Target
from threadproof.harness.variables import fill


class Server:
    """Starts at once. The methods block until they are done."""

    def __init__(
        self,
        cleanup: Cleanup,
        target: Target,
        variables: Mapping[str, str],
        logs: Path,
        redact: Callable[[str], str],
        env: Mapping[str, str] | None = None,
    ) -> None:
        assert target.start is not None
        self._cleanup = cleanup
        self._target = target
        self._start = target.start
        self._redact = redact
        port = str(free_port())
        self._variables = {**variables, "PORT": port}
        self.env = dict(env or {})  # beyond the target's own
        self.url = target.url.replace("${PORT}", port)
        self.data = Path(variables["DATA"])
        self.log = logs / f"server-{port}.log"
        self._process = self._launch()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.exit_code is None

    @property
    def can_replicate(self) -> bool:
        return self._start.replicas and "${PORT}" in self._target.url

    def kill(self) -> None:
        """SIGKILL to the server and all that it started."""
        self._process.stop(signal.SIGKILL)

    def terminate(self, grace: float = 30) -> bool:
        """SIGTERM. False if it was still there after `grace` seconds, and had to be killed."""
        return self._process.stop(signal.SIGTERM, grace)

    def restart(self, env: Mapping[str, str] | None = None) -> None:
        """Start again on the same port and data. `env` replaces the last further variables."""
        self.terminate()
        if env is not None:
            self.env = dict(env)
        self._process = self._launch()

    @contextmanager
    def replica(self) -> Iterator[Server]:
        """A second process on the same databases and data, and on a port of its own."""
        if not self.can_replicate:
            raise InputError(f"a second {self._target.name} needs start.replicas and ${{PORT}}")
        with Cleanup() as cleanup:
            yield Server(
                cleanup, self._target, self._variables, self.log.parent, self._redact, self.env
            )

    def _launch(self) -> Process:
        failed = f"{self._target.name} can't start"
        # Otherwise whatever listens there would be checked, and loaded, in the target's place.
        if "${PORT}" not in self._target.url and not self._port_frees():
            raise TargetError(f"{failed}: something already listens at {origin_of(self.url)}")
        values = ChainMap(self._variables, os.environ)
        command = [fill(word, values) for word in self._start.command]
        env = {name: fill(value, values) for name, value in self._start.env.items()}
        try:
            process = Process(
                self._cleanup,
                command,
                log=self.log,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **env, **self.env},
                cwd=self._target.folder / fill(self._start.cwd, values),
                last_signal=signal.SIGTERM,  # lets a wrapper such as `docker run` clean up
            )
        except OSError as error:
            raise TargetError(f"{failed}: {error.strerror}: {error.filename}") from None
        deadline = time.monotonic() + self._start.ready_seconds
        while not self._answers():
            if process.exit_code is not None:
                problem = f"it exited with code {process.exit_code}"
            elif time.monotonic() > deadline:
                problem = f"it was not ready in {self._start.ready_seconds:g} s"
            else:
                time.sleep(0.05)
                continue
            process.stop()
            reason = telling_line(self._redact(process.output()))[:400]
            raise TargetError(f"{failed}: {problem} ({reason})")
        return process

    def _port_frees(self) -> bool:
        for _ in range(20):  # a killed server's workers may need a moment
            if not self._listens():
                return True
            time.sleep(0.05)
        return False

    def _listens(self) -> bool:
        parts = urlsplit(self.url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        with suppress(OSError), socket.create_connection((parts.hostname, port), timeout=1):
            return True
        return False

    def _answers(self) -> bool:
        """Any answer but a 5xx will do: a server need not have the route."""
        with suppress(TargetError):
            url = origin_of(self.url) + self._start.ready_path
            return self._listens() and fetch("GET", url, seconds=5).status < 500
        return False
