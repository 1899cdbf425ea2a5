"""A thread's state: turns, writes, interrupts, forks and subgraphs."""

import json
import re
from contextlib import suppress
from itertools import product
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, User
from threadproof.harness.client.stream import data_of, text_in
from threadproof.harness.client.user import BRIEF, RUN_ROUTES, messages_in, path_of, texts_in
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import (
    Request,
    Staged,
    checkpoint_of,
    glimpse,
    new_word,
    reads_of,
    require_seen,
    settled,
    staged,
    watches_of,
)
from threadproof.harness.verdicts import NotObservable, Unsupported, each, expect, expect_equal


def turn(text: str, script: Script = BRIEF) -> list[str]:
    """The two messages that one turn adds to the probe graph's state."""
    return [script.message(text), script.answer()]


@clause("state.empty", "A thread that has never run has empty state and history, not an error.")
async def test_never_run(alice: User) -> None:
    thread = await alice.create_thread()
    state = await alice.state(thread)
    values = state["values"] or {}
    is_empty = isinstance(values, dict) and not any(values.values()) and not state.get("next")
    expect(is_empty, "an empty state", state)
    history = await alice.history(thread)
    expect(not any(map(messages_in, history)), "an empty history", history)
    for request in ("/state?subgraphs=true", "?include_state=true"):
        (await alice.request("GET", path_of(thread, request))).accepted()


@clause("state.turns", "Each turn sees the earlier ones, and adds its own messages once.")
async def test_turns(alice: User) -> None:
    thread, words = await alice.create_thread(), list[str]()
    for _ in range(7 if alice.target.scripted else 2):
        words.append(new_word())
        stream = await alice.chat(thread, words[-1])
        state = await alice.state(thread)
        require_seen(alice, words[-1], state)
        if alice.target.probe_graph:
            wanted = [text for word in words for text in turn(word)]
            expect_equal(texts_in(state), wanted, "the messages")
            last = Json(values=(stream.data("values") or [None])[-1])
            expect_equal(texts_in(last), wanted, "the stream's last values")
            expect_equal(stream.answer, BRIEF.answer(), "this turn's tokens alone")
        else:
            require_seen(alice, words[0], state)


@clause("state.long", "A long conversation is kept whole.")
async def test_long_conversation(alice: User, check: Check) -> None:
    check.needs_probe_graph()
    thread, earlier = await alice.create_thread(), [f"message {n // 2}" for n in range(130)]
    asked = [{"role": "user", "content": text} for text in (*earlier, BRIEF.message())]
    await alice.chat(thread, input={"messages": asked})
    await alice.chat(thread, "next")
    for state in (await alice.state(thread), *await alice.history(thread, limit=1)):
        expect_equal(texts_in(state), [*earlier, *turn("hello"), *turn("next")], "the messages")


@clause("state.message-ids", "A message has one id, in the stream, the state and the history.")
async def test_message_ids(alice: User) -> None:
    thread = await alice.create_thread()
    stream = await alice.chat(thread)
    if not (first := [message.get("id") for message in messages_in(await alice.state(thread))]):
        raise NotObservable("the graph's state has no messages")
    if alice.target.probe_graph:
        expect(all(first) and len(set(first)) == 2, "two messages with ids of their own", first)
        streamed = {data_of(event)[0].get("id") for event in stream.events if text_in(event)}
        expect_equal([*streamed], first[1:], "the id on the answer's tokens")
        last = messages_in(Json(values=(stream.data("values") or [None])[-1]))
        expect_equal([message.get("id") for message in last], first, "ids in the last values")
        own = {"role": "user", "content": BRIEF.message(), "id": new_word()}
        await alice.chat(thread, input={"messages": [own]})
        first.append(own["id"])
    for state in (await alice.state(thread), *await alice.history(thread)):
        ids = [message.get("id") for message in messages_in(state)][: len(first)]
        if alice.target.probe_graph or len(ids) == len(first):
            expect_equal(ids, first[: len(ids)], "the first messages' ids")


