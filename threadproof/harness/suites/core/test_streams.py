"""What a run's stream carries, when, and how it ends."""

import asyncio
import json
import re
import time
from contextlib import suppress
from itertools import pairwise
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Stream, User
from threadproof.harness.client.stream import text_in
from threadproof.harness.client.user import LIVE, path_of
from threadproof.harness.script import Script
from threadproof.harness.sse import token_of
from threadproof.harness.suites.core.stages import (
    RESUMABLE,
    is_values,
    lasting,
    new_word,
    require_seen,
    staged,
)
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Unsupported,
    Violation,
    each,
    expect,
    expect_equal,
    together,
    with_growing_window,
)

OPEN_STREAMS = 20  # more than the 15 connections of a default SQLAlchemy pool
FAILS_LATER = Script(fail_after=2)
WAYS = ("on a thread", "without a thread", "rejoined")


async def opened(user: User, way: str, script: Script | None, **options: Any) -> Stream:
    """A stream of a new run: `on a thread`, `without a thread`, or `rejoined`."""
    thread = None if way == "without a thread" else await user.create_thread()
    if thread is None or way != "rejoined":
        return await user.stream(thread, script=script, **options)
    first = await user.stream(thread, script=script, **RESUMABLE, **options)
    start = await first.until(is_values, "the run's first values")
    if start.id is None:
        raise Unsupported("events have no ids to rejoin from")
    stream = await user.rejoin(thread, await first.run_id(), start.id)
    stream.reply.accepted()
    return stream


@clause("streams.tokens", "Tokens arrive in order, exactly once, and only in their own stream.")
async def test_tokens(alice: User) -> None:
    async def stream(case: tuple[str, Any, dict[str, Any]]) -> None:
        way, modes, settings = case
        script = Script(tag=f"{new_word()}é漢", **settings)
        run = await (await opened(alice, way, script, stream_mode=modes)).finish()
        expect_equal(run.answer, script.answer(), "the tokens")
        thoughts = "".join(token.reasoning for token in map(token_of, run.events) if token)
        if alice.target.probe_graph:
            expect_equal(thoughts, "".join(script.reasoning_tokens()), "the reasoning tokens")

    everything = ["values", "updates", "custom", "messages-tuple"]
    cases: list[tuple[str, Any, dict[str, Any]]] = [
        ("on a thread", "messages-tuple", {"tokens": 1}),
        ("on a thread", ["messages-tuple"], {"tokens": 130}),
        ("on a thread", ["messages-tuple"], {"tokens": 12, "repeat": 3}),
        ("on a thread", ["messages-tuple"], {"tokens": 5, "reasoning": 3}),
        ("on a thread", ["messages-tuple", "values"], {"tokens": 8, "pace": 0.01}),
        ("on a thread", everything, {"tokens": 30}),
        ("without a thread", ["messages-tuple"], {"tokens": 30}),
    ]
    # Many plain runs too, for faults that come only now and then.
    await each(
        [*cases, *[("on a thread", ["messages-tuple", "values"], {"tokens": 12})] * 13], stream
    )


@clause("streams.modes", "Each stream mode that is accepted sends its events, once and in order.")
async def test_modes(alice: User) -> None:
    async def stream(modes: list[str]) -> None:
        word = new_word()
        script = Script(tag=word, tokens=12) if alice.target.probe_graph else None
        run = await alice.chat(await alice.create_thread(), word, script, stream_mode=modes)
        names = [event.name for event in run.events]
        if "values" in modes:
            expect("values" in names, "values events", names)
            require_seen(alice, script.answer() if script else word, run.data("values")[-1])
        if "updates" in modes:
            expect("updates" in names, "updates events", names)
        if script is None:
            return
        if "updates" in modes:
            answers = [u for u in run.data("updates") if script.answer() in json.dumps(u)]
            expect_equal([list(update) for update in answers], [["answer"]], "the node's update")
        if "values" in modes:
            sizes = [len(values.get("messages", ())) for values in run.data("values")]
            expect_equal(sizes, [1, 2], "the number of messages in each values event")
        if "custom" in modes:
            expect_equal(run.data("custom"), [{"answering": word}], "the custom events")
        if "messages" in modes:
            expect_growing([*filter(None, map(text_in, run.events))], script, run)
        for mode in {"debug", "tasks", "checkpoints", "events"}.intersection(modes):
            expect(script.answer() in json.dumps(run.data(mode)), f"the answer in {mode}", names)

    alone = ["values", "updates", "custom", "messages", "debug", "tasks", "checkpoints", "events"]
    cases = [[mode] for mode in alone[: None if alice.target.probe_graph else 2]]
    await each([*cases, ["updates", "custom", "values"]], stream)


