"""Threads at each stage of their life, and the ways of reading one."""

import asyncio
import json
import time
from dataclasses import dataclass
from typing import Any

from threadproof.harness.client import Json, Stream, User
from threadproof.harness.client.reply import as_object
from threadproof.harness.client.user import ENDLESS, new_id, path_of
from threadproof.harness.script import Script
from threadproof.harness.sse import Event
from threadproof.harness.verdicts import NotObservable, Unproven, Violation, expect

AT_REST = ("new", "finished", "interrupted", "failed")
STAGES = (*AT_REST, "running")
SECONDS_FOR_HEADERS = 5
# A run that outlives its stream, and whose events can be asked for again.
RESUMABLE: dict[str, Any] = {"stream_resumable": True, "on_disconnect": "continue"}


@dataclass
class Staged:
    """A thread whose metadata, messages and run all hold `word`."""

    stage: str
    thread: str
    word: str
    run: str = ""
    checkpoint: str = ""
    stream: Stream | None = None


def new_word() -> str:
    return f"word{new_id()[:8]}"


def lasting(seconds: float, tag: str = "word") -> Script:
    """A run whose first token comes at once, and whose last comes no sooner than `seconds`."""
    return Script(tag=tag, tokens=6, pace=seconds / 5)


def require_overlap(stream: Stream, seconds: float) -> None:
    """Go on only if a run that lasts this long is certain to be live still."""
    if time.monotonic() >= stream.started + seconds:
        raise Unproven


def require_seen(user: User, word: str, seen: object) -> None:
    """The probe graph keeps its input in its state. Another graph need not."""
    if word in json.dumps(seen):
        return
    if user.target.probe_graph:
        raise Violation(f"a state that holds {word}", seen)
    raise NotObservable("the graph's state does not show its input")


def is_values(event: Event) -> bool:
    return event.name == "values"


def checkpoint_of(state: Json) -> str:
    named = state.get("checkpoint") or state
    return str(as_object(named, "the checkpoint")["checkpoint_id"])


async def settled(user: User, thread: str) -> Json:
    return await user.eventually(
        lambda: user.get(thread), lambda seen: seen["status"] != "busy", "the thread to be free"
    )


async def staged(user: User, stage: str, id: str | None = None) -> Staged:
    word = new_word()
    made = Staged(stage, await user.create_thread(id, {"topic": word}), word)
    if stage == "new":
        return made
    if stage == "interrupted" and not user.target.probe_graph:
        raise NotObservable("an interrupt needs the probe graph")
    script = {
        "finished": None,
        "interrupted": Script(tag=word, tokens=3, interrupt=1),
        "failed": Script(tag=word, fail_after=1),
        "running": Script(tag=word, tokens=ENDLESS.tokens, pace=ENDLESS.pace),
    }[stage]
    options = {"metadata": {"about": word}, "stream_resumable": True}
    stream = await user.try_stream(made.thread, word, script, **options)
    if stream.reply.refused:
        stream = await user.stream(made.thread, word, script)
    stream.reply.ok()
    made.stream, made.run = stream, await stream.run_id()
    if stage == "running":
        await stream.next_token()
    else:
        await stream.finish()
        await settled(user, made.thread)
    state = await user.state(made.thread)
    if stage == "finished":
        require_seen(user, word, state)
    if state.get("values"):
        made.checkpoint = checkpoint_of(state)
    return made


@dataclass(frozen=True)
class Request:
    name: str
    method: str
    path: str
    body: Any = None
    headers: dict[str, str] | None = None


def reads_of(subject: Staged, under: str | None = None) -> list[Request]:
    """Every way to read a thread. With `under`, its run and checkpoint are named under that one."""
    base, run, checkpoint = path_of(under or subject.thread), subject.run, subject.checkpoint
    reads = [
        Request("get", "GET", base),
        Request("get with state", "GET", f"{base}?include_state=true"),
        Request("state", "GET", f"{base}/state"),
        Request("state with subgraphs", "GET", f"{base}/state?subgraphs=true"),
        Request("history", "POST", f"{base}/history", {"limit": 10}),
        Request("history by GET", "GET", f"{base}/history?limit=10"),
        Request("run list", "GET", f"{base}/runs"),
    ]
    if checkpoint:
        named = {"thread_id": subject.thread, "checkpoint_id": checkpoint, "checkpoint_ns": ""}
        history, cursor = f"{base}/history", {"configurable": named}
        reads += [
            Request("checkpoint in the path", "GET", f"{base}/state/{checkpoint}"),
            Request("checkpoint", "POST", f"{base}/state/checkpoint", {"checkpoint": named}),
            Request("history before an id", "POST", history, {"before": checkpoint}),
            Request("history before a checkpoint", "POST", history, {"before": named}),
            Request("history before a config", "POST", history, {"before": cursor}),
            Request("history of a checkpoint", "POST", history, {"checkpoint": named}),
        ]
    if run:
        reads.append(Request("run", "GET", f"{base}/runs/{run}"))
    return reads


def watches_of(subject: Staged, under: str | None = None) -> list[Request]:
    """The reads that wait for a run."""
    if not subject.run:
        return []
    run = path_of(under or subject.thread, f"/runs/{subject.run}")
    first = next((e.id for e in subject.stream.events if e.id), "-1") if subject.stream else "-1"
    return [
        Request("join", "GET", f"{run}/join"),
        Request("rejoin", "GET", f"{run}/stream"),
        Request("rejoin from an event", "GET", f"{run}/stream", None, {"Last-Event-ID": first}),
        Request("rejoin from the start", "GET", f"{run}/stream", None, {"Last-Event-ID": "-1"}),
    ]


@dataclass
class Glimpse:
    status: int = 0
    headers: str = ""
    body: str = ""

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    def expect_without(self, *words: str) -> None:
        text = f"{self.headers}\n{self.body}"
        for word in words:
            at = text.find(word)
            around = text[max(at - 200, 0) : at + 200]
            expect(at < 0, f"an answer without {word}", f"{self.status} ... {around} ...")


async def glimpse(user: User, request: Request, seconds: float | None = None) -> Glimpse:
    """Whatever an answer shows, or shows within `seconds` of its headers. Nothing is judged."""
    seen, body = Glimpse(), bytearray()
    async with user.listening(max(seconds, SECONDS_FOR_HEADERS) if seconds else None) as limit:
        answer = await user.begin(request.method, request.path, request.body, request.headers)
        if seconds:
            limit.reschedule(asyncio.get_running_loop().time() + seconds)
        seen.status = answer.reply.status
        seen.headers = " ".join(answer.reply.headers.values())
        while chunk := await answer.read():
            body += chunk
    seen.body = body.decode(errors="replace")
    return seen


async def outlast(stream: Stream, seconds: float) -> None:
    """Wait until a run of this length, if nothing stopped it, has made its last write."""
    await asyncio.sleep(seconds * 1.2 + 0.2 - (time.monotonic() - stream.first_token_at))