async def expect_text_kept(user: User, text: str) -> None:
    thread = await user.create_thread()
    stream = await user.try_stream(thread, text)
    stream.reply.accepted()
    await stream.finish()
    expect(not stream.failed, "a run that succeeds", stream.summary())
    streamed = Json(values=(stream.data("values") or [None])[-1])
    for state in (streamed, await user.state(thread), *(await user.history(thread))[:1]):
        expect_equal(texts_in(state), turn(text), "the messages")
    await user.get(thread)
    with suppress(Unsupported):
        await user.search()
        waited = (await user.wait(thread)).object()
        expect_equal(texts_in(Json(values=waited))[:2], turn(text), "the messages that wait gives")


@clause("state.text", "A message's text is kept exactly, on every route that shows it.")
async def test_text(alice: User, check: Check) -> None:
    check.needs_probe_graph()
    texts = (" é 漢 😀 e\u0301 \u2028 \u2029 \x85 \r\n\ndata: x\n\n <b>\\\"'", "long 漢" * 12_000)
    await each(texts, lambda text: expect_text_kept(alice, text), lambda text: ascii(text[:30]))


@clause("state.nul", "A message with a NUL character is kept exactly, or refused.")
async def test_nul(alice: User, check: Check) -> None:
    check.needs_probe_graph()
    await expect_text_kept(alice, "a\0b")


@clause("state.write.before-first-run", "State that is written before the first run is kept.")
async def test_write_first(alice: User, check: Check, secret: str) -> None:
    check.needs_probe_graph()
    note = {"messages": [{"role": "user", "content": secret}]}
    try:
        await alice.write_state(thread := await alice.create_thread(), note)
    except Unsupported:
        # Until a thread has run, some servers know its graph only from this key.
        thread = await alice.create_thread(metadata={"graph_id": alice.target.assistant})
        await alice.write_state(thread, note)
    expect_equal(await alice.texts(thread), [secret], "the messages after the write")
    await alice.chat(thread, "next")
    expect_equal(await alice.texts(thread), [secret, *turn("next")], "the messages after a run")


@clause("state.write.kept", "A state update is the new head, and the next turn sees it.")
async def test_write(alice: User, check: Check, secret: str) -> None:
    check.needs_probe_graph()
    subject = await staged(alice, "finished")
    thread, [_, answer] = subject.thread, messages_in(await alice.state(subject.thread))
    edit = {"role": "assistant", "content": "edited", "id": answer["id"]}
    await alice.write_state(thread, {"messages": [edit]})
    await alice.write_state(
        thread, {"messages": [{"role": "user", "content": secret}]}, as_node="answer"
    )
    wanted = [BRIEF.message(subject.word), "edited", secret]
    expect_equal(await alice.texts(thread), wanted, "the messages")
    expect_equal([*map(texts_in, await alice.history(thread))][:1], [wanted], "the newest history")
    await alice.chat(thread, "next")
    expect_equal(await alice.texts(thread), [*wanted, *turn("next")], "the messages after a run")


async def two_turns(user: User) -> tuple[str, Json]:
    """A thread with two turns, and its state after the first."""
    thread = await user.create_thread()
    await user.chat(thread, "first")
    earlier = await user.state(thread)
    await user.chat(thread, "second")
    return thread, earlier


@clause("state.at-checkpoint", "The state at an earlier checkpoint is what it was then.")
async def test_state_at_checkpoint(alice: User) -> None:
    thread, earlier = await two_turns(alice)
    path, id = path_of(thread, "/state"), checkpoint_of(earlier)

    async def read(request: Request) -> None:
        state = (
            (await alice.request(request.method, request.path, request.body)).accepted().object()
        )
        expect_equal(checkpoint_of(state), id, "the checkpoint")
        expect_equal(state["values"], earlier["values"], "the values")

    reads = [
        Request("in the path", "GET", f"{path}/{id}"),
        Request("in the body", "POST", f"{path}/checkpoint", {"checkpoint": {"checkpoint_id": id}}),
    ]
    await each(reads, read, lambda request: request.name)


