"""Picking a stream up again with Last-Event-ID."""

import json
from collections import Counter

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Stream, User
from threadproof.harness.client.stream import data_of
from threadproof.harness.client.user import path_of
from threadproof.harness.script import Script
from threadproof.harness.sse import Event
from threadproof.harness.suites.core.stages import RESUMABLE, new_word, require_overlap
from threadproof.harness.verdicts import (
    Unsupported,
    each,
    expect,
    expect_equal,
    together,
    with_growing_window,
)

MODES = ["messages-tuple", "values", "updates", "custom"]


def content(events: list[Event]) -> list[str]:
    """The graph's own events. Each connection may have its own opening, heartbeats and `end`."""
    return [
        f"{event.name} {json.dumps(data_of(event), sort_keys=True)}"
        for event in events
        if event.mode in ("messages", "values", "updates", "custom")
    ]


def last_id(events: list[Event]) -> str:
    if not events or not events[-1].id:
        raise Unsupported("events have no ids to rejoin from")
    return events[-1].id


def expect_rest(stream: Stream, wanted: list[Event]) -> None:
    got, rest = content(stream.events), content(wanted)
    for position, (event, original) in enumerate(zip(got, rest, strict=False)):
        expect_equal(event, original, f"event {position + 1} of the rest")
    expect_equal(len(got), len(rest), "the number of remaining events")
    # Clients raise on this event alone. Its wording may differ when it is replayed.
    if any(event.mode == "error" for event in wanted):
        errors = sum(event.mode == "error" for event in stream.events)
        expect_equal(errors, 1, "the number of `error` events")


async def rejoined(user: User, thread: str, run: str, seen: list[Event]) -> Stream:
    stream = await user.rejoin(thread, run, last_id(seen))
    stream.reply.offered()
    return stream


@clause("rejoin.ids", "No two events of a run share an id.")
async def test_event_ids(alice: User) -> None:
    script = Script(tokens=120) if alice.target.scripted else None
    stream = await alice.chat(await alice.create_thread(), script=script, **RESUMABLE)
    ids = Counter(event.id for event in stream.events if event.id and content([event]))
    if not ids:
        raise Unsupported("events have no ids")
    expect_equal([id for id, times in ids.items() if times > 1], [], "ids that repeat")


@clause("rejoin.during", "Rejoining a live run gives the rest exactly once, and then ends.")
async def test_rejoin_during(alice: User) -> None:
    async def attempt(how: str, seconds: float) -> None:
        thread, script = await alice.create_thread(), Script(new_word(), 26, pace=seconds / 25)
        first = await alice.stream(thread, script=script, stream_mode=MODES, **RESUMABLE)
        run = await first.run_id()
        for _ in range(3):
            await first.next_token()
        if how == "beside the first reader":
            # Rejoining from further back makes the server join its replay to the live events.
            seen = first.events[:-2]
            others = await together(*(rejoined(alice, thread, run, seen) for _ in range(2)))
            require_overlap(first, seconds)
            await together(first.finish(), *(other.finish() for other in others))
            expect_equal(first.answer, script.answer(), "the first reader's tokens")
            for other in others:
                expect_rest(other, first.events[len(seen) :])
            return
        await first.close()
        second = await rejoined(alice, thread, run, first.events)
        require_overlap(first, seconds)
        await second.next_token()
        await second.close()
        third = await (await rejoined(alice, thread, run, second.events)).finish()
        expect_equal(first.answer + second.answer + third.answer, script.answer(), "the tokens")

    await each(
        ("beside the first reader", "after each of two breaks"),
        lambda how: with_growing_window(lambda seconds: attempt(how, seconds)),
    )


@clause("rejoin.after", "Rejoining a finished run gives the rest exactly once, and then ends.")
async def test_rejoin_after(alice: User, check: Check) -> None:
    thread = await alice.create_thread()
    script = Script(new_word(), 120) if alice.target.scripted else None
    first = await alice.chat(thread, script=script, stream_mode=MODES, **RESUMABLE)
    await alice.chat(thread)  # a later run's events must not be mixed in
    run, events = await first.run_id(), first.events
    places = [place for place, event in enumerate(events, 1) if event.id]
    last_id([events[place - 1] for place in places])

    async def rejoin(place: int) -> None:
        stream = await (await rejoined(alice, thread, run, events[:place])).finish()
        expect_rest(stream, events[place:])
        expect(not stream.failed, "no error from a run that succeeded", stream.summary())

    # Ids that are compared as text go wrong where they gain a digit.
    chosen = {
        *places[:1],
        *places[8:10],
        *places[98:100],
        *places[-3:],
        check.random.choice(places),
    }
    await each(sorted(chosen), rejoin, lambda place: f"after event {place}")


@clause("rejoin.outcome", "A rejoined stream ends with its run, and tells the same outcome.")
async def test_rejoin_outcome(alice: User) -> None:
    async def rejoin(how: str) -> None:
        thread = await alice.create_thread()
        if how == "failed":
            first = await alice.stream(thread, script=Script(fail_after=3), **RESUMABLE)
            await first.next_token()
        else:
            first = await alice.occupy(thread, **RESUMABLE)
        run, seen = await first.run_id(), list(first.events)
        during = await rejoined(alice, thread, run, seen)
        if how == "cancelled":
            await alice.cancel(thread, run)
        await first.finish()
        for stream in (during, await rejoined(alice, thread, run, seen)):
            await stream.finish()
            expect_rest(stream, first.events[len(seen) :])
            if how == "failed":
                expect(stream.failed, "a stream that tells of the failure", stream.summary())
            expect(stream.status != "success", "no claim of success", stream.summary())

    await each(("failed", "cancelled"), rejoin)


@clause("rejoin.without-id", "Joining a stream with no id, or an unknown one, ends with the run.")
async def test_rejoin_without_id(alice: User, check: Check) -> None:
    thread = await alice.create_thread()
    script = Script(new_word(), 10, pace=0.02) if alice.target.scripted else None
    run = await alice.start(thread, script=script, stream_mode=MODES, stream_resumable=True)
    during = await alice.rejoin(thread, run)
    during.reply.offered()
    await during.finish()
    status = (await alice.run(thread, run))["status"]
    if script and during.answer:
        expect(script.answer().endswith(during.answer), "the last tokens, once", during.answer)
    elif script:
        expect(status != "pending", "a stream that lasts as long as its run", status)
    after = await (await alice.rejoin(thread, run)).finish()
    replays = bool(content(after.events))
    check.dialect("rejoin.replay", "Is a finished run replayed without Last-Event-ID?", replays)
    await (await alice.rejoin(thread, run, "999999999999999-0")).finish()


@clause(
    "rejoin.cancel-on-disconnect", "With `cancel_on_disconnect`, a reader's leaving stops the run."
)
async def test_cancel_on_disconnect(alice: User) -> None:
    thread = await alice.create_thread()
    first = await alice.occupy(thread, **RESUMABLE)
    run = await first.run_id()
    path = path_of(thread, f"/runs/{run}/stream?cancel_on_disconnect=true")
    reader = await alice.open("GET", path)
    reader.reply.accepted()
    await reader.next_token()
    await reader.close()
    outcome = await alice.outcome(thread, run)
    expect(outcome != "success", "a run that was stopped", outcome)
