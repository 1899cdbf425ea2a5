"""The life of a run: background, wait, join, list, failure, and what its thread shows meanwhile."""

import json
import re
from contextlib import suppress

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, Reply, User
from threadproof.harness.client.user import ENDLESS, LIVE, new_id, path_of
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import (
    lasting,
    new_word,
    require_seen,
    settled,
    staged,
)
from threadproof.harness.suites.core.values import expect_metadata
from threadproof.harness.verdicts import NotObservable, Unsupported, each, expect, expect_equal


def slow_turn(user: User) -> tuple[str, Script | None, str]:
    """A question, a script that takes a moment if there can be one, and a sign of the answer."""
    word = new_word()
    script = lasting(0.15, word) if user.target.scripted else None
    return word, script, script.answer() if script else word


@clause("runs.background", "A background run goes on by itself, and ends in `success`.")
async def test_background(alice: User) -> None:
    thread, (word, script, answer) = await alice.create_thread(), slow_turn(alice)
    run = await alice.start(thread, word, script)
    record = await alice.run(thread, run)
    expect_equal((record["run_id"], record["thread_id"]), (run, thread), "the run and its thread")
    expect_equal(await alice.outcome(thread, run), "success", "the run's status")
    require_seen(alice, answer, await alice.state(thread))


@clause("runs.wait", "Wait answers when the run is over, with its final values.")
async def test_wait(alice: User) -> None:
    thread = await alice.create_thread()
    for _ in range(2):
        word, script, answer = slow_turn(alice)
        values = (await alice.wait(thread, word, script)).object()
        state = await alice.state(thread)
        require_seen(alice, answer, state)
        require_seen(alice, answer, values)
        expect_equal(values.get("messages"), state["values"].get("messages"), "the messages")


@clause("runs.join", "Join answers when the run is over, with its final values; later, at once.")
async def test_join(alice: User) -> None:
    thread, (word, script, answer) = await alice.create_thread(), slow_turn(alice)
    run = await alice.start(thread, word, script)
    for _ in ("during", "after"):
        joined = await alice.join(thread, run)
        require_seen(alice, answer, await alice.state(thread))
        if joined.body:
            require_seen(alice, answer, joined.json())
    expect_equal(await alice.outcome(thread, run), "success", "the run's status")


@clause("runs.list", "A thread's runs are listed, all and only they, with paging and by status.")
async def test_list(alice: User) -> None:
    await staged(alice, "finished")  # a run that must not be listed
    thread = await alice.create_thread()
    failing = Script(fail_after=0) if alice.target.scripted else None
    statuses = {}
    for script in (None, failing, None, None):
        run = await (await (await alice.stream(thread, script=script)).finish()).run_id()
        statuses[run] = await alice.outcome(thread, run)
    listed = await alice.runs(thread)
    seen = sorted((run["run_id"], run["status"]) for run in listed)
    expect_equal(seen, sorted(statuses.items()), "the runs")
    order = [run["run_id"] for run in listed]
    pages = {
        "limit=1": order[:1],
        "limit=2&offset=1": order[1:3],
        "limit=3&offset=3": order[3:],
        "limit=3&offset=4": [],
        "status=success": [run for run in order if statuses[run] == "success"],
        "status=error&limit=1": [run for run in order if statuses[run] == "error"],
        "status=success&limit=1&offset=1": [run for run in order if statuses[run] == "success"][
            1:2
        ],
        "status=running": [],
    }

    async def read(query: str) -> None:
        expect_equal(
            [run["run_id"] for run in await alice.runs(thread, query)], pages[query], "runs"
        )

    await each(pages, read)


@clause("runs.get.own-thread", "A run is found only under its own thread.")
async def test_run_under_another_thread(alice: User) -> None:
    subject, other = await staged(alice, "finished"), await alice.create_thread()
    await alice.run(subject.thread, subject.run)
    for thread, run in ((other, subject.run), (subject.thread, new_id())):
        reply = await alice.request("GET", path_of(thread, f"/runs/{run}"))
        expect(reply.refused, "a 4xx", str(reply))