@clause(
    "state.fork", "A run or an update from an earlier checkpoint forks there, and loses nothing."
)
async def test_fork(alice: User, check: Check) -> None:
    check.needs_probe_graph()

    async def fork(case: tuple[str, str]) -> None:
        how, option = case
        thread, earlier = await two_turns(alice)
        old_head, id = checkpoint_of(await alice.state(thread)), checkpoint_of(earlier)
        named: dict[str, Any] = {option: id if option == "checkpoint_id" else earlier["checkpoint"]}
        if how in RUN_ROUTES:
            await alice.turn_by(how, thread, "other", **named)
        else:
            await alice.write_state(thread, {"messages": [("user", "other")]}, **named)
        added = turn("other") if how in RUN_ROUTES else ["other"]
        expect_equal(await alice.texts(thread), [*turn("first"), *added], "the fork's messages")
        known = [checkpoint_of(entry) for entry in await alice.history(thread)]
        expect(old_head in known, f"the old branch, {old_head}, still in the history", known)

    await each(
        [(h, o) for h in (*RUN_ROUTES, "/state") for o in ("checkpoint", "checkpoint_id")], fork
    )


@clause("state.interrupt", "An interrupt pauses the run with its question, and a resume goes on.")
async def test_interrupt(alice: User, check: Check) -> None:
    check.needs_probe_graph()

    async def pause_and_resume(case: tuple[Any, int, str]) -> None:
        value, subgraph, route = case
        script = Script(tag=new_word(), tokens=3, interrupt=1, subgraph=subgraph)
        thread, question = await alice.create_thread(), json.dumps({"question": script.tag})
        paused = await alice.chat(thread, "ask", script)
        expect(
            question in json.dumps(paused.data("values") + paused.data("updates")),
            f"the question {question} in the stream",
            paused.summary(),
        )
        state = await alice.state(thread)
        expect(state["next"], "a node waiting to run", state)
        expect(question in json.dumps(state), f"the question {question} in the state", state)
        expect_equal((await settled(alice, thread))["status"], "interrupted", "the thread's status")
        outcome = await alice.outcome(thread, await paused.run_id())
        check.dialect("interrupt.run-status", "Status of a run that paused", outcome)

        await alice.turn_by(route, thread, input=None, command={"resume": value})
        state = await alice.state(thread)
        expect_equal(texts_in(state), turn("ask", script), "the messages")
        expect_equal(state["values"]["resumed_with"], value, "the value that the graph was given")
        expect(not state["next"], "nothing waiting to run", state)
        expect_equal((await settled(alice, thread))["status"], "idle", "the thread's status")

    streamed = [("yes", 0), ({"choice": [1, "é"]}, 0), (False, 0), ("yes", 1)]
    cases = [(value, subgraph, RUN_ROUTES[0]) for value, subgraph in streamed]
    await each([*cases, *((7, 0, route) for route in RUN_ROUTES[1:])], pause_and_resume)


@clause("state.command", "Every part of a command is applied: `resume`, `update` and `goto`.")
async def test_command(alice: User, check: Check) -> None:
    check.needs_probe_graph()

    async def command(case: tuple[str, str]) -> None:
        (part, route), thread, word = case, await alice.create_thread(), new_word()
        script = Script(tag=word, tokens=2, interrupt=int(part == "resume"))
        await alice.chat(thread, "ask", script)
        await settled(alice, thread)
        given = {"resume": "yes"} if part == "resume" else {"goto": "answer"}
        await alice.turn_by(
            route, thread, input=None, command={**given, "update": {"recalled": [word]}}
        )
        state = await alice.state(thread)
        expect_equal(state["values"].get("recalled"), [word], "the value of the update")
        answers = texts_in(state).count(script.answer())
        expect_equal(answers, 1 if part == "resume" else 2, "the number of answers")

    await each(product(("resume", "goto"), RUN_ROUTES), command)


