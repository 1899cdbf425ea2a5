"""Stopping a run: by request, or by hanging up."""

import asyncio

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.client.user import ENDLESS, LIVE, path_of
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import (
    RESUMABLE,
    is_values,
    lasting,
    new_word,
    outlast,
    require_overlap,
    require_seen,
    settled,
    staged,
)
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Violation,
    each,
    expect,
    expect_equal,
    with_growing_window,
)


@clause("runs.cancel.stops", "A cancelled run stops for good, and its thread takes the next run.")
async def test_cancel(alice: User, check: Check) -> None:
    async def attempt(seconds: float) -> None:
        earlier, script = await staged(alice, "finished"), lasting(seconds, new_word())
        stream = await alice.stream(thread := earlier.thread, "cancelled", script)
        run = await stream.run_id()
        await stream.next_token()
        reply = await alice.request("POST", path_of(thread, f"/runs/{run}/cancel"))
        # A server may pass the request on to its worker, so leave it half of the run for that.
        require_overlap(stream, seconds / 2)
        reply.offered()
        outcome = await alice.outcome(thread, run)
        await outlast(stream, seconds)
        state = await alice.state_text(thread)
        if outcome == "success" or script.answer() in state:
            raise Unproven(Violation("a run that stops", f"{outcome}, with the state {state}"))
        expect_equal(await alice.outcome(thread, run), outcome, "a status that stays")
        check.dialect("cancel.run-status", "Status of a cancelled run", outcome)
        partial = f"{script.tag}-0" in state
        check.dialect("cancel.partial", "Does a cancelled run keep its partial answer?", partial)
        await settled(alice, thread)
        await alice.chat(thread, word := new_word())
        for kept in (earlier.word, word):
            require_seen(alice, kept, await alice.state(thread))

    await with_growing_window(attempt)


@clause("runs.cancel.wait", "Cancel with `wait` answers only once the run has stopped.")
async def test_cancel_and_wait(alice: User) -> None:
    async def cancel(when: str) -> None:
        thread = await alice.create_thread()
        if when == "in mid-answer":
            run = await (await alice.occupy(thread)).run_id()
        else:
            run = await alice.start(thread, script=ENDLESS)
        await alice.cancel(thread, run, "wait=1&action=interrupt")
        status = (await alice.run(thread, run))["status"]
        expect(status not in (*LIVE, "success"), "a run that was stopped", status)
        await settled(alice, thread)

    await each(("in mid-answer", "at its very start"), cancel)


@clause("runs.cancel.rollback", "Cancel with `rollback` removes what that run wrote, and no more.")
async def test_cancel_and_roll_back(alice: User) -> None:
    earlier, word = await staged(alice, "finished"), new_word()
    thread = earlier.thread
    run = await (await alice.occupy(thread, word)).run_id()
    await alice.eventually(lambda: alice.state_text(thread), lambda s: word in s, "the input saved")
    await alice.cancel(thread, run, "wait=0&action=rollback")
    await settled(alice, thread)
    await alice.chat(thread)
    state = await alice.state_text(thread)
    expect(word not in state, f"a state without {word}", state)
    require_seen(alice, earlier.word, state)


@clause("runs.cancel.only-that", "A late cancel changes neither the finished run nor the next one.")
async def test_cancel_finished(alice: User, check: Check) -> None:
    done, script = await staged(alice, "finished"), lasting(0.3, new_word())
    stream = await alice.stream(done.thread, script=script)
    await stream.next_token()
    reply = await alice.request("POST", path_of(done.thread, f"/runs/{done.run}/cancel"))
    check.dialect("cancel.finished", "Status of cancelling a finished run", reply.status)
    expect_equal((await stream.finish()).answer, script.answer(), "the next run's answer")
    for run in (done.run, await stream.run_id()):
        expect_equal(await alice.outcome(done.thread, run), "success", "the run's status")


@clause("runs.cancel.queued", "A run that is cancelled while queued never starts.")
async def test_cancel_queued(alice: User) -> None:
    thread, word = await alice.create_thread(), new_word()
    first = await (await alice.occupy(thread)).run_id()
    queued = await alice.start(thread, word, multitask_strategy="enqueue")
    await alice.cancel(thread, queued)
    outcome = await alice.outcome(thread, queued)
    expect(outcome != "success", "a run that was stopped", outcome)
    expect_equal((await alice.run(thread, first))["status"], "running", "the first run's status")
    expect_equal((await alice.get(thread))["status"], "busy", "the thread's status")
    await alice.cancel(thread, first)
    await alice.chat(thread, multitask_strategy="enqueue")
    expect(word not in (state := await alice.state_text(thread)), f"no {word} in the state", state)


