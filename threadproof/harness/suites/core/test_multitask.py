"""Two runs on one thread."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import RUN_ROUTES, path_of
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import (
    lasting,
    new_word,
    require_overlap,
    require_seen,
    settled,
    staged,
)
from threadproof.harness.verdicts import (
    Unsupported,
    each,
    expect,
    expect_equal,
    together,
    with_growing_window,
)


async def second_run(user: User, thread: str, route: str, script: Script, strategy: str) -> Reply:
    """Ask for a run by any route. Once admitted, it is followed to its end."""
    body = user.run_body(script.tag, script, multitask_strategy=strategy)
    reply = await user.request("POST", path_of(thread, route), body)
    if reply.succeeded and route == "/runs":
        await user.outcome(thread, reply.object()["run_id"])
    return reply


async def on_every_route(judge: Callable[[str, Script], Awaitable[None]]) -> None:
    await each(RUN_ROUTES, lambda route: judge(route, Script(tag=new_word(), tokens=2)))


@clause("multitask.reject", "Under `reject`, a second run is refused and the first goes on.")
async def test_reject(alice: User, check: Check) -> None:
    async def reject(route: str, script: Script) -> None:
        first = await staged(alice, "running")
        body = alice.run_body(script.tag, script, multitask_strategy="reject")
        second = await alice.open("POST", path_of(first.thread, route), body)
        if second.reply.status in (404, 405, 501):
            second.reply.offered()
        expect(second.reply.refused, "a 4xx", second.reply.status)
        check.dialect("reject.status", "Status of a rejected run", second.reply.status)
        expect_equal((await alice.get(first.thread))["status"], "busy", "the thread's status")
        record = await alice.run(first.thread, first.run)
        expect_equal(record["status"], "running", "the first run's status")
        state = await alice.state_text(first.thread)
        expect(script.tag not in state, "nothing of the rejected run in the state", state)

    await on_every_route(reject)


async def follow_queued(user: User, thread: str, run: str, script: Script) -> None:
    """Joining a run that waits its turn waits too, and then gives that run's own result."""

    async def join() -> None:
        with suppress(Unsupported):
            joined = await user.join(thread, run)
            expect_equal(
                (await user.run(thread, run))["status"], "success", "a joined run's status"
            )
            if joined.body:
                require_seen(user, script.answer(), joined.json())

    async def join_stream() -> None:
        stream = await user.rejoin(thread, run)
        if stream.reply.succeeded:
            await stream.finish()
            status = (await user.run(thread, run))["status"]
            expect(status != "pending", "a stream that lasts as long as its run", status)
            expect(script.answer().endswith(stream.answer), "its own tokens", stream.answer)

    await together(join(), join_stream())


@clause("multitask.enqueue", "Under `enqueue`, runs wait their turn, in order, and all are kept.")
async def test_enqueue(alice: User) -> None:
    async def attempt(route: str, last: Script, seconds: float) -> None:
        thread = await alice.create_thread()
        first, middle = lasting(seconds, new_word()), Script(tag=new_word(), tokens=2)
        stream = await alice.stream(thread, first.tag, first)
        await stream.next_token()
        queued = await alice.stream(thread, middle.tag, middle, multitask_strategy="enqueue")
        require_overlap(stream, seconds * 0.9)

        async def enqueue_last() -> None:
            (await second_run(alice, thread, route, last, "enqueue")).accepted()

        await together(enqueue_last(), follow_queued(alice, thread, await queued.run_id(), middle))
        for run, script in ((stream, first), (queued, middle)):
            expect_equal((await run.finish()).answer, script.answer(), "the run's own tokens")
            expect_equal(await alice.outcome(thread, await run.run_id()), "success", "its status")
        await settled(alice, thread)
        if alice.target.probe_graph:
            wanted = [t for s in (first, middle, last) for t in (s.message(s.tag), s.answer())]
            expect_equal(await alice.texts(thread), wanted, "the messages")

    await on_every_route(
        lambda route, last: with_growing_window(lambda seconds: attempt(route, last, seconds))
    )


async def replace_run(user: User, route: str, script: Script, strategy: str) -> None:
    earlier, word = await staged(user, "finished"), new_word()
    thread = earlier.thread
    first = await user.occupy(thread, word)
    run = await first.run_id()
    await user.eventually(lambda: user.state_text(thread), lambda s: word in s, "the input saved")

    (await second_run(user, thread, route, script, strategy)).accepted()

    state = await user.state_text(thread)
    for kept in (earlier.word, script.answer()):
        require_seen(user, kept, state)
    if strategy == "interrupt":
        expect(word in state, f"the interrupted run's input, {word}, to be kept", state)
        outcome = await user.outcome(thread, run)
        expect(outcome != "success", "the first run to be stopped", outcome)
    else:
        expect(word not in state, f"the first run's input, {word}, to be gone", state)
    await first.finish()
    expect_equal((await settled(user, thread))["status"], "idle", "the thread's status")


@clause("multitask.interrupt", "Under `interrupt`, the first run stops and its input is kept.")
async def test_interrupt(alice: User) -> None:
    await on_every_route(lambda route, script: replace_run(alice, route, script, "interrupt"))


@clause("multitask.rollback", "Under `rollback`, the first run stops and what it wrote is removed.")
async def test_rollback(alice: User) -> None:
    await on_every_route(lambda route, script: replace_run(alice, route, script, "rollback"))


@clause("multitask.race", "Of runs that start at once, each that reports success is in the state.")
async def test_racing_runs(alice: User) -> None:
    async def race(strategy: str | None) -> None:
        thread = await alice.create_thread()
        words = [new_word() for _ in range(3)]
        scripts = {w: lasting(0.05, w) if alice.target.scripted else None for w in words}
        streams = await together(
            *(alice.try_stream(thread, w, scripts[w], multitask_strategy=strategy) for w in words)
        )
        await together(*(stream.finish() for stream in streams))
        admitted = {w: s for w, s in zip(words, streams, strict=True) if s.reply.succeeded}
        if not admitted:
            streams[0].reply.accepted()
        await settled(alice, thread)

        # Judged only now that everything is recorded, so no order of arrival is assumed.
        succeeded = []
        for word, stream in admitted.items():
            path = path_of(thread, f"/runs/{await stream.run_id()}")
            recorded = (await alice.request("GET", path)).succeeded  # a rollback may remove it
            outcome = recorded and await alice.outcome(thread, await stream.run_id())
            if "success" in (outcome, stream.status):
                succeeded.append(word)
        state = await alice.state_text(thread)
        signs = [script.answer() if (script := scripts[word]) else word for word in succeeded]
        if any(word in state for word in words) or alice.target.probe_graph:
            lost = [sign for sign in signs if sign not in state]
            expect(not lost, f"every successful run in the state, also {lost}", state)
        for word in set(words) - admitted.keys():
            expect(word not in state, f"nothing of the refused run {word}", state)

    await each((None, "reject", "enqueue", "interrupt", "rollback"), race)


@clause("multitask.other-threads", "A running thread holds up none of the user's other threads.")
async def test_other_threads(alice: User) -> None:
    busy = await staged(alice, "running")
    await alice.chat(await alice.create_thread(), multitask_strategy="reject")
    await alice.chat(await alice.create_thread(), multitask_strategy="interrupt")
    expect_equal((await alice.run(busy.thread, busy.run))["status"], "running", "the first run")