@clause(
    "state.breakpoint", "`interrupt_before` and `interrupt_after` stop there, and a run goes on."
)
async def test_breakpoint(alice: User, check: Check) -> None:
    check.needs_probe_graph()
    script = Script(tokens=3, block=0.001)  # goes through the node `block`, then `answer`

    async def stop(case: tuple[tuple[str, str], str]) -> None:
        ((option, node), route), thread = case, await alice.create_thread()
        await alice.turn_by(route, thread, "ask", script, **{option: [node]})
        state, whole = await alice.state(thread), turn("ask", script)
        expect_equal((state["next"], texts_in(state)), (["answer"], whole[:1]), "next, messages")
        await settled(alice, thread)
        await alice.chat(thread, input=None, checkpoint=state["checkpoint"])
        expect_equal(await alice.texts(thread), whole, "the messages")

    stops = (("interrupt_before", "answer"), ("interrupt_after", "block"))
    await each(product(stops, RUN_ROUTES), stop)


@clause("state.subgraph", "A subgraph's answer is kept, and its events carry their namespace.")
async def test_subgraph(alice: User, check: Check) -> None:
    check.needs_probe_graph()
    script = Script(tag=new_word(), tokens=3, subgraph=1)

    async def run(case: tuple[str, bool]) -> None:
        (mode, wanted), thread = case, await alice.create_thread()
        stream = await alice.chat(
            thread, "ask", script, stream_mode=[mode], stream_subgraphs=wanted
        )
        expect_equal(await alice.texts(thread), turn("ask", script), "the messages")
        names = [event.name for event in stream.events]
        inner = [event for event in stream.events if "|delegate:" in event.name]
        if not wanted:
            expect(not inner, "no subgraph events unless they are asked for", names)
        elif mode == "messages-tuple":
            expect_equal(stream.answer, script.answer(), "the subgraph's tokens")
            for event in filter(text_in, stream.events):
                named = event in inner
                expect(named, "a token event named like messages|delegate:<task>", event.name)
        else:
            expect(inner, f"an event named like {mode}|delegate:<task>", names)
            expect(mode == "custom" or mode in names, f"the root graph's own {mode}", names)

    modes = ("updates", "values", "messages-tuple", "custom")
    await each([*((mode, True) for mode in modes), ("updates", False)], run)


@clause("state.thread-id", "The graph sees the thread id that the client knows.", "SHOULD")
async def test_thread_id(alice: User, check: Check) -> None:
    check.needs_probe_graph()
    thread = (await staged(alice, "finished")).thread
    expect_equal((await alice.state(thread))["values"]["thread_seen"], thread, "the graph's id")


def secrets_in(credentials: dict[str, str]) -> list[str]:
    """A short token may also be a user's name, so it counts only as part of its whole header."""
    found = []
    for name, value in credentials.items():
        if re.search("authorization|cookie|key|token|secret", name, re.IGNORECASE):
            parts = re.findall(r"=\s*([^;]+)", value) if name.lower() == "cookie" else value.split()
            found += [part for part in parts if len(part) >= 16]
            found += [value] if re.search("[ =]", value) else []
    return found


@clause("state.no-credentials", "Credentials never appear in state, history, streams or runs.")
async def test_no_credentials(alice: User) -> None:
    if not (secrets := secrets_in(alice.credentials)):
        raise NotObservable("the user has no credential that could be told from ordinary text")

    def expect_clean(text: str, where: str) -> None:
        for secret in secrets:
            before, found, _ = text.partition(secret)
            expect(not found, f"no credential in {where}", f"one after ...{before[-80:]}")

    async def look(stage: str) -> None:
        subject = await staged(alice, stage)
        search = Request("search", "POST", "/threads/search", {"metadata": alice.scope})
        for request in (*reads_of(subject), *watches_of(subject)[::2], search):
            expect_clean((await glimpse(alice, request, 2)).body, request.name)
        expect_clean(subject.stream.text if subject.stream else "", "the stream")

    async def look_at_a_new_run(route: str) -> None:
        body = alice.run_body(stream_mode=["debug", "messages-tuple"])
        subject = Staged("new", await alice.create_thread(), "")
        request = Request(route, "POST", path_of(subject.thread, route), body)
        expect_clean((await glimpse(alice, request, alice.patience())).body, route)
        await settled(alice, subject.thread)
        for request in reads_of(subject)[::2]:
            expect_clean((await glimpse(alice, request)).body, request.name)

    await each(("finished", "interrupted", "failed"), look)
    await each(RUN_ROUTES, look_at_a_new_run)
