"""LangGraph's own Python clients, unchanged, against the reference."""

import asyncio
import inspect
import uuid
from contextlib import aclosing

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError

from tests.reference.clients import answer, async_sdk, contents, guest_headers, says, sync_sdk

SLOW = {"tokens": 2000, "pace": 0.05}  # outlasts any test


class Awaitable:
    """Gives the sync client the async one's manners, so that each test is written once."""

    def __init__(self, wrapped):
        self._wrapped = wrapped

    def __getattr__(self, name):
        found = getattr(self._wrapped, name)
        if not inspect.ismethod(found):
            return Awaitable(found)

        async def call(*arguments, **options):
            return await asyncio.to_thread(found, *arguments, **options)

        async def stream(*arguments, **options):
            for part in found(*arguments, **options):
                yield part

        return stream if name.endswith("stream") else call


@pytest.fixture(params=["async", "sync", "async guest"])
async def client(request, running_reference):
    headers = guest_headers(running_reference) if "guest" in request.param else None
    if request.param == "sync":
        with sync_sdk(running_reference) as client:
            yield Awaitable(client)
    else:
        async with async_sdk(running_reference, headers) as client:
            yield client


@pytest.fixture
async def thread(client):
    return (await client.threads.create())["thread_id"]


async def streamed(client, thread, **options):
    return [part async for part in client.runs.stream(thread, "agent", **options)]


def text_of(parts):
    return "".join(part.data[0]["content"] for part in parts if part.event.startswith("messages"))


async def start_answering(client, thread, **script):
    """Gives a background run's id and its events up to the first token."""
    run = await client.runs.create(
        thread, "agent", input=says(**script), stream_mode="messages-tuple", stream_resumable=True
    )
    seen = []
    async with aclosing(client.runs.join_stream(thread, run["run_id"])) as parts:
        async for part in parts:
            seen.append(part)
            if text_of(seen):
                break
    return run["run_id"], seen


async def test_chat(client, thread):
    created = []
    first = await streamed(
        client,
        thread,
        input=says(tag="one"),
        stream_mode="messages-tuple",
        on_run_created=created.append,
    )
    second = await client.runs.wait(thread, "agent", input=says(tag="two"))

    assert text_of(first) == answer(tag="one")
    assert contents(second)[1::2] == [answer(tag="one"), answer(tag="two")]
    assert second["thread_seen"] == thread
    assert (await client.threads.get_state(thread))["values"] == second
    runs = await client.runs.list(thread)
    assert [run["status"] for run in runs] == ["success", "success"]
    assert created == [{"run_id": runs[1]["run_id"], "thread_id": thread}]


async def test_thread_records(client):
    mark = {"project": str(uuid.uuid4())}
    thread = (await client.threads.create(metadata=mark, graph_id="agent"))["thread_id"]
    await client.threads.update(thread, metadata={"title": "Plans"})
    await client.threads.update_state(thread, says(), as_node="answer")
    copy = await client.threads.copy(thread)

    found = await client.threads.search(metadata=mark, sort_by="created_at", sort_order="asc")
    assert [each["thread_id"] for each in found] == [thread, copy["thread_id"]]
    assert found[1]["metadata"] == {**mark, "graph_id": "agent", "title": "Plans"}
    assert len((await client.threads.get_state(copy["thread_id"]))["values"]["messages"]) == 1
    with pytest.raises(ConflictError):
        await client.threads.create(thread_id=thread)
    await client.threads.delete(thread)
    assert await client.threads.count(metadata=mark) == 1
    with pytest.raises(NotFoundError):
        await client.threads.get(thread)


async def test_assistant(client):
    (assistant,) = await client.assistants.search(graph_id="agent")
    assert await client.assistants.get(assistant["assistant_id"]) == assistant
    drawing = await client.assistants.get_graph("agent", xray=True)
    assert "delegate:answer" in [node["id"] for node in drawing["nodes"]]


@pytest.mark.parametrize("resume", [{"approved": [1, 2]}, False])
@pytest.mark.parametrize("subgraph", [0, 1])
async def test_interrupt_and_resume(client, thread, subgraph, resume):
    paused = await client.runs.wait(thread, "agent", input=says(interrupt=1, subgraph=subgraph))
    assert [each["value"] for each in paused["__interrupt__"]] == [{"question": "word"}]
    assert (await client.threads.get(thread))["status"] == "interrupted"

    done = await client.runs.wait(thread, "agent", command={"resume": resume})

    assert done["resumed_with"] == resume
    assert contents(done)[1:] == [answer()]
    assert (await client.threads.get(thread))["status"] == "idle"


async def test_breakpoint_edit_and_continue(client, thread):
    paused = await client.runs.wait(thread, "agent", input=says(), interrupt_before=["answer"])
    assert (await client.threads.get(thread))["status"] == "interrupted"
    edited = {**says(tag="edited")["messages"][0], "id": paused["messages"][0]["id"]}
    await client.threads.update_state(thread, {"messages": [edited]})

    done = await client.runs.wait(thread, "agent")

    assert contents(done) == [edited["content"], answer(tag="edited")]


