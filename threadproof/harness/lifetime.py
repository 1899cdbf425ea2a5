"""Processes and folders that never outlive the harness, however it ends."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

LOOPBACK = "127.0.0.1"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def uninterrupted(on_signal: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, so that nothing is half made or half removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        held.append(number)
        on_signal()

    heeded = [stop for stop in _STOP_SIGNALS if signal.getsignal(stop) != signal.SIG_IGN]
    handlers = {stop: signal.signal(stop, hold) for stop in heeded}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if held:
            signal.raise_signal(held[0])


class Cleanup(ExitStack):
    """An exit stack that a second Ctrl-C can't cut short."""

    def __exit__(self, *failure: Any) -> bool:
        with uninterrupted():
            return bool(super().__exit__(*failure))


@contextmanager
def if_orphaned(*command: str) -> Iterator[None]:
    """Run a command should this process be killed outright before the block ends."""
    # The shell reads a line on a normal exit, and the end of the pipe on any other.
    guard = subprocess.Popen(
        ["/bin/sh", "-c", 'read _ || "$@"', "threadproof-guard", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        guard.communicate(b"\n")


def temporary_folder(cleanup: Cleanup, parent: Path | None = None) -> Path:
    with uninterrupted():
        folder = Path(tempfile.mkdtemp(prefix="threadproof-", dir=parent))
        # The pause lets the processes that write there be stopped first.
        cleanup.enter_context(if_orphaned("sh", "-c", 'sleep 4; rm -rf "$0"', str(folder)))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    return folder


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def reserved_port() -> int:
    """A free port that the system gives no one else for a while. Binding it needs SO_REUSEADDR."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()  # closing first leaves this end in TIME_WAIT
    return int(address[1])


class Process:
    """A command and all that it starts, with its output appended to a log."""

    def __init__(
        self,
        cleanup: Cleanup,
        command: Sequence[str],
        *,
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        run_as: tuple[int, int] | None = None,
        last_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        self.log = log
        self._last_signal = last_signal
        self._guard = ExitStack()
        self._stopped = False
        with uninterrupted(), log.open("ab") as output:
            self._log_start = output.tell()
            # Its own session keeps the terminal's Ctrl-C away until test data has been removed.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd,
                user=run_as[0] if run_as else None,
                group=run_as[1] if run_as else None,
                extra_groups=[] if run_as else None,
                start_new_session=True,
            )
            cleanup.callback(self.stop)
            name = last_signal.name.removeprefix("SIG")
            ending = f"kill -s {name} -- -{self.pid} && sleep 3 && kill -s KILL -- -{self.pid}"
            self._guard.enter_context(if_orphaned("sh", "-c", ending))

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def wait(self) -> int:
        return self._process.wait()

    def stop(self, first: signal.Signals | None = None, grace: float = 10) -> bool:
        """Signal the group, then kill what is left. True if it ended within the grace period."""
        if self._stopped:
            return True
        with uninterrupted(), self._guard:
            descendants: list[psutil.Process] = []
            if self.exit_code is None:
                with suppress(psutil.Error):
                    descendants = psutil.Process(self.pid).children(recursive=True)
            first = first or self._last_signal
            self._signal_group(first)
            # A wrapping shell ends at once, while the server under it is still winding down.
            ended = first == signal.SIGKILL or self._all_end(descendants, grace)
            self._signal_group(signal.SIGKILL)
            for descendant in descendants:
                with suppress(psutil.Error):
                    descendant.kill()
            self._all_end(descendants, 10)
            self._stopped = True
        return ended

    def _all_end(self, descendants: list[psutil.Process], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.exit_code is None or any(map(_alive, descendants)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def _signal_group(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def output(self) -> str:
        """The end of what it has written."""
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - 16_384))
            return log.read(16_384).decode(errors="replace")


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def telling_line(output: str) -> str:
    """The line of a failed program's output that most likely says why."""
    plain = re.sub(r"\x1b\[[\d;]*m", "", output)
    lines = [line.strip() for line in plain.splitlines() if line.strip()]
    # MySQL names the cause first and then aborts; most programs name it last.
    causes = [line for line in lines if "[ERROR]" in line or "FATAL:" in line][:1]
    raised = [line for line in lines if re.match(r"[\w.]*(Error|Exception): ", line)][-1:]
    errors = [line for line in lines if "error" in line.lower()][-1:]
    line = (causes or raised or errors or lines or ["it printed nothing"])[-1]
    return "".join(character for character in line if character.isprintable())
