"""A record of a check's HTTP exchanges, shown with times and as curl lines."""

import re
import shlex
import time
from dataclasses import dataclass, field

from threadproof.harness.verdicts import current_case, shown
from threadproof.reports import results

KEPT_BYTES = 4096
SHOWN_EXCHANGES = 30


@dataclass
class Exchange:
    user: str
    method: str
    url: str
    credentials: list[str]  # header names only: their values are never recorded
    headers: dict[str, str]
    body: str | None
    case: tuple[str, ...] = field(default_factory=current_case.get)
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    status: int | None = None
    answer: bytes = b""

    def keep(self, chunk: bytes) -> None:
        if len(self.answer) < KEPT_BYTES:
            self.answer += chunk[:KEPT_BYTES]

    def curl(self) -> str:
        words = ["curl -sSiN -g -X", self.method, shlex.quote(self.url)]
        for name in self.credentials:
            variable = re.sub(r"\W", "_", f"{self.user}_{name}").upper()
            words += ["-H", f'{shlex.quote(f"{name}: ")}"${variable}"']
        for name, value in self.headers.items():
            words += ["-H", shlex.quote(f"{name}: {value}")]
        if self.body is not None:
            words += ["--data-raw", shlex.quote(self.body)]
        return " ".join(words)


def leading_to(exchanges: list[Exchange], case: tuple[str, ...]) -> list[Exchange]:
    """A case's own exchanges and those that set it up: the first and the last, if many."""
    own = [exchange for exchange in exchanges if exchange.case == case[: len(exchange.case)]]
    if len(own) <= SHOWN_EXCHANGES:
        return own
    third = SHOWN_EXCHANGES // 3
    return own[:third] + own[-2 * third :]


def records(exchanges: list[Exchange], began: float) -> list[results.Exchange]:
    found = []
    for exchange, following in zip(exchanges, [*exchanges[1:], None], strict=False):
        curl = exchange.curl()
        # A request that overlapped the next one goes to the background, to overlap it again.
        if following and (exchange.ended is None or exchange.ended > following.started):
            curl += f" & sleep {following.started - exchange.started:.2f}"
        found.append(
            results.Exchange(
                method=exchange.method,
                url=exchange.url,
                user=exchange.user,
                started_ms=(exchange.started - began) * 1000,
                elapsed_ms=exchange.ended and (exchange.ended - exchange.started) * 1000,
                request_body=shown(exchange.body or ""),
                status=exchange.status,
                response_body=shown(exchange.answer.decode(errors="replace")),
                curl=curl,
            )
        )
    return found