async def test_edit_and_regenerate(client, thread):
    await client.runs.wait(thread, "agent", input=says(tag="one"))
    after_first = await client.threads.get_state(thread)
    original = await client.runs.wait(thread, "agent", input=says(tag="two"))
    history = await client.threads.get_history(thread, limit=100)
    before_answer = next(state for state in history if state["next"] == ["answer"])

    again = await client.runs.wait(thread, "agent", checkpoint=before_answer["checkpoint"])
    assert contents(again) == contents(original)
    assert again["messages"][-1]["id"] != original["messages"][-1]["id"]

    edited = await client.runs.wait(
        thread, "agent", input=says(tag="edit"), checkpoint_id=after_first["checkpoint_id"]
    )
    assert contents(edited)[1::2] == [answer(tag="one"), answer(tag="edit")]
    assert (await client.threads.get_state(thread))["values"] == edited
    old_branch = await client.threads.get_state(thread, history[0]["checkpoint"])
    assert old_branch["values"] == original
    older = await client.threads.get_history(thread, limit=100, before=history[0]["checkpoint"])
    assert [state["checkpoint"] for state in older] == [s["checkpoint"] for s in history[1:]]


async def test_cancel(client, thread):
    run, _ = await start_answering(client, thread, **SLOW)
    await client.runs.cancel(thread, run, wait=True)
    await client.runs.join(thread, run)

    assert (await client.runs.get(thread, run))["status"] == "interrupted"
    after = await client.runs.wait(thread, "agent", input=says(), multitask_strategy="reject")
    assert contents(after)[-1] == answer()


async def test_rejoin(client, thread):
    run, seen = await start_answering(client, thread, pace=0.02)
    rest = [part async for part in client.runs.join_stream(thread, run, last_event_id=seen[-1].id)]

    assert text_of(seen + rest) == answer()
    assert contents(await client.runs.join(thread, run))[-1] == answer()


async def test_failure_is_raised(client, thread):
    with pytest.raises(Exception, match="the scripted model failed"):
        values = await client.runs.wait(thread, "agent", input=says(fail_after=2))
        raise RuntimeError(values["__error__"])  # the sync client leaves that to its caller


MODES = {
    "values": ("values", lambda data: contents(data[-1])[-1]),
    "updates": ("updates", lambda data: contents(data[-1]["answer"])[0]),
    "messages-tuple": ("messages", lambda data: "".join(chunk["content"] for chunk, _ in data)),
    "messages": ("messages/partial", lambda data: data[-1][0]["content"]),
    "custom": ("custom", lambda data: answer(tag=data[0]["answering"])),
    "tasks": ("tasks", lambda data: contents(data[-1]["result"])[0]),
    "checkpoints": ("checkpoints", lambda data: contents(data[-1]["values"])[-1]),
    "debug": ("debug", lambda data: contents(data[-1]["payload"]["values"])[-1]),
    "events": (
        "events",
        lambda data: "".join(
            event["data"]["chunk"]["content"]
            for event in data
            if event["event"] == "on_chat_model_stream"
        ),
    ),
}


@pytest.mark.parametrize("modes", [*([mode] for mode in MODES), [*MODES]], ids="+".join)
async def test_stream_modes(client, thread, modes):
    parts = await streamed(client, thread, input=says(tag="mode"), stream_mode=modes)

    for name, answer_in in map(MODES.get, modes):
        assert answer_in([part.data for part in parts if part.event == name]) == answer(tag="mode")
    asked_for = {"metadata", "end", *(mode.removesuffix("-tuple") for mode in modes)}
    assert {part.event.partition("/")[0] for part in parts} == asked_for


async def test_typed_stream_parts(client, thread):
    parts = await streamed(
        client,
        thread,
        input=says(subgraph=1),
        stream_mode=["messages-tuple", "values"],
        stream_subgraphs=True,
        version="v2",
    )
    tokens = [part for part in parts if part["type"] == "messages" and part["ns"]]
    assert "".join(part["data"][0]["content"] for part in tokens) == answer()


async def test_threadless(client):
    before = await client.threads.count()
    parts = await streamed(client, None, input=says(), stream_mode="messages-tuple")
    values = await client.runs.wait(None, "agent", input=says())
    run = await client.runs.create(None, "agent", input=says())
    joined = await client.runs.join(run["thread_id"], run["run_id"])

    assert text_of(parts) == contents(values)[-1] == contents(joined)[-1] == answer()
    assert await client.threads.count() == before


async def test_subgraph_state(client, thread):
    await client.runs.wait(thread, "agent", input=says(subgraph=1, interrupt=1))
    (task,) = (await client.threads.get_state(thread))["tasks"]
    (opened,) = (await client.threads.get_state(thread, subgraphs=True))["tasks"]

    inner = await client.threads.get_state(thread, task["checkpoint"])
    history = await client.threads.get_history(thread, checkpoint=task["checkpoint"])

    assert inner["next"] == opened["state"]["next"] == history[0]["next"] == ["answer"]
    assert inner["checkpoint"]["checkpoint_ns"].startswith("delegate:")