@clause("runs.metadata", "A run's record keeps the metadata that it was given.", "SHOULD")
async def test_run_metadata(alice: User) -> None:
    thread, metadata = await alice.create_thread(), {"about": new_word()}
    run = await (await alice.chat(thread, metadata=metadata)).run_id()
    if "metadata" not in (record := await alice.run(thread, run)):
        raise Unsupported("a run's record has no metadata")
    expect_metadata(record, metadata)


@clause("runs.failure", "A run whose graph fails is an `error`, and its thread takes the next run.")
async def test_failure(alice: User, check: Check) -> None:
    async def fail(case: tuple[str, int]) -> None:
        route, script = case[0], Script(fail_after=case[1])
        thread = (subject := await staged(alice, "finished")).thread
        if route == "stream":
            await (await alice.stream(thread, script=script)).finish()
        elif route == "background":
            await alice.start(thread, script=script)
        else:
            body = alice.run_body(script=script)
            reply = await alice.send("POST", path_of(thread, "/runs/wait"), body)
            if reply.status in (404, 405, 501):
                raise Unsupported("there is no wait route")
            check.dialect("wait.failure", "Status of a wait whose graph fails", reply.status)
        failed = [run["run_id"] for run in await alice.runs(thread) if run["run_id"] != subject.run]
        expect_equal([await alice.outcome(thread, run) for run in failed], ["error"], "the status")
        status = (await settled(alice, thread))["status"]
        check.dialect("failure.thread-status", "A thread's status after a failed run", status)
        await alice.chat(thread, word := new_word())
        for kept in (subject.word, word):
            require_seen(alice, kept, await alice.state(thread))
        expect_equal((await settled(alice, thread))["status"], "idle", "the status afterwards")

    await each([("stream", 0), ("stream", 2), ("background", 1), ("wait", 1)], fail)


@clause("runs.failure.reported", "Wait and join say that a failed run failed.")
async def test_failure_is_reported(alice: User) -> None:
    script = Script(fail_after=1)

    async def fail(route: str) -> None:
        thread = await alice.create_thread()
        if route == "wait":
            body = alice.run_body(script=script)
            reply = await alice.send("POST", path_of(thread, "/runs/wait"), body)
        else:
            run = await alice.start(thread, script=script)
            reply = await alice.send("GET", path_of(thread, f"/runs/{run}/join"))
        if reply.status in (404, 405, 501):
            reply.offered()
        says_so = not reply.succeeded or re.search('"_*error_*"', reply.text)
        expect(says_so, "an error status, or an `__error__` in the answer", str(reply))

    await each(("wait", "join"), fail)


@clause("runs.threadless", "A run needs no thread, and then remembers nothing.")
async def test_threadless(alice: User) -> None:
    async def run_twice(route: str) -> None:
        earlier = new_word()
        for word in (earlier, new_word()):
            script = Script(tag=word, tokens=3) if alice.target.scripted else None
            if route == "stream":
                values = (await alice.chat(None, word, script)).data("values")[-1:]
            else:
                values = [(await alice.wait(None, word, script)).object()]
            require_seen(alice, script.answer() if script else word, values)
        expect(earlier not in json.dumps(values), "nothing of the earlier run", values)

    await each(("stream", "wait"), run_twice)


@clause("runs.threadless.background", "A background run needs no thread, and can be joined.")
async def test_threadless_background(alice: User) -> None:
    word, script, answer = slow_turn(alice)
    body = alice.run_body(word, script, on_completion="keep")
    record = (await alice.request("POST", "/runs", body)).accepted().object()
    if not record.get("thread_id"):
        raise NotObservable("the run's record does not say where to join it")
    alice.made.add(record["thread_id"])
    require_seen(alice, answer, (await alice.join(record["thread_id"], record["run_id"])).json())