def expect_growing(texts: list[str], script: Script, run: Stream) -> None:
    """The `messages` mode sends the answer so far, or on some servers its tokens."""
    if "".join(texts) != script.answer():
        expect(texts and texts[-1] == script.answer(), "the whole answer at last", run.summary())
        growing = all(longer.startswith(shorter) for shorter, longer in pairwise(texts))
        expect(growing, "an answer that only grows", texts)


@clause("streams.live", "Tokens arrive as they are made: no buffer or compression holds them back.")
async def test_tokens_are_live(alice: User) -> None:
    async def attempt(way: str, mode: str, source: str, pace: float) -> None:
        nested = source == "a subgraph"
        script = Script(tokens=4, delay=pace, pace=pace, subgraph=int(nested))
        options = {"stream_subgraphs": True} if nested else {}
        stream = await opened(alice, way, script, stream_mode=[mode, "values"], **options)
        arrivals = []
        while script.text_tokens()[-1] not in await stream.next_token():
            arrivals.append(time.monotonic())
        gaps = [later - earlier for earlier, later in pairwise([*arrivals, time.monotonic()])]
        if len(gaps) < 3 or min(gaps) < pace / 3:
            seen = f"gaps of {[round(gap, 2) for gap in gaps]} s"
            raise Unproven(Violation(f"4 tokens, {pace} s apart", seen))

    sources = ["the graph", "a subgraph"] if alice.target.probe_graph else ["the graph"]
    cases = [(way, "messages-tuple", source) for way in WAYS for source in sources]
    cases.append(("on a thread", "messages", "the graph"))
    await each(cases, lambda c: with_growing_window(lambda s: attempt(*c, s), (0.1, 0.5, 2.0)))


@clause("streams.heartbeat", "A silent stream sends heartbeats, so that no proxy drops it.")
async def test_heartbeat(alice: User) -> None:
    longest = alice.target.heartbeat

    async def listen(case: tuple[str, str]) -> None:
        way, when = case
        silence = 2 * longest + alice.timeout
        script = Script(tokens=2, pace=silence, delay=0 if when == "between tokens" else silence)
        # Hanging up is the only way to stop a run that has no thread.
        options = {"on_disconnect": "cancel"} if way == "without a thread" else {}
        stream = await opened(alice, way, script, **options)
        if when == "between tokens":
            await stream.next_token()
        elif way != "rejoined":
            await stream.until(is_values, "the run's first values")
        for _ in range(2):
            began = time.monotonic()
            while time.monotonic() < began + 0.2:  # what comes sooner is part of the last burst
                expect(await stream.sign_of_life(longest), "a stream that stays open", "its end")

    await each([*((way, "at first") for way in WAYS), ("on a thread", "between tokens")], listen)


@clause("streams.headers.run", "A stream is `text/event-stream`, and its headers name its run.")
async def test_headers_name_the_run(alice: User, check: Check) -> None:
    thread = await alice.create_thread()
    for _ in range(2):
        stream = await alice.chat(thread)
        headers, run = stream.reply.headers, await stream.run_id()
        kind = headers.get("content-type", "")
        expect(kind.startswith("text/event-stream"), "Content-Type: text/event-stream", kind)
        named = headers.get("content-location", "")
        wanted = path_of(thread, f"/runs/{run}")
        expect(wanted in named, f"a Content-Location with {wanted}", named or "none")
        expect(run in headers.get("location", run), f"a Location with {run}", dict(headers))
        for metadata in stream.data("metadata"):
            expect_equal(metadata.get("run_id", run), run, "the run in the metadata event")
        (await alice.request("GET", path_of(thread, f"/runs/{run}"))).offered()
    with suppress(Unsupported):
        headers = (await alice.chat(None)).reply.headers
        named = headers.get("content-location", "none")
        expect("/runs/" in named, "a Content-Location on a run without a thread", named)
    check.dialect(
        "stream.location", "Is there a Location to rejoin at?", "location" in stream.reply.headers
    )
    check.dialect("stream.end", "Is there an `end` event?", bool(stream.data("end")))
    check.dialect("stream.crlf", "Do lines end in CRLF?", stream.uses_crlf)


@clause("streams.headers.buffering", "A stream's headers forbid proxies to buffer or cache it.")
async def test_headers_forbid_buffering(alice: User) -> None:
    async def look(way: str) -> None:
        headers = (await (await opened(alice, way, None)).finish()).reply.headers
        caching = headers.get("cache-control", "")
        expect(
            re.search("no-cache|no-store", caching), "Cache-Control: no-cache", caching or "none"
        )
        if headers.get("x-accel-buffering", "").lower() == "no":
            return
        gateway = re.search("nginx|openresty|cloudflare", headers.get("server", ""), re.IGNORECASE)
        if gateway or "via" in headers:
            raise NotObservable("a gateway in front of the server may have used up the header")
        raise Violation("X-Accel-Buffering: no", headers.get("x-accel-buffering", "none"))

    await each(WAYS, look)


