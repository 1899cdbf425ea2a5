"""How a check says what it found. Any exception but these is a fault of the harness."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import ContextVar
from typing import Any

SHOWN_CHARACTERS = 1500
CASES_AT_ONCE = 8

# The generated case that this task works on, so that a failure shows its own requests only.
current_case: ContextVar[tuple[str, ...]] = ContextVar("current_case", default=())


class Violation(AssertionError):
    """The server broke the rule."""

    def __init__(self, expected: str, received: object) -> None:
        self.expected = expected
        self.received = shown(received)
        self.case = current_case.get()
        self.other_cases: list[str] = []
        super().__init__(f"expected {expected}; received {self.received}")


class Unsupported(Exception):
    """The server lacks an optional route, or clearly refused an option."""


class NotObservable(Exception):
    """Whether the rule holds can't be seen on this target."""


class Unproven(Exception):
    """What was seen may be down to timing. `with_growing_window` tries again with more time."""

    def __init__(self, if_it_persists: Violation | None = None) -> None:
        self.if_it_persists = if_it_persists


def shown(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    if len(text) <= SHOWN_CHARACTERS:
        return text
    # Cutting between words never leaves half a secret, which redaction would not recognise.
    return text[:SHOWN_CHARACTERS].rpartition(" ")[0] + f" ... ({len(text)} characters)"


def expect(holds: object, expected: str, received: object) -> None:
    if not holds:
        raise Violation(expected, received)


def expect_equal(received: object, expected: object, what: str) -> None:
    if received != expected:
        raise Violation(f"{what}: {shown(expected)}", received)


async def together[T](*steps: Coroutine[Any, Any, T]) -> list[T]:
    """Run steps at once. The first to fail stops the others."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(step) for step in steps]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def each[Case](
    cases: Iterable[Case],
    judge: Callable[[Case], Awaitable[object]],
    name: Callable[[Case], str] = shown,
) -> None:
    """Judge independent cases concurrently, and report the first in order that fails.

    Cases that are unsupported or can't be observed count only when no case could be judged.
    """
    slots = asyncio.Semaphore(CASES_AT_ONCE)
    violations: dict[int, Violation] = {}
    unjudged: list[Exception] = []

    async def run(position: int, case: Case) -> None:
        async with slots:
            if violations:
                return
            current_case.set((*current_case.get(), name(case)))
            try:
                await judge(case)
            except Violation as violation:
                violations[position] = violation
            except (Unsupported, NotObservable) as reason:
                unjudged.append(reason)

    ran = await together(*(run(position, case) for position, case in enumerate(cases)))
    if violations:
        first, *others = (violations[position] for position in sorted(violations))
        first.other_cases += [" / ".join(other.case) for other in others]
        raise first
    if len(unjudged) == len(ran):
        raise unjudged[0] if unjudged else NotObservable("there was no case to judge")


async def with_growing_window[T](
    attempt: Callable[[float], Awaitable[T]], windows: Iterable[float] = (0.25, 1.0, 3.0, 8.0)
) -> T:
    """Give `attempt` a number of seconds to work in, and more each time that it raises Unproven.

    A quick server is judged quickly, and a slow or busy one is never blamed for its timing.
    """
    verdict: Violation | None = None
    for seconds in windows:
        try:
            return await attempt(seconds)
        except Unproven as unproven:
            verdict = unproven.if_it_persists
    raise verdict or NotObservable("the server answered too slowly for the steps to overlap")
