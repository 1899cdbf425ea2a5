"""The command's end of a load generator process."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from threadproof.errors import ThreadproofError
from threadproof.scenarios.plan import KEY_VARIABLE

Json = dict[str, Any]


class GeneratorLost(ThreadproofError):
    """The process ended in the middle of an order."""


class Generator:
    def __init__(self, *role: str, key: str = "") -> None:
        # -P keeps the user's folder, which may hold a locust.py, off the import path. Its own
        # session keeps Ctrl-C away: the generator is still needed then, to remove its threads.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "threadproof.scenarios.generator", *role],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {KEY_VARIABLE: key},
            start_new_session=True,
        )
        self._busy = True  # its start is answered like an order

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def order(self, name: str, on_progress: Callable[[Json], None], **arguments: Any) -> Json:
        """Carry an order out. If this is interrupted, the generator is stopped first."""
        self.answer()
        if not self.running:
            raise self._lost()
        try:
            self._busy = True
            self._send({"order": name, **arguments})
            return self.answer(on_progress)
        except BaseException:
            if self._busy:
                self.stop()
                with suppress(ThreadproofError):
                    self.answer(on_progress)
            raise

    def stop(self) -> None:
        self._send({"order": "stop"})

    def answer(self, on_progress: Callable[[Json], None] = lambda _: None) -> Json:
        """Wait for the end of the order in hand, if there is one."""
        assert self._process.stdout
        while self._busy:
            line = self._process.stdout.readline()
            if not line.endswith(b"\n"):
                self._busy = False
                raise self._lost()
            message = json.loads(line)
            self._busy = not message.keys() & {"finished", "error"}
            if "error" in message:
                raise ThreadproofError(message["error"])
            if "finished" in message:
                return dict(message["finished"])
            on_progress(message)
        return {}

    def _lost(self) -> GeneratorLost:
        return GeneratorLost(f"The load generator ended with code {self._process.wait()}.")

    def _send(self, message: Json) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # reading the answer will tell
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._busy else 3)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
