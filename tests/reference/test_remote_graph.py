"""`RemoteGraph`, unchanged, against the reference: alone, and as a node of a local graph."""

import uuid

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command

from tests.reference.clients import answer, async_sdk, contents, says, sync_sdk


@pytest.fixture
async def remote(running_reference):
    async with async_sdk(running_reference) as client:
        with sync_sdk(running_reference) as sync_client:
            yield RemoteGraph("agent", client=client, sync_client=sync_client)


@pytest.fixture
def config():
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


async def test_chat(remote, config):
    remote.invoke(says(tag="one"), config)
    chunks = [
        part async for part in remote.astream(says(tag="two"), config, stream_mode="messages")
    ]

    assert "".join(chunk["content"] for chunk, _ in chunks) == answer(tag="two")
    state = await remote.aget_state(config)
    assert contents(state.values)[1::2] == [answer(tag="one"), answer(tag="two")]


async def test_without_a_thread(remote):
    assert contents(await remote.ainvoke(says()))[-1] == answer()
    assert [*next(iter(remote.stream(says(), stream_mode="updates")))] == ["answer"]


async def test_interrupt_and_resume(remote, config):
    remote.invoke(says(interrupt=1), config)
    (task,) = remote.get_state(config).tasks
    assert task.interrupts[0].value == {"question": "word"}

    assert remote.invoke(Command(resume="yes"), config)["resumed_with"] == "yes"


async def test_edit_and_regenerate(remote, config):
    original = remote.invoke(says(), config)
    history = list(remote.get_state_history(config))
    asked = next(state for state in history if state.next == ("answer",))
    assert remote.get_state(asked.config).values == asked.values

    edit = {**says(tag="edit")["messages"][0], "id": original["messages"][0]["id"]}
    fork = remote.update_state(asked.config, {"messages": [edit]})

    assert contents(remote.invoke(None, fork)) == [edit["content"], answer(tag="edit")]
    # RemoteGraph drops a checkpoint id from a run's config, so it is passed on its own.
    again = remote.invoke(None, config, checkpoint_id=asked.config["configurable"]["checkpoint_id"])
    assert contents(again) == contents(original)
    older = list(remote.get_state_history(config, before=history[0].config))
    assert [state.config for state in older] == [state.config for state in history[1:]]


async def test_failure_is_raised(remote, config):
    with pytest.raises(RemoteException, match="the scripted model failed"):
        await remote.ainvoke(says(fail_after=1), config)


async def test_drawing(remote):
    assert {"answer", "block", "delegate"} < set(remote.get_graph().nodes)


async def test_as_a_node_of_a_local_graph(remote, config):
    builder = StateGraph(MessagesState).add_node("far", remote).add_edge(START, "far")
    local = builder.compile(checkpointer=InMemorySaver())

    stream = local.astream(says(tag="one"), config, stream_mode="messages", subgraphs=True)
    chunks = [chunk async for namespace, (chunk, _) in stream if namespace]
    assert "".join(chunk["content"] for chunk in chunks) == answer(tag="one")

    paused = await local.ainvoke(says(tag="two", interrupt=1), config)
    assert paused["__interrupt__"][0].value == {"question": "two"}