@clause("streams.ends", "A stream ends, however its run does.")
async def test_stream_ends(alice: User) -> None:
    async def end(how: str) -> None:
        if how == "deleted":  # whether or not the delete stops the run
            subject = await staged(alice, "new")
            subject.stream = await alice.stream(subject.thread, script=lasting(0.3))
            await subject.stream.next_token()
        else:
            subject = await staged(alice, "running" if how == "cancelled" else how)
        if how == "cancelled":
            await alice.cancel(subject.thread, subject.run)
        elif how == "deleted" and (await alice.request("DELETE", path_of(subject.thread))).refused:
            raise Unsupported("a busy thread can't be deleted")
        if subject.stream:
            names = [event.name for event in (await subject.stream.finish()).events]
            expect("end" not in names[:-1], "no event after `end`", names[-10:])

    await each(("finished", "failed", "interrupted", "cancelled", "deleted"), end)


@clause("streams.outcome", "What a stream says of the outcome agrees with the run's record.")
async def test_outcome(alice: User) -> None:
    async def end(case: tuple[str, str]) -> None:
        (how, mode), thread = case, await alice.create_thread()
        if how == "cancelled":
            stream = await alice.occupy(thread)
            await alice.cancel(thread, await stream.run_id())
        else:
            script = scripts[how]
            stream = await alice.stream(thread, script=script, stream_mode=[mode])
        run = await (await stream.finish()).run_id()
        recorded = (await alice.run(thread, run))["status"]
        if recorded in LIVE and stream.status is None:
            recorded = await alice.outcome(thread, run)
        if stream.status in (*LIVE, "success", "error", "interrupted", "timeout"):
            expect_equal(recorded, stream.status, "a record that says what the `end` event does")
        if how != "cancelled":  # some streams tell of a cancel with an `error` event
            said = "error" if stream.failed else "success"
            expect_equal(said, recorded, "a stream that tells the recorded outcome")

    scripts = {"success": None, "fails at once": Script(fail_after=0), "fails later": FAILS_LATER}
    modes = ("messages-tuple", "values", "updates")
    await each([("cancelled", ""), *((how, mode) for how in scripts for mode in modes)], end)


@clause("streams.next-run", "As soon as a stream has ended, the thread admits the next run.")
async def test_next_run_is_admitted(alice: User) -> None:
    strict: dict[str, Any] = {"multitask_strategy": "reject"}
    await alice.chat(await alice.create_thread(), **strict)

    async def follow(how: str) -> None:
        thread = await alice.create_thread()
        if how == "cancelled":
            stream = await alice.occupy(thread)
            await alice.cancel(thread, await stream.run_id())
        else:
            stream = await alice.stream(thread, script=FAILS_LATER if how == "failed" else None)
        for _ in range(4 if how == "finished" and alice.target.scripted else 1):
            await stream.until_end()
            stream = await alice.try_stream(thread, **strict)
            expect(stream.reply.succeeded, "the next run to be admitted", str(stream.reply))
        await stream.finish()

    async def follow_answer(route: str) -> None:
        thread = await alice.create_thread()
        if route == "wait":
            await alice.wait(thread)
        else:
            await alice.join(thread, await alice.start(thread))
        await alice.chat(thread, **strict)

    await each(("finished", "failed", "cancelled"), follow)
    with suppress(Unsupported):
        await each(("wait", "join"), follow_answer)


@clause("streams.slow-reader", "A reader that falls far behind still gets every token.")
async def test_slow_reader(alice: User) -> None:
    # More events than a usual queue holds, and more bytes than the kernel's socket buffers do.
    thread, script = await alice.create_thread(), Script(tag="w" * 4500, tokens=1100)
    stream = await alice.stream(thread, script=script, stream_mode=["messages-tuple"])
    # Until the run is over, or for a while if the server rightly makes the run wait for its reader.
    for _ in range(30):
        await asyncio.sleep(0.1)
        if (await alice.get(thread))["status"] != "busy":
            break
    got, wanted = (await stream.finish()).answer.split(), script.answer().split()
    expect(got == wanted, f"{len(wanted)} tokens in order", f"{len(got)}; {stream.summary()}")


@clause("streams.many-open", "Open streams hold no database connection: other requests go on.")
async def test_many_open_streams(alice: User) -> None:
    threads = await together(*(alice.create_thread() for _ in range(OPEN_STREAMS)))
    silent = Script(delay=alice.timeout * 3)
    alice.run_body(script=silent)  # without a script there is nothing to hold a stream open
    opening = [asyncio.create_task(alice.try_stream(t, script=silent)) for t in threads]
    try:
        # A server with few workers may keep some of them waiting, which is no fault.
        done, _ = await asyncio.wait(opening, timeout=3)
        for task in done:
            task.result()
        await alice.get(thread := await alice.create_thread())
        await alice.state(thread)
        await alice.search()
    finally:
        for task in opening:
            task.cancel()
        await asyncio.gather(*opening, return_exceptions=True)
