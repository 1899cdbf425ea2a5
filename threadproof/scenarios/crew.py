"""Who works a block: this process alone, or Locust workers under a master.

Locust's messages travel in the clear, and a block carries the users' credentials. So ours are
sealed with a key that master and workers share through the environment.
"""

import base64
import hashlib
import json
import os
from collections.abc import Callable
from time import monotonic
from typing import Any

import gevent
from cryptography.fernet import Fernet, InvalidToken
from gevent.queue import Empty, Queue
from locust.env import Environment
from locust.rpc import Message

from threadproof.errors import InputError, ThreadproofError
from threadproof.scenarios.plan import KEY_VARIABLE, Block, Site
from threadproof.scenarios.shift import Report, Shift, ShiftUser

_SILENCE = 5  # seconds without a report, after which a worker is lost

Receiver = Callable[[int, Report], None]  # given the worker's share and its report


class Seal:
    def __init__(self) -> None:
        key = hashlib.scrypt(os.environb[KEY_VARIABLE.encode()], salt=b"tp", n=2**14, r=8, p=1)
        self._fernet = Fernet(base64.urlsafe_b64encode(key[:32]))

    def close(self, content: Any) -> dict[str, bytes]:
        return {"sealed": self._fernet.encrypt(json.dumps(content).encode())}

    def open(self, message: Message) -> Any:
        return json.loads(self._fernet.decrypt(message.data["sealed"]))


class Alone:
    def __init__(self) -> None:
        self._runner = Environment(user_classes=[ShiftUser]).create_local_runner()
        self._shift: Shift | None = None

    def work(self, site: Site, block: Block, receive: Receiver) -> int:
        self._shift = Shift(site, block, lambda report: receive(0, report))
        self._shift.work(self._runner)
        return 0

    def stop(self) -> None:
        if self._shift:
            self._shift.stop()

    def dismiss(self) -> None:
        self._runner.quit()


class Master:
    def __init__(self, host: str, port: int) -> None:
        self._seal = Seal()
        self._runner = Environment(user_classes=[ShiftUser]).create_master_runner(host, port)
        self.port: int = self._runner.server.port
        self.workers: list[str] = []
        self._reports: Queue[tuple[str, Report]] = Queue()
        self._runner.register_message("hello", self._on_hello)
        self._runner.register_message("report", self._on_report)

    def _on_hello(self, msg: Message, **_: Any) -> None:
        try:
            self._seal.open(msg)
            self.workers.append(msg.node_id)
        except InvalidToken:
            self._runner.send_message("refused", client_id=msg.node_id)

    def _on_report(self, msg: Message, **_: Any) -> None:
        self._reports.put((msg.node_id, self._seal.open(msg)))

    def work(self, site: Site, block: Block, receive: Receiver) -> int:
        """Gives the number of workers that were lost."""
        crew = list(self.workers)
        if not crew:
            raise ThreadproofError("Every load worker has been lost.")
        for share, worker in enumerate(crew):
            part = block.model_copy(update={"share": share, "shares": len(crew)})
            order = self._seal.close({"site": site.model_dump(), "block": part.model_dump()})
            self._runner.send_message("block", order, worker)
        heard = dict.fromkeys(crew, monotonic())
        while heard:
            try:
                worker, report = self._reports.get(timeout=0.5)
                if worker in heard and report["lane"] == block.lane:
                    heard[worker] = monotonic()
                    receive(crew.index(worker), report)
                    if "strain" in report:
                        del heard[worker]
            except Empty:
                pass
            for worker in [w for w, last in heard.items() if monotonic() - last > _SILENCE]:
                del heard[worker]
                self.workers.remove(worker)
                self._runner.send_message("halt", client_id=worker)
        return len(crew) - len(self.workers)

    def stop(self) -> None:
        self._runner.send_message("halt")

    def dismiss(self) -> None:
        self._runner.quit()


def serve_as_worker(host: str, port: int) -> None:
    """Work a master's blocks until it quits."""
    seal, shifts, refused = Seal(), list[Shift](), list[bool]()
    try:
        runner = Environment(user_classes=[ShiftUser]).create_worker_runner(host, port)
    except ConnectionError:
        raise InputError(f"No master answered at {host}:{port}.") from None

    def on_block(msg: Message, **_: Any) -> None:
        order = seal.open(msg)
        site, block = Site(**order["site"]), Block(**order["block"])
        shifts[:] = [Shift(site, block, lambda r: runner.send_message("report", seal.close(r)))]
        shifts[0].work(runner)

    def on_halt(**_: Any) -> None:
        for shift in shifts:
            shift.stop()

    def on_refused(**_: Any) -> None:
        refused.append(True)
        gevent.spawn(runner.greenlet.kill)

    runner.register_message("block", on_block, concurrent=True)
    runner.register_message("halt", on_halt)
    runner.register_message("refused", on_refused)
    runner.send_message("hello", seal.close("hello"))
    runner.greenlet.join()
    if refused:
        raise InputError(f"The master has a different {KEY_VARIABLE}.")
