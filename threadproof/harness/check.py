"""The life of checks: a Session for one target, and in it a Check for each clause."""

import asyncio
import secrets
import time
import traceback
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any

import uvloop

from threadproof.harness.clauses import Clause
from threadproof.harness.client import User, trace
from threadproof.harness.client.connection import Routes
from threadproof.harness.client.user import MARK
from threadproof.harness.deployment import Deployment
from threadproof.harness.lifetime import uninterrupted
from threadproof.harness.target import Target
from threadproof.harness.verdicts import NotObservable, Unsupported, Violation, together
from threadproof.reports import results

# Every request has its own deadline. This one only bounds a check that loops.
TIMEOUTS_PER_CHECK = 60


@dataclass
class Session:
    target: Target
    deployment: Deployment
    seed: int
    on_result: Callable[[results.Check], None] = lambda _: None
    checks: list[results.Check] = field(default_factory=list)
    dialects: dict[str, results.Dialect] = field(default_factory=dict)
    left_behind: list[str] = field(default_factory=list)  # threads that could not be removed
    routes: Routes = field(default_factory=Routes)

    def record(
        self, clause: Clause, error: BaseException | None, check: Check | None
    ) -> results.Check:
        result = results.Check(
            clause=clause.id,
            outcome="pass",
            target=self.target.name,
            rule=clause.rule,
            level=clause.level,
            profile=clause.profile,
            seconds=time.monotonic() - check.began if check else 0,
        )
        if error:
            _describe(result, error)
        if check and result.outcome in ("fail", "error"):
            case = error.case if isinstance(error, Violation) else ()
            result.exchanges = trace.records(trace.leading_to(check.trace, case), check.began)
        if clause.id in self.target.known_failures:
            if result.outcome == "fail":
                result.outcome = "known-fail"
            elif result.outcome == "pass" and clause.id not in self.target.racy:
                result.outcome, result.unexpected_pass = "fail", True
                result.message = "This known failure now passes. Take it out of the target file."
        self.checks.append(result)
        self.on_result(result)
        return result

    def notice(self) -> str:
        if not self.left_behind:
            return ""
        return (
            f"{len(self.left_behind)} threads could not be removed from {self.target.name}. "
            f"Each has the metadata key {MARK!r}; one is {self.left_behind[0]!r}."
        )


def _describe(result: results.Check, error: BaseException) -> None:
    result.message = str(error)
    if isinstance(error, Unsupported):
        result.outcome = "unsupported"
    elif isinstance(error, NotObservable):
        result.outcome = "not-observable"
    elif isinstance(error, Violation):
        result.outcome, result.expected, result.received = "fail", error.expected, error.received
        result.message = f"Expected {error.expected}."
        if error.case:
            result.message += f" In the case: {' / '.join(error.case)}."
        if error.other_cases:
            result.message += f" Also failing: {'; '.join(error.other_cases)}."
    elif isinstance(error, AssertionError):
        result.outcome = "fail"
    else:
        places = traceback.extract_tb(error.__traceback__)[-1:]
        result.outcome = "error"
        result.message = repr(error) + "".join(f" in {at.name}, line {at.lineno}" for at in places)


class Check:
    """What one test needs: users, an event loop, seeded randomness, and a place for dialects."""

    def __init__(self, session: Session, name: str) -> None:
        self.target = session.target
        self.deployment = session.deployment
        self.seed = session.seed
        self.random = Random(f"{session.seed} {name}")
        self.trace: list[trace.Exchange] = []
        self.began = time.monotonic()
        self._session = session
        # Never seeded: two runs with one seed must not find each other's threads.
        self._tag = secrets.token_hex(8)
        self._users: list[User] = []
        self._loop = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        # A request that its check gave up on may still fail. asyncio would print the error, with
        # the server's text and any credential in it.
        self._loop.get_loop().set_exception_handler(lambda loop, context: None)

    def user(self, name: str, credentials: Mapping[str, str], url: str | None = None) -> User:
        """Any caller. With no credentials it is a visitor, who keeps the cookies it is given."""
        url = url or self.deployment.url
        user = User(
            name, url, credentials, self.target, self._tag, self.trace, self._session.routes
        )
        self._users.append(user)
        return user

    def account(self, position: int, name: str) -> User:
        """One of the target's users."""
        if position >= len(self.deployment.users):
            raise NotObservable(f"this needs {position + 1} users in the target file")
        return self.user(name, self.deployment.users[position].headers)

    def dialect(self, id: str, question: str, answer: object) -> None:
        """Note a point on which correct servers differ."""
        text = ("yes" if answer else "no") if isinstance(answer, bool) else str(answer)
        self._session.dialects[id] = results.Dialect(
            id=id, question=question, answer=text, target=self.target.name
        )

    def needs_probe_graph(self) -> None:
        if not self.target.probe_graph:
            raise NotObservable("this needs the probe graph")

    def run[T](self, test: Coroutine[Any, Any, T]) -> T:
        loop = self._loop.get_loop()
        task = loop.create_task(asyncio.wait_for(test, self.target.timeout * TIMEOUTS_PER_CHECK))
        # Ctrl-C cancels the check at an await, so that no request is torn, and is raised after.
        with uninterrupted(on_signal=lambda: loop.call_soon_threadsafe(task.cancel)):
            return loop.run_until_complete(task)

    def close(self) -> None:
        with uninterrupted(), self._loop:
            self._loop.run(self._clean_up())

    async def _clean_up(self) -> None:
        try:
            for left in await together(*(user.clean_up() for user in self._users)):
                self._session.left_behind += left
        finally:
            await together(*(user.http.aclose() for user in self._users))
