"""What the command shows and watches while the generator works."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from threadproof.harness.server_process import Server
from threadproof.scenarios.plan import Block
from threadproof.scenarios.process import Json

_HOPELESS_SECONDS = 30  # of nothing but failures
_MEMORY_READINGS = 120

Advance = Callable[[float, str], None]  # given how much is done, and a note


@contextmanager
def progress_bar(title: str, total: float, *, quiet: bool) -> Iterator[Advance]:
    console = Console(stderr=True, quiet=quiet)
    if not console.is_terminal:
        console.print(title, markup=False, highlight=False)
        yield lambda done, note: None
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[note]}"),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note: bar.update(task, completed=done, note=note)


class BlockWatch:
    """Follows a block's progress: the server's memory, and any reason to end it early."""

    def __init__(self, block: Block, server: Server | None) -> None:
        self.second = 0.0
        self.examples: dict[str, str] = {}
        self.memory: list[tuple[float, float]] = []
        self.ended_early = ""
        self._block, self._server = block, server
        self._succeeded = self._failed_by_then = 0
        self._last_success = 0.0

    def see(self, progress: Json) -> None:
        self.second, self.examples = progress["second"], progress["examples"]
        if progress["succeeded"] > self._succeeded:
            self._succeeded, self._failed_by_then = progress["succeeded"], progress["failed"]
            self._last_success = self.second
        failing = progress["failed"] > self._failed_by_then
        if self.ended_early:
            return
        if self._server and not self._server.running and failing and self.second > 0.5:
            self.ended_early = f"the server's process had ended by second {self.second:.0f}"
        elif failing and self._last_success + _HOPELESS_SECONDS < self.second < self._block.seconds:
            self.ended_early = f"it was ended after {_HOPELESS_SECONDS} s without one success"
        self._read_memory()

    def _read_memory(self) -> None:
        last = self.memory[-1][0] if self.memory else -math.inf
        due = self.second >= last + max(1, self._block.seconds / _MEMORY_READINGS)
        if self._server and self._server.running and due and 0 < self.second < self._block.seconds:
            with suppress(psutil.Error):
                root = psutil.Process(self._server.pid)
                used = sum(p.memory_info().rss for p in [root, *root.children(recursive=True)])
                self.memory.append((round(self.second, 1), round(used / 2**20, 1)))
