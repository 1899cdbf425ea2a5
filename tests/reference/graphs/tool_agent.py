"""An agent whose scripted model calls a tool, then reports its result."""

from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition


@dataclass
class Context:
    unit: str = ""


@tool
def add(a: int, b: int, runtime: ToolRuntime[Context]) -> str:
    """Add two numbers."""
    return f"{a + b} {runtime.context.unit}"


class Model(BaseChatModel):
    _llm_type = "scripted"

    def _stream(self, messages, *_, **__):
        if messages[-1].type == "tool":
            chunks = [AIMessageChunk("It is "), AIMessageChunk(messages[-1].text)]
        else:
            halves = [{"name": "add", "id": "call-1", "args": '{"a": 2,'}, {"args": ' "b": 3}'}]
            chunks = [
                AIMessageChunk("", tool_call_chunks=[{**half, "index": 0}]) for half in halves
            ]
        yield from (ChatGenerationChunk(message=chunk) for chunk in chunks)

    def _generate(self, messages, *_, **__):
        first, second = (chunk.message for chunk in self._stream(messages))
        whole = first + second
        message = AIMessage(whole.content, tool_calls=whole.tool_calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


def think(state):
    return {"messages": [Model().invoke(state["messages"])]}


builder = StateGraph(MessagesState, context_schema=Context)
builder.add_node(think).add_node("tools", ToolNode([add]))
builder.add_edge(START, "think").add_edge("tools", "think")
builder.add_conditional_edges("think", tools_condition)