async def expect_stop(user: User, thread: str, run: str, in_silence: bool) -> None:
    # In silence, a server may notice a lost client only when its next heartbeat can't be sent.
    seconds = user.timeout + (user.target.heartbeat if in_silence else 0)
    record = await user.eventually(
        lambda: user.run(thread, run), lambda seen: seen["status"] not in LIVE, "a stop", seconds
    )
    expect(record["status"] != "success", "a run that was stopped", record["status"])
    await settled(user, thread)


@clause("runs.disconnect.cancel", "With `on_disconnect: cancel`, hanging up stops the run.")
async def test_disconnect_cancels(alice: User) -> None:
    async def hang_up(when: str) -> None:
        thread = await alice.create_thread()
        script = ENDLESS if when == "in mid-answer" else Script(delay=120)
        stream = await alice.stream(thread, script=script, on_disconnect="cancel")
        run = await stream.run_id()
        await (stream.next_token() if script is ENDLESS else stream.until(is_values, "values"))
        await stream.close()
        await expect_stop(alice, thread, run, in_silence=script is not ENDLESS)

    await each(("in mid-answer", "in silence"), hang_up)


async def leave_a_wait(user: User, on_disconnect: str, linger: float) -> tuple[str, str, bool]:
    """Hang up in mid-run. Gives the thread, the run, and whether the answer had begun."""
    thread = await user.create_thread()
    body = user.run_body(script=ENDLESS, on_disconnect=on_disconnect)
    opening = asyncio.create_task(user.open("POST", path_of(thread, "/runs/wait"), body))

    async def running() -> list[str]:
        if opening.done():
            opening.result().reply.accepted()
        return [run["run_id"] for run in await user.runs(thread) if run["status"] == "running"]

    try:
        run, *_ = await user.eventually(running, bool, "the run to start")
        begun, _ = await asyncio.wait([opening], timeout=linger)
    finally:
        opening.cancel()
        await asyncio.gather(opening, return_exceptions=True)
    await user.hang_up()
    return thread, run, bool(begun)


@clause("runs.disconnect.wait", "With `on_disconnect: continue`, a run outlives a wait for it.")
async def test_disconnect_from_wait(alice: User) -> None:
    thread, run, _ = await leave_a_wait(alice, "continue", linger=0)
    await asyncio.sleep(0.2)
    expect_equal((await alice.run(thread, run))["status"], "running", "the run's status")


@clause("runs.disconnect.wait-cancel", "With `on_disconnect: cancel`, leaving a wait stops a run.")
async def test_disconnect_from_wait_cancels(alice: User) -> None:
    thread, run, answer_had_begun = await leave_a_wait(alice, "cancel", linger=1)
    if not answer_had_begun:
        await asyncio.sleep(1)
        if (await alice.run(thread, run))["status"] in LIVE:
            raise NotObservable("no answer had begun, so a gateway may have hidden the hang-up")
    await expect_stop(alice, thread, run, in_silence=True)


@clause("runs.disconnect.continue", "With `on_disconnect: continue`, the run outlives its readers.")
async def test_disconnect_continues(alice: User) -> None:
    async def attempt(who: str, seconds: float) -> None:
        thread, script = await alice.create_thread(), lasting(seconds, new_word())
        options = RESUMABLE if who == "a second reader" else {"on_disconnect": "continue"}
        stream = await alice.stream(thread, script=script, **options)
        run = await stream.run_id()
        if who != "the client, at once":
            await stream.next_token()
        if who == "a second reader":
            await (await alice.rejoin(thread, run)).close()
        await stream.close()
        require_overlap(stream, seconds)
        await asyncio.sleep(seconds / 2)
        expect_equal(await alice.outcome(thread, run), "success", "the run's status")
        require_seen(alice, script.answer(), await alice.state(thread))

    await each(
        ("the client, at once", "the client, in mid-answer", "a second reader"),
        lambda who: with_growing_window(lambda seconds: attempt(who, seconds)),
    )
