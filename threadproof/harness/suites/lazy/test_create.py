"""Creation, as far as HTTP and the log show it."""

import asyncio
import re
from pathlib import Path
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, Reply, User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.suites.core.stages import require_seen
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Violation,
    each,
    expect,
    expect_equal,
    together,
    with_growing_window,
)

BACKGROUND_SECONDS = 0.3  # how long a write that nobody waits for is given to land
TIMING_LINE = re.compile(r"GATEWAY_OPERATION_TIMING\b.*\boperation=thread_create\b.*")
PHASES = ("metadata_lookup", "metadata_create", "checkpoint_create")


def ways_to_create(user: User) -> list[dict[str, Any]]:
    marked = {"metadata": user.scope}
    return [
        marked,
        {"thread_id": new_id()},
        marked | {"thread_id": new_id(), "if_exists": "raise"},
        marked | {"thread_id": new_id(), "if_exists": "do_nothing"},
        marked | {"thread_id": new_id(), "initialize_checkpoint": False},
        {"metadata": user.scope | {"title": "t", "graph_id": "agent", "taskId": new_id()}},
    ]


async def create_as(user: User, body: dict[str, Any]) -> str:
    return str((await user.make("/threads", body)).ok().object()["thread_id"])


@clause(
    "lazy.create.no-checkpoint",
    "A new thread has no checkpoint: not at once, not a moment later, and not for being read.",
)
async def test_no_checkpoint(alice: User) -> None:
    async def create_and_look(body: dict[str, Any]) -> None:
        thread = await create_as(alice, body)
        expect_equal(await alice.history(thread), [], "the history of a new thread")
        (await alice.try_create(thread, if_exists="do_nothing")).ok()
        (await alice.request("GET", path_of(thread, "?include_state=true"))).ok()
        await alice.state(thread)
        await alice.patch(thread, {"title": "new"})
        await asyncio.sleep(BACKGROUND_SECONDS)
        expect_equal(await alice.history(thread), [], "the history of a thread that never ran")

    async def control() -> None:
        await alice.chat(thread := await alice.create_thread())
        expect(await alice.history(thread), "a history that shows a run's checkpoints", [])

    await together(each(ways_to_create(alice), create_and_look), control())


@clause(
    "lazy.initialize.written",
    "With initialize_checkpoint, one empty checkpoint exists by the time that create answers.",
)
async def test_initialize(alice: User) -> None:
    async def create_and_look(body: dict[str, Any]) -> None:
        history = await alice.history(
            await create_as(alice, body | {"initialize_checkpoint": True})
        )
        expect(len(history) == 1, "a history of one checkpoint", history)
        expect(not any((history[0]["values"] or {}).values()), "no values in it", history)

    await each(ways_to_create(alice), create_and_look)


@clause(
    "lazy.initialize.never-the-head",
    "The empty checkpoint never lands on top of a run, also when the create is repeated.",
)
async def test_never_the_head(alice: User, secret: str) -> None:
    async def run_and_repeat(initialized: bool) -> None:
        thread = await create_as(
            alice, {"metadata": alice.scope, "initialize_checkpoint": initialized}
        )
        await alice.chat(thread, secret)
        head = await alice.state(thread)
        require_seen(alice, secret, head)
        for if_exists in ("do_nothing", "raise"):
            await alice.try_create(thread, if_exists=if_exists, initialize_checkpoint=True)
        await asyncio.sleep(BACKGROUND_SECONDS)
        for newest in (await alice.state(thread), *await alice.history(thread, limit=1)):
            for part in ("values", "checkpoint"):
                expect_equal(newest.get(part), head.get(part), f"the run's {part} as the newest")

    await each((True, False), run_and_repeat, lambda first: f"initialize_checkpoint {first}")


@clause("lazy.first-run.ordinary", "The first run makes the first checkpoint, as any input does.")
async def test_first_run(alice: User) -> None:
    await alice.chat(thread := await alice.create_thread())
    history = await alice.history(thread)
    expect(history, "a history after the first run", history)
    oldest = history[-1]
    expect(oldest.get("next") or oldest.get("values"), "no blank checkpoint before the run", oldest)
    sources = [(entry.get("metadata") or Json()).get("source") for entry in history]
    by_the_run = sources.count("input") <= 1 and "update" not in sources
    expect(by_the_run, "checkpoints from one input and its steps", sources)


def timed_phases(reply: Reply) -> set[str]:
    header = reply.ok().headers.get("server-timing", "")
    return set(re.findall(r"(\w+)\s*;[^,]*\bdur=\"?\d", header)) & set(PHASES)


@clause("lazy.timing.header", "Server-Timing has the time of each phase that ran, and no other.")
async def test_timing_header(alice: User) -> None:
    async def create(body: dict[str, Any]) -> None:
        reply = await alice.make("/threads", body)
        wanted = {"metadata_create"}
        if body.get("initialize_checkpoint"):
            wanted.add("checkpoint_create")
        header = reply.headers.get("server-timing", "no Server-Timing")
        expect(timed_phases(reply) - {"metadata_lookup"} == wanted, f"{sorted(wanted)}", header)
        again = await alice.try_create(reply.object()["thread_id"], if_exists="do_nothing")
        phases = timed_phases(again)
        only_metadata = phases and "checkpoint_create" not in phases
        expect(only_metadata, "only metadata phases for a repeated create", sorted(phases))

    eager = [body | {"initialize_checkpoint": True} for body in ways_to_create(alice)[:4]]
    await each([*ways_to_create(alice), *eager], create)


class LogTail:
    """What the server's logs gain from now on."""

    def __init__(self, places: list[Path]) -> None:
        self._places = places
        self._seen = {file: file.stat().st_size for file in self._files()}

    def _files(self) -> list[Path]:
        return [
            file for place in self._places for file in (place, *place.rglob("*")) if file.is_file()
        ]

    async def timing_lines(self) -> list[str]:
        lines = []
        for file in self._files():
            with file.open("rb") as log:
                log.seek(self._seen.get(file, 0))
                lines += TIMING_LINE.findall(log.read().decode(errors="replace"))
        return lines


@clause(
    "lazy.timing.log",
    "Create logs one GATEWAY_OPERATION_TIMING line, with the checkpointer's type or `deferred`, "
    "and the phases that ran.",
)
async def test_timing_line(check: Check, alice: User) -> None:
    if not check.deployment.logs:
        raise NotObservable("this needs the server's log as a probe")

    async def logged(initialized: bool) -> str:
        async def attempt(_: float) -> str:
            tail = LogTail(check.deployment.logs)
            (await alice.try_create(initialize_checkpoint=initialized)).ok()
            lines = await alice.eventually(tail.timing_lines, bool, "a timing line in the log")
            if len(lines) > 1:  # someone else may be creating threads too
                raise Unproven(Violation("one timing line for one create", lines))
            return lines[0]

        return await with_growing_window(attempt)

    for initialized in (False, True):
        line = await logged(initialized)
        timed = {phase for phase in PHASES[1:] if re.search(rf"{phase}\w*\W+\d", line)}
        expect(timed == set(PHASES[1 : 2 + initialized]), "the times of the phases that ran", line)
        expect(("deferred" in line) != initialized, "`deferred` exactly when it is lazy", line)
        if initialized and (store := check.deployment.checkpoints):
            expect(store.kind in line.lower(), f"a checkpointer of the type {store.kind}", line)