@clause("runs.if-not-exists", "`if_not_exists` decides whether a run makes its missing thread.")
async def test_if_not_exists(alice: User) -> None:
    async def run(case: tuple[str, str]) -> None:
        (choice, route), thread, word = case, new_id(), new_word()
        alice.made.add(thread)
        body = alice.run_body(word, if_not_exists=choice)
        stream = await (await alice.open("POST", path_of(thread, route), body)).finish()
        if choice == "create":
            stream.reply.accepted()
            await settled(alice, thread)
            require_seen(alice, word, await alice.state(thread))
        else:
            after = await alice.request("GET", path_of(thread))
            expect(after.refused, "no thread to be made", str(after))
            expect(not stream.reply.succeeded or stream.failed, "a refusal", stream.reply.status)

    await each([("create", "/runs/stream"), ("reject", "/runs/stream"), ("reject", "/runs")], run)


@clause("runs.busy", "While it runs, a thread reads `busy` on every route, and afterwards `idle`.")
async def test_busy(alice: User) -> None:
    async def statuses(thread: str) -> dict[str, object]:
        path, mine = path_of(thread), {"metadata": {**alice.scope, "name": thread}}
        replies: dict[str, Reply] = {
            "get": await alice.request("GET", path),
            "get with state": await alice.request("GET", f"{path}?include_state=true"),
            "search": await alice.request("POST", "/threads/search", mine),
            "patch": await alice.request("PATCH", path, mine),
            "retried create": await alice.try_create(thread, if_exists="do_nothing"),
            "get again": await alice.request("GET", path),
        }
        seen: dict[str, object] = {}
        for route, reply in replies.items():
            if reply.succeeded and reply.body:
                records: list[Json] = reply.objects() if route == "search" else [reply.object()]
                seen[route] = next((r["status"] for r in records if r["thread_id"] == thread), None)
        return seen

    async def watch(how: str) -> None:
        thread = new_id()
        thread = await alice.create_thread(thread, {"name": thread})
        if how == "a second turn":
            await alice.chat(thread)
        if how == "background":
            run = await alice.start(thread, script=ENDLESS)
            await alice.eventually(
                lambda: alice.run(thread, run), lambda r: r["status"] != "pending", "it to start"
            )
        elif how in ("enqueue", "interrupt"):
            # The first run's end must not mark the thread idle under its successor.
            first = await alice.stream(thread, script=lasting(0.1))
            run = await (await alice.occupy(thread, multitask_strategy=how)).run_id()
            await alice.outcome(thread, await (await first.finish()).run_id())
        else:
            run = await (await alice.occupy(thread)).run_id()
        seen = await statuses(thread)
        expect(set(seen.values()) == {"busy"}, "busy on every route", seen)
        with suppress(Unsupported):
            expect_equal((await alice.run(thread, run))["status"], "running", "the run's status")
            live = [r["run_id"] for r in await alice.runs(thread) if r["status"] in LIVE]
            expect_equal(live, [run], "the live runs in the list")
        await alice.cancel(thread, run)
        await settled(alice, thread)
        await alice.chat(thread)
        await settled(alice, thread)
        seen = await statuses(thread)
        expect(set(seen.values()) == {"idle"}, "idle on every route", seen)

    await each(("a first turn", "a second turn", "background", "enqueue", "interrupt"), watch)


@clause("assistants.read", "The assistant and its graph can be read, as clients do.", "SHOULD")
async def test_assistant(alice: User) -> None:
    found = (await alice.request("POST", "/assistants/search", {"limit": 100})).offered().objects()
    expect(found, "at least one assistant", found)
    path = f"/assistants/{found[0]['assistant_id']}"
    record = (await alice.request("GET", path)).offered().object()
    expect_equal(record["graph_id"], found[0]["graph_id"], "the assistant's graph")
    graph = (await alice.request("GET", f"{path}/graph")).offered().object()
    expect(graph["nodes"], "a graph with nodes", graph)
