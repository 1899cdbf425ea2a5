"""A real LangGraph graph on a scripted chat model. It needs no key and no network."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, AnyMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import interrupt

from threadproof.harness.script import Script


class State(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    thread_seen: NotRequired[str]  # the thread id that the server showed the graph
    resumed_with: NotRequired[Any]
    recalled: NotRequired[list[str]]


def script_of(messages: list[BaseMessage] | list[AnyMessage]) -> Script:
    asked = next((message for message in reversed(messages) if message.type == "human"), None)
    return Script.parse(asked.text if asked else "")


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        answer = AIMessage(script_of(messages).answer())
        return ChatResult(generations=[ChatGeneration(message=answer)])

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        script = script_of(messages)
        chunks = [
            AIMessageChunk(content="", additional_kwargs={"reasoning_content": token})
            for token in script.reasoning_tokens()
        ]
        fails = script.fail_after >= 0
        text = script.text_tokens()[: script.fail_after if fails else None]
        pause = script.delay
        for chunk in [*chunks, *text] or [""]:
            # Even at zero this yields to the event loop, as a model behind a network would.
            await asyncio.sleep(pause)
            pause = script.pace
            message = AIMessageChunk(content=chunk) if isinstance(chunk, str) else chunk
            yield ChatGenerationChunk(message=message)
        if fails:
            raise RuntimeError("the scripted model failed, as it was asked to")


model = ScriptedModel()


async def answer(state: State, config: RunnableConfig) -> dict[str, Any]:
    script = script_of(state["messages"])
    update: dict[str, Any] = {"thread_seen": str(config["configurable"].get("thread_id"))}
    if script.interrupt:
        update["resumed_with"] = interrupt({"question": script.tag})
    if script.remember:
        await get_store().aput(("probe",), script.remember, {})
    if script.recall:
        words = await get_store().asearch(("probe",), limit=1000)
        update["recalled"] = sorted(word.key for word in words)
    get_stream_writer()({"answering": script.tag})
    # stream=True keeps the script's pace whichever stream modes the client asked for.
    return {**update, "messages": [await model.ainvoke(state["messages"], config, stream=True)]}


def block(state: State) -> dict[str, Any]:
    time.sleep(script_of(state["messages"]).block)
    return {}


async def first_node(state: State) -> str:
    script = script_of(state["messages"])
    return "block" if script.block else "delegate" if script.subgraph else "answer"


delegate = StateGraph(State).add_node(answer).add_edge(START, "answer").compile()

builder = StateGraph(State)
builder.add_node(answer).add_node(block).add_node("delegate", delegate)
builder.add_conditional_edges(START, first_node, ["answer", "block", "delegate"])
builder.add_edge("block", "answer")

graph = builder.compile()
