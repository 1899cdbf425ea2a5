"""Random histories of several users, played against the server and a model of it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.suites.core.stages import new_word, settled
from threadproof.harness.suites.core.values import expect_metadata
from threadproof.harness.verdicts import (
    Unsupported,
    Violation,
    current_case,
    each,
    expect,
    expect_equal,
)

HISTORIES, STEPS, SLOTS, SHRINK_ATTEMPTS = 4, 36, 3, 60
WEIGHTS = {"create": 4, "patch": 3, "chat": 2, "delete": 1.5, "copy": 1, "read": 4, "search": 3}


class Step(NamedTuple):
    action: str
    user: int
    slot: int
    key: str
    value: int


@dataclass
class Thread:
    owner: User
    metadata: dict[str, Any]
    words: list[str] = field(default_factory=list)


class World:
    """One history. A slot is an id that users create, delete and fight over."""

    def __init__(self, users: list[User]) -> None:
        self.users = users
        self.ids = [new_id() for _ in range(SLOTS)]
        self.scope = {"history": new_word()}
        self.threads: dict[str, Thread] = {}
        self.spoken: list[str] = []

    async def play(self, steps: Sequence[Step]) -> None:
        for step in steps:
            user, id = self.users[step.user], self.ids[step.slot]
            thread = self.threads.get(id)
            with suppress(Unsupported):
                if step.action == "search":
                    await self.search(user, {step.key: step.value})
                elif step.action == "create":
                    await self.create(user, id, {step.key: step.value})
                elif thread and thread.owner is user:
                    await self.act(step, id, thread)
                else:
                    await self.trespass(step, user, id)
        for id, thread in self.threads.items():
            await self.read(id, thread)
        for user in self.users:
            await self.search(user, {})

    async def create(self, user: User, id: str, metadata: dict[str, Any]) -> None:
        reply = await user.try_create(id, self.scope | metadata, if_exists="raise")
        if id in self.threads:
            expect(reply.refused, "a 4xx for an id in use", str(reply))
        elif reply.succeeded:  # a server may refuse to use an id twice
            self.threads[id] = Thread(user, self.scope | metadata)

    async def act(self, step: Step, id: str, thread: Thread) -> None:
        user = thread.owner
        if step.action == "patch":
            await user.patch(id, {step.key: step.value})
            thread.metadata[step.key] = step.value
        elif step.action == "chat":
            self.spoken.append(word := new_word())
            await user.chat(id, word)
            await settled(user, id)
            thread.words.append(word)
        elif step.action == "delete":
            await user.delete(id)
            del self.threads[id]
        elif step.action == "copy":
            self.threads[await user.copy(id)] = Thread(user, {**thread.metadata}, [*thread.words])
        else:
            await self.read(id, thread)

    async def trespass(self, step: Step, user: User, id: str) -> None:
        """Act on a thread that is missing or another's. Later reads show any effect."""
        if step.action == "delete":
            await user.request("DELETE", path_of(id))
            return
        patch = {"metadata": {step.key: step.value}} if step.action == "patch" else None
        reply = await user.request("PATCH" if patch else "GET", path_of(id), patch)
        expect(not reply.succeeded, "a 4xx for a thread that is not this user's", str(reply))

    async def read(self, id: str, thread: Thread) -> None:
        record = await thread.owner.get(id)
        expect_metadata(record, thread.metadata)
        extra = {"a", "b"} & record["metadata"].keys() - thread.metadata.keys()
        expect(not extra, "no key that was never written here", record["metadata"])
        state = await thread.owner.state_text(id)
        held = [word for word in self.spoken if word in state]
        if thread.owner.target.probe_graph:
            expect_equal(held, thread.words, "the turns in the state")
        expect(set(held) <= set(thread.words), "no turn of another thread", held)

    async def search(self, user: User, filter: dict[str, Any]) -> None:
        wanted = sorted(
            id
            for id, thread in self.threads.items()
            if thread.owner is user and filter.items() <= thread.metadata.items()
        )
        expect_equal(sorted(await user.found(self.scope | filter)), wanted, "the threads")
        await user.expect_count(len(wanted), self.scope | filter)


def history(random: Random, users: int) -> list[Step]:
    actions = random.choices([*WEIGHTS], [*WEIGHTS.values()], k=STEPS)
    steps = []
    for action in actions:
        slot = random.randrange(SLOTS)
        # Mostly one user for each slot, or few steps would find a thread of their own.
        user = slot % users if random.random() < 0.7 else random.randrange(users)
        steps.append(Step(action, user, slot, random.choice("ab"), random.randrange(2)))
    return steps


async def shrink[T](items: list[T], still_fails: Callable[[list[T]], Awaitable[bool]]) -> list[T]:
    """Drop ever smaller stretches for as long as the failure stays."""
    size, attempts = len(items) // 2, 0
    while size:
        start = 0
        while start < len(items) and attempts < SHRINK_ATTEMPTS:
            attempts += 1
            shorter = items[:start] + items[start + size :]
            if await still_fails(shorter):
                items = shorter
            else:
                start += size
        size = min(size // 2, len(items)) or (0 if size == 1 else 1)
    return items


@clause(
    "model.histories", "Any sequence of requests by several users behaves as a plain model does."
)
async def test_histories(alice: User, check: Check) -> None:
    users = [alice, *([check.account(1, "bob")] if len(check.deployment.users) > 1 else [])]
    histories = [history(check.random, len(users)) for _ in range(HISTORIES)]
    failures: list[tuple[list[Step], Violation]] = []

    async def fails(steps: list[Step]) -> bool:
        described = "; ".join(
            f"{users[step.user].name} {step.action} #{step.slot} {step.key}={step.value}"
            for step in steps
        )
        current_case.set((f"seed {check.seed}, {len(steps)} steps: {described}",))
        try:
            await World(users).play(steps)
        except Violation as violation:
            failures.append((steps, violation))
            return True
        return False

    await each(histories, fails)
    if failures:
        if "still waiting" not in failures[0][1].received:  # each replay of a hang is a timeout
            await shrink(failures[0][0], fails)
        raise min(failures, key=lambda failure: len(failure[0]))[1]
